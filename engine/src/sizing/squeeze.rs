//! The signs that a run had too little memory, although the kernel did not kill it.

use snugfit_proto::{Bytes, Profile};

/// Refaults at a lower rate than this, in bytes a second, cost a task too little time to matter.
const LEAST_THRASHING_RATE: f64 = (1 << 20) as f64;

/// How a lack of memory slowed a run down or made it fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Squeeze {
    /// The run read more data from disk a second time than its whole limit holds.
    Thrashed,
    /// The run's heap was full, and its runtime had sized that heap from the limit.
    HeapFull,
}

impl Squeeze {
    pub fn in_run(run: &Profile) -> Option<Self> {
        let memory = &run.memory;
        if memory
            .heap
            .is_some_and(|heap| heap.was_full && heap.limit_percent.is_some())
        {
            return Some(Self::HeapFull);
        }
        let available = run.allowance.limit_memory.or(run.machine.memory_total)?;
        let refaults = memory.refaults?;
        let is_fast = refaults.0 as f64 >= f64::from(run.duration) * LEAST_THRASHING_RATE;
        (refaults > available && is_fast).then_some(Self::Thrashed)
    }
}

/// Returns the memory that a run was held to, or else the memory that it requested.
pub fn memory_limit(run: &Profile) -> Option<Bytes> {
    let allowance = run.allowance;
    let known = allowance
        .limit_memory
        .into_iter()
        .chain(allowance.requested_memory);
    known.min()
}
