//! This module searches Compute Engine's custom machine types for the smallest that fit a load.

use snugfit_engine::catalog::Machine;
use snugfit_proto::{Bytes, MilliCpu};

pub(crate) use super::custom_type::Custom;
use super::{
    custom_rules::{FAMILIES, FamilyRules, STEP_MIB},
    price_list::PriceList,
};

/// Returns each family's smallest types with that much usable memory and CPU. Types with more vCPUs
/// are included only as long as they need less extended memory, since they may then be cheaper.
pub(crate) fn smallest_fitting(prices: &PriceList, memory: Bytes, cpu: MilliCpu) -> Vec<Machine> {
    let mut machines = Vec::new();
    for rules in &FAMILIES {
        for vcpus in rules
            .vcpu_counts()
            .filter(|&count| MilliCpu::cpus(count) >= cpu)
        {
            let Some((custom, machine)) = smallest_with_vcpus(prices, rules, vcpus, memory) else {
                continue;
            };
            machines.push(machine);
            if !custom.is_extended {
                break;
            }
        }
    }
    machines
}

/// Returns the smallest type with these vCPUs that leaves `memory` to tasks.
fn smallest_with_vcpus(
    prices: &PriceList,
    rules: &'static FamilyRules,
    vcpus: u32,
    memory: Bytes,
) -> Option<(Custom, Machine)> {
    let mut mib = prices
        .min_nominal_memory(memory)
        .whole_mib()
        .try_into()
        .ok()?;
    loop {
        let custom = Custom::with_at_least(rules, vcpus, mib)?;
        let machine = prices.custom_machine(custom, custom.to_string());
        if machine.usable >= memory {
            return Some((custom, machine));
        }
        mib = custom.mib + STEP_MIB;
    }
}
