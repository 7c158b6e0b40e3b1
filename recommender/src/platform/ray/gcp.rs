//! This module finds the machines that a node type on Compute Engine can run on.

use std::convert::identity;

use snugfit_engine::finding::Finding;

use super::{
    cluster::Cluster,
    resolved_machine::{RESERVE, ResolvedMachine, node_placement},
};
use crate::{
    document::Problem,
    platform::{
        Context,
        compute_engine::{FixedTypeReason, MachineSelector, Vm},
        field::Field,
    },
    prices::Cloud,
};

/// The `node_config` of a node type on Compute Engine.
pub(super) struct GcpNode {
    pub(super) vm: Vm,
}

impl GcpNode {
    pub(super) fn parse(node_config: &Field<'_>, cluster: &Cluster) -> Result<Self, Problem> {
        let mut vm = Vm::from_instance_properties(node_config)?;
        vm.zones.extend(cluster.zone.clone());
        if node_config.at("sourceInstanceTemplate")?.is_set() {
            vm.keep_machine_type(FixedTypeReason::HardwareFromTemplate);
            vm.is_partly_hidden = true;
        }
        Ok(Self { vm })
    }

    pub(super) fn resolve(
        &self,
        cluster: &Cluster,
        context: Context<'_>,
        assumptions: &mut Vec<Finding>,
    ) -> ResolvedMachine {
        let options = context.options;
        let place = cluster.place.as_ref();
        let prices = context.prices(Cloud::Gcp, place, (self.vm.tariff, RESERVE), assumptions);
        let selector = match MachineSelector::new(prices, self.vm.clone()) {
            Ok(selector) => selector,
            Err(capacity) => {
                let mut unknown = ResolvedMachine::unknown(capacity);
                unknown.faults.extend(self.vm.check_type_name());
                return unknown;
            }
        };
        assumptions.extend(selector.fixed_type_note(options));

        let current = selector.named_machine.as_ref();
        let capacity = match selector.machine_options(options, identity) {
            Ok(mut machine_options) => {
                if let Some(machine) = current {
                    let may_stay = selector.may_stay_on(machine, options);
                    machine_options.current = Some(node_placement(machine, may_stay));
                }
                machine_options.into()
            }
            Err(unknown_or_refused) => unknown_or_refused,
        };
        let gpu_count = if self.vm.is_partly_hidden {
            None
        } else if let Some(attached) = &self.vm.gpus {
            Some(attached.count)
        } else {
            current.map(|machine| machine.gpu_count)
        };
        ResolvedMachine {
            capacity,
            current: current.cloned(),
            gpu_count,
            faults: selector.check_named_machine(),
        }
    }
}
