//! What is being sized.

use snugfit_proto::{Bytes, Millis};

use super::{Calibration, Peers};
use crate::resource::{Allocation, Resources};

/// How much risk of a failed first attempt a request accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Choose one size that almost every task fits in. This suits platforms whose retry gets no
    /// more memory.
    #[default]
    Safe,
    /// Choose the series of attempts that costs least. This suits workflow engines, which retry a
    /// task with more memory.
    Thrifty,
}

impl Policy {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Safe, Self::Thrifty]
            .into_iter()
            .find(|policy| policy.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Thrifty => "thrifty",
        }
    }
}

/// The job that an estimate is for, and what the user accepts.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub policy: Policy,
    /// The size of each task's input in the next job.
    pub input: Option<Bytes>,
    /// The number of tasks in the next job. More tasks make it likelier that one is unusually
    /// large.
    pub tasks: u32,
    /// The share by which fewer CPUs may lengthen a task.
    pub max_slowdown: f64,
    /// Whether the site's accounting counts the page cache in a job's peak.
    pub accounting_includes_cache: bool,
    /// The number of the workload's tasks that have started and not yet ended.
    /// [`Sizing::from_runs`](super::Sizing::from_runs) counts them itself.
    pub running_tasks: usize,
    /// The time for which the oldest of those has been running.
    pub longest_running: Millis,
    /// The probability that a task may need more memory. Without it, the expected cost decides.
    pub risk: Option<f64>,
    /// The resources whose requests the runs may lower.
    pub lowerable: Resources<()>,
    pub peers: Peers,
    pub calibration: &'static Calibration,
}

impl Default for Goal {
    fn default() -> Self {
        Self {
            policy: Policy::Safe,
            input: None,
            tasks: 1,
            max_slowdown: 0.05,
            accounting_includes_cache: false,
            running_tasks: 0,
            longest_running: Millis(0),
            risk: None,
            lowerable: Resources::set_of(&Allocation::RESOURCES),
            peers: Peers::default(),
            calibration: &Calibration::FITTED,
        }
    }
}
