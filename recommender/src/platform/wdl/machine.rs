//! Cromwell on GCP Batch gives each task a custom N1 machine of the size that the task requests.

use snugfit_proto::{Bytes, MilliCpu};

use crate::prices::{PriceList, custom};

const STEP_MIB: u64 = 256;
const LEAST_MIB: u64 = 1024;
const LEAST_MIB_PER_VCPU: f64 = 0.9 * 1024.0;
pub(super) const MOST_MIB_PER_VCPU: u64 = 6656;

/// Returns the vCPUs and the MiB of the machine for a request.
pub(super) fn shape(memory: Bytes, cpus: MilliCpu) -> (u64, u64) {
    let mib = memory.whole_mib().max(LEAST_MIB).next_multiple_of(STEP_MIB);
    let vcpus = match u64::from(cpus.0.div_ceil(1000)).max(mib.div_ceil(MOST_MIB_PER_VCPU)) {
        1 => 1,
        more => more.next_multiple_of(2),
    };
    let least_mib = (vcpus as f64 * LEAST_MIB_PER_VCPU).ceil() as u64;
    (vcpus, mib.max(least_mib.next_multiple_of(STEP_MIB)))
}

/// Returns the memory of the smallest machine that leaves `need` to its task.
pub(super) fn with_system(prices: &PriceList, need: Bytes) -> Bytes {
    let machines = custom::smallest_fitting(prices, need, MilliCpu::cpus(1));
    let of_n1 = machines.iter().filter(|machine| machine.family == "n1");
    of_n1.map(|machine| machine.memory()).min().unwrap_or(need)
}
