//! This module finds the instance types that a node type on EC2 can run on.

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::Finding,
    placement::{Candidates, MachineOptions},
    request::Capacity,
    resource::Setting,
};

use super::{
    cluster::Cluster,
    resolved_machine::{RESERVE, ResolvedMachine, node_placement},
};
use crate::{
    platform::{
        Context, Families, PlacementOptions, context::any_family, ec2::MachineRequirements,
        field::Field,
    },
    prices::{Cloud, PriceList},
};

/// The `node_config` of a node type on EC2.
pub(super) struct AwsNode {
    pub(super) instance_type: Setting<String>,
    tariff: Tariff,
    /// The key of a setting that may be valid only for the present instance type.
    type_specific_key: Option<&'static str>,
}

impl AwsNode {
    pub(super) fn new(instance_type: Setting<String>, node_config: &Field<'_>) -> Self {
        let tariff = match node_config.peek("InstanceMarketOptions.MarketType").text() {
            Some("spot") => Tariff::Spot,
            _ => Tariff::OnDemand,
        };
        Self {
            instance_type,
            tariff,
            type_specific_key: find_type_specific_key(node_config),
        }
    }

    pub(super) fn resolve(
        &self,
        cluster: &Cluster,
        context: Context<'_>,
        assumptions: &mut Vec<Finding>,
    ) -> ResolvedMachine {
        let options = context.options;
        let place = cluster.place.as_ref();
        let prices = context.prices(Cloud::Aws, place, (self.tariff, RESERVE), assumptions);
        let unknown =
            |reason| ResolvedMachine::unknown(Capacity::unknown(self.instance_type.line, reason));
        let Some(name) = self.instance_type.get() else {
            return unknown("the instance type is a placeholder".into());
        };
        let Some(current) = prices.find(&name) else {
            return unknown(prices.describe_unknown(&name));
        };

        let capacity = match self.machine_options(&current, &prices, options) {
            Ok(mut machine_options) => {
                let may_stay = self.type_specific_key.is_some()
                    || options.accept(&current.name, &current.family);
                machine_options.current = Some(node_placement(&current, may_stay));
                machine_options.local_ssd_gib = current.local_ssd_gib;
                machine_options.into()
            }
            Err(refused) => refused,
        };
        // A type that has a GPU model but no whole GPU gives Ray an unknown number of them.
        let has_partial_gpu = current.gpu_type.is_some() && current.gpu_count == 0;
        ResolvedMachine {
            capacity,
            gpu_count: (!has_partial_gpu).then_some(current.gpu_count),
            current: Some(current),
            faults: Vec::new(),
        }
    }

    /// Returns the types that the node may move to from `current`. If it cannot use the type that
    /// `--machine` names, the error is the capacity that says why.
    fn machine_options(
        &self,
        current: &Machine,
        prices: &PriceList,
        options: &PlacementOptions,
    ) -> Result<MachineOptions, Capacity> {
        let options_among =
            |candidates| MachineOptions::new(None, candidates, Cloud::Aws.speed_of_type());
        if let Some(name) = &options.machine {
            let machine = self.find_stated_machine(name, current, prices)?;
            return Ok(MachineOptions {
                restriction: "--machine allows no other".into(),
                ..options_among(Candidates::among(vec![machine]))
            });
        }
        if let Some(restriction) = self.type_restriction() {
            return Ok(MachineOptions {
                restriction,
                ..options_among(Candidates::among(vec![current.clone()]))
            });
        }
        let needs = MachineRequirements::from_machine(current);
        let meeting = |needs: &MachineRequirements, families: &Families| {
            let mut candidates = needs.candidates(prices, families);
            // More GPUs would have to be paid for, and would change which tasks the node can take.
            let machines = &mut candidates.machines;
            machines.retain(|machine| machine.gpu_count == current.gpu_count);
            candidates
        };
        let candidates_in = |families: &Families| meeting(&needs, families);
        let mut machine_options = options_among(candidates_in(&options.families));
        machine_options.with_any_gpu = needs
            .with_any_gpu()
            .map(|needs| meeting(&needs, &options.families));
        let wider = any_family(&options.families, candidates_in);
        machine_options.wider.extend(wider);
        Ok(machine_options)
    }

    /// Returns the type that `--machine` names, unless the node cannot run on it.
    fn find_stated_machine(
        &self,
        name: &str,
        current: &Machine,
        prices: &PriceList,
    ) -> Result<Machine, Capacity> {
        let Some(machine) = prices.find(name) else {
            return Err(Capacity::refused(name, &prices.describe_unknown(name)));
        };
        if machine.name != current.name
            && let Some(restriction) = self.type_restriction()
        {
            return Err(Capacity::refused(name, &restriction));
        }
        // A user who names a type may give up the local SSD, but not the GPUs.
        let needs = MachineRequirements {
            local_ssd_gib: 0,
            ..MachineRequirements::from_machine(current)
        };
        match needs.lost_feature(&machine) {
            Some(loss) => Err(Capacity::refused(name, loss)),
            None => Ok(machine),
        }
    }

    /// Returns the words that tell the user why the node has to keep its type, if it has to.
    fn type_restriction(&self) -> Option<String> {
        let key = self.type_specific_key?;
        Some(format!("{key} is tied to the present type"))
    }
}

fn find_type_specific_key(node_config: &Field<'_>) -> Option<&'static str> {
    for key in ["CapacityReservationSpecification", "CpuOptions"] {
        if node_config.peek(key).is_set() {
            return Some(key);
        }
    }
    // An `InterfaceType` asks for an Elastic Fabric Adapter, which only some types support.
    for interface in node_config.peek("NetworkInterfaces").items() {
        if interface.peek("InterfaceType").is_set() {
            return Some("InterfaceType");
        }
    }
    None
}
