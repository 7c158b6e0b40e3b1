//! The profile and its parts. `profile.proto` documents each field, and the serde attributes here
//! give the fields their names in JSON.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    devices::{DiskUse, GpuUse},
    identity::{Name, ProfileId, ShortName, Workload},
    units::{Bytes, MilliCpu, Millis},
};

/// The time that a running task may go without a report before readers see it as lost.
pub(crate) const LOST_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// These platforms call a task's first attempt 1, and all others call it 0.
const PLATFORMS_COUNTING_FROM_ONE: [&str; 2] = ["aws-batch", "nextflow"];

/// The resources that one attempt at one task used.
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
    /// The platform's own number for the attempt. [`Self::is_retry`] hides how platforms differ.
    pub attempt: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<ShortName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ShortName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<ShortName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<ShortName>,
    pub started_at: Timestamp,
    #[serde(rename = "duration_s")]
    pub duration: Millis,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Outcome::is_unknown")]
    pub scheduler_outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduler_state: Option<ShortName>,
    pub exit_code: Option<i32>,
    pub oom_kills: Option<u32>,
    pub method: Method,
    #[serde(flatten)]
    pub memory: MemoryUse,
    #[serde(flatten)]
    pub cpu: CpuUse,
    #[serde(flatten)]
    pub disk: DiskUse,
    #[serde(flatten)]
    pub gpu: GpuUse,
    #[serde(flatten)]
    pub allowance: Allowance,
    #[serde(rename = "input_bytes")]
    pub input: Option<Bytes>,
    pub machine: Machine,
    pub timeline: Option<Timeline>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written_by: Vec<Writer>,
}

/// A token whose report has changed a profile, and the time at which that report arrived.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Writer {
    pub token_id: ShortName,
    pub received_at: Timestamp,
}

impl Profile {
    /// Returns whether this is the report of a task that has ended, and not a checkpoint.
    pub fn is_final(&self) -> bool {
        !matches!(self.outcome, Outcome::Running | Outcome::Lost)
    }

    /// Returns whether the task, or any of its processes, was killed for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        self.outcome == Outcome::OutOfMemory || self.oom_kills.is_some_and(|kills| kills > 0)
    }

    /// Returns whether an earlier attempt at the same task came before this one.
    pub fn is_retry(&self) -> bool {
        let first = u32::from(PLATFORMS_COUNTING_FROM_ONE.contains(&self.platform.as_str()));
        self.attempt.is_some_and(|attempt| attempt > first)
    }

    /// Returns the time at which the task ended, or at which it was last seen running.
    pub fn ended_at(&self) -> Timestamp {
        let duration = Duration::from_millis(self.duration.0);
        self.started_at
            .checked_add(duration)
            .unwrap_or(Timestamp::MAX)
    }

    /// Returns the total CPU time, which is zero if CPU use was not measured.
    pub fn cpu_time(&self) -> Millis {
        Millis::from(f64::from(self.duration) * f64::from(self.cpu.mean.unwrap_or_default()))
    }

    /// Returns the requested CPUs or, if those are unknown, the CPU limit.
    pub fn granted_cpus(&self) -> Option<MilliCpu> {
        // A limit as large as the machine only says that the run was not held to fewer CPUs.
        let limit = match (self.allowance.limit_cpus, self.machine.cpus) {
            (Some(limit), Some(machine)) if limit < MilliCpu::cpus(machine) => Some(limit),
            _ => None,
        };
        let granted = self.allowance.requested_cpus.or(limit);
        granted.filter(|&cpus| cpus > MilliCpu(0))
    }

    /// Returns the profile as readers see it at `now`, with the outcome and `peak_is_lower_bound`
    /// derived from the other fields. They are derived on reading and not in a merge, so that a
    /// merge does not depend on the order of reports.
    #[must_use]
    pub fn as_read_at(mut self, now: Timestamp) -> Self {
        // An agent that did not see the task succeed has not measured all of it either.
        self.memory.peak_is_lower_bound |= self.outcome != Outcome::Succeeded;
        // A script may exit with zero when it is told to stop, and has then not finished its work.
        self.memory.peak_is_lower_bound |=
            matches!(self.scheduler_outcome, Outcome::Preempted | Outcome::Failed);
        self.outcome = match (self.outcome, self.scheduler_outcome) {
            _ if self.ran_out_of_memory() => Outcome::OutOfMemory,
            // An agent sees only a signal, and the scheduler knows why it was sent.
            (_, Outcome::TimedOut) => Outcome::TimedOut,
            (Outcome::Failed, Outcome::Preempted) => Outcome::Preempted,
            (Outcome::Running, Outcome::Unknown)
                if now.duration_since(self.updated_at) >= LOST_AFTER =>
            {
                Outcome::Lost
            }
            (own, Outcome::Unknown) => own,
            (Outcome::Running | Outcome::Lost | Outcome::Unknown, schedulers) => schedulers,
            (own, _) => own,
        };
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
    /// The program that made a report. The variants are ordered from the most to the least trusted.
    Source { Run, Watch, Import }
}

