//! This module joins the built-in tables with what the user has imported and measured.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use snugfit_engine::catalog::{PriceOrigin, Tariff};
use snugfit_proto::{Bytes, Home, MachineSummary};

use super::{
    cloud::Cloud,
    imported::{Imported, LoadError},
    price_list::{PriceList, Reserve},
    tables,
};

#[derive(Default)]
pub(crate) struct Catalog {
    imported: Imported,
    /// The lowest `MemTotal` that the user's agents saw on each machine type.
    observed_memory: BTreeMap<String, Bytes>,
    /// The price lists that have been built. They are kept because a file's units mostly share one.
    cached_lists: RefCell<Vec<Rc<PriceList>>>,
}

/// A summary of a set of prices that have one origin.
pub(crate) struct Source {
    pub(crate) cloud: Cloud,
    pub(crate) origin: PriceOrigin,
    /// The publisher of built-in prices, or the file that imported ones came from.
    pub(crate) credit: String,
    /// The number of machine types that have a price in the set.
    pub(crate) types: usize,
}

impl Catalog {
    pub(crate) fn new(imported: Imported) -> Self {
        Self {
            imported,
            ..Self::default()
        }
    }

    /// Loads the built-in catalog with whatever the user has imported. Without a home folder,
    /// nothing can have been imported.
    pub(crate) fn load() -> Result<Self, LoadError> {
        match Home::from_env() {
            Ok(home) => Imported::load(&home.catalog()).map(Self::new),
            Err(_) => Ok(Self::default()),
        }
    }

    /// Records the memory that agents saw on real machines, which caps what a type is taken to
    /// have.
    pub(crate) fn record_observed_memory(&mut self, machines: &[MachineSummary]) {
        for machine in machines {
            let name = machine.machine_type.to_string();
            self.observed_memory
                .insert(name, machine.lowest_memory_total);
        }
        if !machines.is_empty() {
            self.cached_lists.get_mut().clear();
        }
    }

    /// Returns a region's machine types with their prices, for a platform that holds back
    /// `reserve`.
    pub(crate) fn prices(
        &self,
        cloud: Cloud,
        region: &str,
        tariff: Tariff,
        reserve: Reserve,
    ) -> Rc<PriceList> {
        let mut cached = self.cached_lists.borrow_mut();
        if let Some(list) = cached
            .iter()
            .find(|list| list.is_for(cloud, region, tariff, reserve))
        {
            return list.clone();
        }
        let list = Rc::new(PriceList::new(
            cloud,
            region,
            tariff,
            reserve,
            &self.imported,
            &self.observed_memory,
        ));
        cached.push(list.clone());
        list
    }

    pub(crate) fn has_family(&self, family: &str) -> bool {
        let is_built_in = |cloud| {
            tables::shapes(cloud)
                .values()
                .any(|shape| shape.family == family)
        };
        // Google's table is the smaller one, so finding the family there saves parsing the other.
        is_built_in(Cloud::Gcp)
            || is_built_in(Cloud::Aws)
            || self
                .imported
                .shapes
                .values()
                .any(|shape| shape.family == family)
    }

    /// Returns every set of prices, with the built-in ones first.
    pub(crate) fn sources(&self) -> Vec<Source> {
        let mut sources = Vec::new();
        for cloud in Cloud::ALL {
            for region in cloud.regions() {
                let Some(prices) = tables::prices(cloud, region) else {
                    continue;
                };
                for tariff in [Tariff::OnDemand, Tariff::Spot] {
                    sources.push(Source {
                        cloud,
                        origin: tables::origin(cloud, region, tariff),
                        credit: tables::publisher(cloud, region, tariff).into(),
                        types: prices.values().filter_map(|rates| rates.at(tariff)).count(),
                    });
                }
            }
        }
        for set in &self.imported.prices {
            sources.push(Source {
                cloud: set.cloud,
                origin: set.origin.clone(),
                credit: set.origin.file.clone().unwrap_or_default(),
                types: set.usd_per_hour.len(),
            });
        }
        sources
    }
}
