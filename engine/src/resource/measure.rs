//! The ways in which platforms count a task's memory.

use serde::{Deserialize, Serialize};
use snugfit_proto::{Bytes, Profile};

/// The memory figure that a platform holds a task to. A request has to cover that figure, even when
/// the task needs less real memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The memory that a cgroup counts and cannot reclaim.
    #[default]
    Need,
    /// The resident memory of all processes added up, which counts a shared page once for each
    /// process. A scheduler that polls its jobs sees this figure.
    SummedRss,
    /// The address space, or the summed resident memory if that is larger. The address space is
    /// the sum over all processes if `is_summed` is set, and that of the largest process otherwise.
    AddressSpace { is_summed: bool },
}

impl Measure {
    /// Returns the run's peak by this measure, or `None` if the run did not record it.
    pub(crate) fn peak_of(self, run: &Profile) -> Option<Bytes> {
        let memory = &run.memory;
        let resident = memory.peak.max(memory.rss_sum);
        match self {
            Self::Need => memory.peak,
            Self::SummedRss => resident,
            Self::AddressSpace { is_summed } => {
                let largest_process = memory.address_space?;
                let all_processes = if is_summed {
                    memory.address_space_sum
                } else {
                    None
                };
                [resident, all_processes, Some(largest_process)]
                    .into_iter()
                    .flatten()
                    .max()
            }
        }
    }

    pub(crate) fn is_address_space(self) -> bool {
        matches!(self, Self::AddressSpace { .. })
    }
}