open_enum! {
    /// The way in which a task ended.
    Outcome { Succeeded, Failed, OutOfMemory, Preempted, TimedOut, Running, Lost }
}

open_enum! {
    /// The kernel interface from which an agent took its measurements.
    Method { CgroupV1, CgroupV2, Proc }
}

open_enum! {
    /// The kind of measurement behind a peak. The variants are ordered from the safest to the least
    /// safe for sizing.
    PeakBasis { Need, SummedRss, WithCache, LargestProcess }
}

open_enum! {
    /// Whether Grid Engine reserved the memory request once for the job or once for each slot.
    Booked { PerJob, PerSlot }
}

impl Outcome {
    fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

impl Booked {
    fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }
}

/// A task's peak memory, by each kind of measurement that was available.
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
    #[serde(
        rename = "working_set_bytes",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub working_set: Option<Bytes>,
    #[serde(
        rename = "hidden_cache_bytes",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub hidden_cache: Option<Bytes>,
    #[serde(
        rename = "refault_bytes",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub refaults: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Heap>,
}

open_enum! {
    /// A runtime that sizes its garbage-collected heap from the memory limit by default.
    Runtime { Jvm, Node, Dotnet }
}

/// The garbage-collected heap of one process of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Heap {
    pub runtime: Runtime,
    pub limit_percent: Option<u32>,
    #[serde(rename = "max_bytes")]
    pub max: Option<Bytes>,
    #[serde(rename = "live_bytes")]
    pub live: Option<Bytes>,
    pub was_full: bool,
}

impl Heap {
    /// A garbage collector needs a heap of about this multiple of the live data to run at full
    /// speed.
    const SIZE_PER_LIVE_BYTE: u32 = 2;

    /// Returns the size that this heap needs in order to run well, if its live data is known.
    pub fn needed(self) -> Option<Bytes> {
        self.live.map(|live| live * Self::SIZE_PER_LIVE_BYTE)
    }

    /// Returns the memory limit under which this heap may grow to `size`. A heap that a setting has
    /// fixed does not follow the limit, and gives `None`.
    pub fn limit_for(self, size: Bytes) -> Option<Bytes> {
        let percent = self.limit_percent?.max(1);
        Some(size.scaled(100.0 / f64::from(percent)))
    }
}

/// A task's CPU use, and the time that it lost for lack of CPU.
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

/// The resources that a task requested, and the limits that were enforced on it.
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
    #[serde(
        default,
        rename = "requested_time_s",
        skip_serializing_if = "Option::is_none"
    )]
    pub requested_time: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_gpus: Option<u32>,
    #[serde(rename = "limit_memory_bytes")]
    pub limit_memory: Option<Bytes>,
    #[serde(rename = "limit_address_space_bytes")]
    pub limit_address_space: Option<Bytes>,
    pub limit_cpus: Option<MilliCpu>,
}

/// The machine on which a task ran.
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

/// A task's memory and CPU use over time, in steps of equal length from its start.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timeline {
    #[serde(rename = "step_s")]
    pub step: Millis,
    /// The highest memory need within each step.
    #[serde(rename = "memory_bytes")]
    pub memory: Vec<Bytes>,
    /// The mean CPU use within each step.
    #[serde(rename = "cpu_cores")]
    pub cpu: Vec<MilliCpu>,
}
