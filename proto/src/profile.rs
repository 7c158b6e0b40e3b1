//! The profile. `profile.proto` documents each field; serde gives the JSON form its names.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Bytes, MilliCpu, Millis, Name, ProfileId, ShortName, Workload};

/// How long a running task may go without a report before it reads as lost.
const LOST_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// What one attempt at one piece of work used.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Profile {
    pub id: ProfileId,
    pub source: Source,
    pub revision: u32,
    pub updated_at: Timestamp,
    #[serde(flatten)]
    pub workload: Workload,
    pub platform: Name,
    pub job_id: Option<ShortName>,
    pub task_id: Option<ShortName>,
    pub attempt: Option<u32>,
    pub started_at: Timestamp,
    #[serde(rename = "duration_s")]
    pub duration: Millis,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub oom_kills: Option<u32>,
    pub method: Method,
    #[serde(flatten)]
    pub memory: MemoryUse,
    #[serde(flatten)]
    pub cpu: CpuUse,
    #[serde(flatten)]
    pub allowance: Allowance,
    #[serde(rename = "input_bytes")]
    pub input: Option<Bytes>,
    pub machine: Machine,
    pub timeline: Option<Timeline>,
}

impl Profile {
    pub fn ran_out_of_memory(&self) -> bool {
        self.outcome == Outcome::OutOfMemory || self.oom_kills.is_some_and(|kills| kills > 0)
    }

    pub fn cpu_time(&self) -> Millis {
        Millis::from(f64::from(self.duration) * f64::from(self.cpu.mean.unwrap_or_default()))
    }

    /// The profile as readers see it at `now`. A merge never derives these, which keeps it
    /// independent of order.
    #[must_use]
    pub fn as_read_at(mut self, now: Timestamp) -> Self {
        if self.ran_out_of_memory() {
            self.outcome = Outcome::OutOfMemory;
        } else if self.outcome == Outcome::Running
            && now.duration_since(self.updated_at) >= LOST_AFTER
        {
            self.outcome = Outcome::Lost;
        }
        self.memory.peak_is_lower_bound |= self.outcome != Outcome::Succeeded;
        self
    }
}

/// Declares an enum whose `Unknown` stands for any value that a later release may add.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($variant,)*
            #[default]
            #[serde(other)]
            Unknown,
        }

        impl From<$name> for i32 {
            fn from(value: $name) -> Self {
                Self::from(match value {
                    $($name::$variant => crate::v1::$name::$variant,)*
                    $name::Unknown => crate::v1::$name::Unspecified,
                })
            }
        }

        impl From<i32> for $name {
            fn from(number: i32) -> Self {
                match crate::v1::$name::try_from(number) {
                    $(Ok(crate::v1::$name::$variant) => Self::$variant,)*
                    Ok(crate::v1::$name::Unspecified) | Err(_) => Self::Unknown,
                }
            }
        }
    };
}

open_enum! {
    /// Who made a report, the most trusted first.
    Source { Run, Watch, Import }
}

open_enum! {
    /// How a task ended.
    Outcome { Succeeded, Failed, OutOfMemory, Preempted, TimedOut, Running, Lost }
}

open_enum! {
    /// Where an agent took its readings.
    Method { CgroupV1, CgroupV2, Proc }
}

open_enum! {
    /// What a peak really is, the safest to size from first.
    PeakBasis { Need, SummedRss, WithCache, LargestProcess }
}

open_enum! {
    /// What Grid Engine did with the memory request.
    Booked { PerJob, PerSlot }
}

impl Booked {
    fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemoryUse {
    #[serde(rename = "peak_memory_bytes")]
    pub peak: Option<Bytes>,
    pub peak_basis: PeakBasis,
    pub peak_is_lower_bound: bool,
    pub peak_may_be_missed: bool,
    #[serde(rename = "peak_rss_sum_bytes")]
    pub rss_sum: Option<Bytes>,
    #[serde(rename = "peak_rss_bytes")]
    pub rss: Option<Bytes>,
    #[serde(rename = "peak_with_cache_bytes")]
    pub with_cache: Option<Bytes>,
    #[serde(rename = "peak_address_space_bytes")]
    pub address_space: Option<Bytes>,
    #[serde(rename = "peak_address_space_sum_bytes")]
    pub address_space_sum: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CpuUse {
    #[serde(rename = "cpu_cores_mean")]
    pub mean: Option<MilliCpu>,
    #[serde(rename = "cpu_levels")]
    pub levels: Vec<CpuLevel>,
    #[serde(rename = "cpu_throttled_s")]
    pub throttled: Option<Millis>,
    #[serde(rename = "cpu_waited_s")]
    pub waited: Option<Millis>,
}

/// The time spent at one level of CPU use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CpuLevel {
    pub cores: MilliCpu,
    #[serde(rename = "duration_s")]
    pub duration: Millis,
}

/// What the task asked for, and what it was really held to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Allowance {
    #[serde(rename = "requested_memory_bytes")]
    pub requested_memory: Option<Bytes>,
    #[serde(
        default,
        rename = "memory_booked",
        skip_serializing_if = "Booked::is_unknown"
    )]
    pub booked: Booked,
    pub requested_cpus: Option<MilliCpu>,
    #[serde(rename = "limit_memory_bytes")]
    pub limit_memory: Option<Bytes>,
    #[serde(rename = "limit_address_space_bytes")]
    pub limit_address_space: Option<Bytes>,
    pub limit_cpus: Option<MilliCpu>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Machine {
    #[serde(rename = "type")]
    pub machine_type: Option<ShortName>,
    #[serde(rename = "memory_total_bytes")]
    pub memory_total: Option<Bytes>,
    pub cpus: Option<u32>,
    pub arch: Option<ShortName>,
    pub kernel: Option<ShortName>,
}

/// Equal steps from the task's start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timeline {
    #[serde(rename = "step_s")]
    pub step: Millis,
    /// The highest need within each step.
    #[serde(rename = "memory_bytes")]
    pub memory: Vec<Bytes>,
    /// The mean use within each step.
    #[serde(rename = "cpu_cores")]
    pub cpu: Vec<MilliCpu>,
}
