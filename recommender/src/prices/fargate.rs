//! This module lists Fargate's legal pairs of vCPUs and memory. Each pair is treated as a machine
//! that one task has to itself.

use std::sync::Arc;

use jiff::civil::date;
use snugfit_engine::catalog::{
    Arch, Machine, Price, PriceOrigin, Shape, SpeedClass, Tariff, UsdPerHour,
};
use snugfit_proto::{Bytes, MilliCpu};

use super::cloud::Cloud;

pub(crate) const FAMILY: &str = "fargate";
/// The Spot price as a share of the on-demand price. AWS says only "up to 70% off".
const SPOT_SHARE: f64 = 0.3;

fn memory_sizes_mib(milli_cpu: u32) -> Vec<u64> {
    match milli_cpu {
        250 => vec![512, 1024, 2048],
        500 => (1024..=4096).step_by(1024).collect(),
        1000 => (2048..=8192).step_by(1024).collect(),
        2000 => (4096..=16384).step_by(1024).collect(),
        4000 => (8192..=30720).step_by(1024).collect(),
        8000 => (16384..=61440).step_by(4096).collect(),
        16000 => (32768..=122_880).step_by(8192).collect(),
        32000 => vec![61440, 122_880, 249_856],
        _ => Vec::new(),
    }
}

/// Returns whether Fargate offers this memory together with these vCPUs.
pub(crate) fn is_pair(memory: Bytes, cpu: MilliCpu) -> bool {
    memory_sizes_mib(cpu.0).contains(&memory.whole_mib())
}

/// Returns a machine for each legal pair, at the prices of the default region.
pub(crate) fn sizes(arch: Arch, tariff: Tariff) -> Vec<Machine> {
    let (per_vcpu, per_gib) = match arch {
        Arch::X86 => (0.04048, 0.004445),
        Arch::Arm => (0.03238, 0.00356),
    };
    let share = if tariff == Tariff::Spot {
        SPOT_SHARE
    } else {
        1.0
    };
    let region = Cloud::Aws.default_region().into();
    let origin = Arc::new(PriceOrigin {
        region,
        tariff,
        date: date(2026, 3, 31),
        file: None,
    });
    let machine = |cpus: MilliCpu, memory_mib: u64| {
        let vcpus = f64::from(cpus);
        let memory = Bytes::mib(memory_mib);
        let hourly =
            UsdPerHour(vcpus * per_vcpu + memory_mib as f64 / 1024.0 * per_gib).times(share);
        Machine {
            shape: Arc::new(Shape {
                name: format!("{FAMILY}-{vcpus}-{memory_mib}"),
                family: FAMILY.into(),
                arch,
                cpus,
                memory_mib,
                ..Shape::default()
            }),
            memory_total: memory,
            reported_memory: None,
            usable: memory,
            admitted: memory,
            speed: SpeedClass::default(),
            price: Some(Price {
                hourly,
                origin: origin.clone(),
            }),
            prepaid: None,
            attached_gpus: None,
            is_custom: false,
            sustained_cpu: None,
        }
    };
    let mut machines = Vec::new();
    for milli_cpu in [250, 500, 1000, 2000, 4000, 8000, 16000, 32000] {
        for memory_mib in memory_sizes_mib(milli_cpu) {
            machines.push(machine(MilliCpu(milli_cpu), memory_mib));
        }
    }
    machines
}
