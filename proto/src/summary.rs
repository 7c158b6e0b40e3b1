//! The totals that a store keeps for each workload, so that a listing need not read any runs.

use jiff::Timestamp;

use crate::{
    identity::Workload,
    profile::Profile,
    units::{Bytes, MilliCpu, Millis},
};

const MIB_SECONDS_PER_GIB_HOUR: f64 = 1024.0 * 3600.0;
const SECONDS_PER_HOUR: f64 = 3600.0;

/// The totals and maxima over all stored runs of one workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkloadSummary {
    pub workload: Workload,
    pub runs: u64,
    pub out_of_memory_runs: u64,
    /// The highest memory peak of any of the workload's runs.
    pub peak_memory: Option<Bytes>,
    pub last_started_at: Timestamp,
    pub duration: Millis,
    pub cpu_time: Millis,
    /// The memory that was requested and not used, multiplied by the time for which it was held.
    pub unused_mib_seconds: u64,
    pub requests: RequestTotals,
    /// The memory that the run which started last requested.
    pub last_requested_memory: Option<Bytes>,
    /// The CPUs that the run which started last requested.
    pub last_requested_cpus: Option<MilliCpu>,
}

/// What some runs requested, multiplied by the time for which they held it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestTotals {
    /// The number of runs in these totals. A release that kept no such totals has counted none.
    pub runs: u64,
    pub mib_seconds: u64,
    pub cpu_time: Millis,
    pub unused_cpu_time: Millis,
}

impl WorkloadSummary {
    /// Returns the summary of a single run. What was not measured counts as used, so that the waste
    /// is never overstated.
    fn from_run(run: &Profile) -> Self {
        let mib_seconds = |size: Bytes| size.whole_mib().saturating_mul(run.duration.0) / 1000;
        let cpu_time = |cpus: MilliCpu| Millis::from(f64::from(run.duration) * f64::from(cpus));
        let (memory, cpus) = (run.allowance.granted_memory(), run.granted_cpus());
        let unused_memory = memory
            .zip(run.memory.peak)
            .map(|(granted, peak)| granted - peak);
        let unused_cpus = cpus.zip(run.cpu.mean).map(|(granted, mean)| granted - mean);
        Self {
            workload: Workload::default(),
            runs: 1,
            out_of_memory_runs: run.ran_out_of_memory().into(),
            peak_memory: run.memory.peak,
            last_started_at: run.started_at,
            duration: run.duration,
            cpu_time: run.cpu_time(),
            unused_mib_seconds: mib_seconds(unused_memory.unwrap_or_default()),
            requests: RequestTotals {
                runs: 1,
                mib_seconds: mib_seconds(memory.unwrap_or_default()),
                cpu_time: cpu_time(cpus.unwrap_or_default()),
                unused_cpu_time: cpu_time(unused_cpus.unwrap_or_default()),
            },
            last_requested_memory: memory,
            last_requested_cpus: cpus,
        }
    }

    /// Adds a profile to the totals and maxima.
    pub fn add(&mut self, profile: &Profile) {
        self.add_summary(&Self::from_run(profile));
    }

    /// Adds all the runs of another summary.
    pub fn add_summary(&mut self, other: &Self) {
        self.combine_totals(other, u64::saturating_add);
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        if other.last_started_at >= self.last_started_at {
            self.last_started_at = other.last_started_at;
            self.last_requested_memory = other.last_requested_memory;
            self.last_requested_cpus = other.last_requested_cpus;
        }
    }

    /// Subtracts a profile that is being replaced or deleted from the totals. The maxima and the
    /// figures of the last run stay as they are.
    pub fn remove(&mut self, profile: &Profile) {
        self.combine_totals(&Self::from_run(profile), u64::saturating_sub);
    }

    fn combine_totals(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        let requests = &mut self.requests;
        let pairs = [
            (&mut self.runs, other.runs),
            (&mut self.out_of_memory_runs, other.out_of_memory_runs),
            (&mut self.duration.0, other.duration.0),
            (&mut self.cpu_time.0, other.cpu_time.0),
            (&mut self.unused_mib_seconds, other.unused_mib_seconds),
            (&mut requests.runs, other.requests.runs),
            (&mut requests.mib_seconds, other.requests.mib_seconds),
            (&mut requests.cpu_time.0, other.requests.cpu_time.0),
            (
                &mut requests.unused_cpu_time.0,
                other.requests.unused_cpu_time.0,
            ),
        ];
        for (total, amount) in pairs {
            *total = combine(*total, amount);
        }
    }

    /// Returns whether the totals of the requests cover every run.
    pub fn has_all_requests(&self) -> bool {
        self.requests.runs == self.runs
    }

    pub fn requested_gib_hours(&self) -> f64 {
        self.requests.mib_seconds as f64 / MIB_SECONDS_PER_GIB_HOUR
    }

    pub fn unused_gib_hours(&self) -> f64 {
        self.unused_mib_seconds as f64 / MIB_SECONDS_PER_GIB_HOUR
    }

    pub fn requested_cpu_hours(&self) -> f64 {
        f64::from(self.requests.cpu_time) / SECONDS_PER_HOUR
    }

    pub fn unused_cpu_hours(&self) -> f64 {
        f64::from(self.requests.unused_cpu_time) / SECONDS_PER_HOUR
    }
}
