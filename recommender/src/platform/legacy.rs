//! A bridge for the platforms that still parse and resolve in one step.

use std::rc::Rc;

use snugfit_engine::{
    finding::Finding,
    request::{Change, Request},
    resource::Measure,
};

use super::{
    Context, File, InstrumentOptions, PlacementOptions, ResolvedUnit, Rewrite, SiteCommands,
    UnitInfo,
};
use crate::{document::Problem, prices::Catalog};

pub(super) type Units = Vec<Box<dyn Unit>>;
type Read = fn(&[&File], Context<'_>) -> Vec<Result<Units, Problem>>;

pub(super) trait Unit {
    fn info(&self) -> &UnitInfo;
    fn request(&self) -> &Request;
    fn check(&self) -> Vec<Finding>;
    fn rewrite(&self, change: &Change) -> Rewrite;
    fn review(&self, change: &Change) -> Vec<Finding>;
    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>);
}

pub(super) fn parse(
    read: Read,
    files: &[&File],
    options: &PlacementOptions,
) -> Vec<Result<super::Units, Problem>> {
    let all: Rc<[File]> = files.iter().map(|&file| file.clone()).collect();
    let results = read(
        files,
        Context::new(options, &Catalog::default(), &SiteCommands::disabled()),
    );
    let bridge = |(file, units): (usize, Result<Units, Problem>)| {
        let units = units?.into_iter().enumerate();
        Ok(units
            .map(|(index, unit)| {
                Box::new(Bridge {
                    read,
                    files: all.clone(),
                    options: options.clone(),
                    file,
                    index,
                    unit,
                }) as _
            })
            .collect())
    };
    results.into_iter().enumerate().map(bridge).collect()
}

struct Bridge {
    read: Read,
    files: Rc<[File]>,
    options: PlacementOptions,
    file: usize,
    index: usize,
    unit: Box<dyn Unit>,
}

impl super::Unit for Bridge {
    fn info(&self) -> &UnitInfo {
        self.unit.info()
    }

    fn measures(&self, site: &SiteCommands) -> Vec<Measure> {
        if !self.info().is_on_cluster {
            return vec![Measure::Need];
        }
        let unit = self.resolve(Context::new(&self.options, &Catalog::default(), site));
        let script = unit.request().scheduler_request();
        script
            .iter()
            .flat_map(|script| &script.fields)
            .map(|field| field.measure)
            .collect()
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        self.unit.instrument(options)
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let mut files = self.files.to_vec();
        files
            .iter_mut()
            .for_each(|file| file.is_context |= !context.may_write(file.id));
        let mut results = (self.read)(&files.iter().collect::<Vec<_>>(), context);
        Box::new(
            results
                .swap_remove(self.file)
                .expect("it was read before")
                .swap_remove(self.index),
        )
    }
}

impl ResolvedUnit for Box<dyn Unit> {
    fn request(&self) -> &Request {
        Unit::request(&**self)
    }
    fn check(&self) -> Vec<Finding> {
        Unit::check(&**self)
    }
    fn rewrite(&self, change: &Change) -> Rewrite {
        Unit::rewrite(&**self, change)
    }
    fn review(&self, change: &Change) -> Vec<Finding> {
        Unit::review(&**self, change)
    }
}
