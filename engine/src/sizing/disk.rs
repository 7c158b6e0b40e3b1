//! The model of a workload's scratch space.

use std::collections::BTreeMap;

use snugfit_proto::{Bytes, Name, Outcome, Profile, Scheduler};

use super::{
    Estimate, Explanation, Goal, LowerBoundReason, Model, ResourceSizing,
    margin::{Coverage, InputGrowth, JobCount, describe_growth},
};
use crate::resource::{Resources, whole_mib};

/// The margin has a part that always stays, and a part that falls with the number of jobs. Disk is
/// cheap beside a failed task, so both are wide.
const MARGIN: (f64, f64) = (0.25, 1.0);
const FIXED_HEADROOM: Bytes = Bytes::mib(256);
/// A disk that holds less than this multiple of the peak is too tight.
const LEAST_MARGIN: f64 = 1.1;
/// A full disk does not show how much was missing. A disk below the first multiple of it is raised to
/// the second.
pub(crate) const GROWTH_AFTER_FILLING: (f64, f64) = (1.5, 2.0);
/// A task with a lower peak uses too little disk to be worth a word.
const NOTABLE_PEAK: Bytes = Bytes::mib(64);

/// The figures behind the estimate of one task's scratch space.
#[derive(Clone, Debug, Default)]
pub struct DiskExplanation {
    pub peak: Bytes,
    /// The most that any run can have held, which is above the peak if some peak may be too low.
    pub(crate) upper_bound: Bytes,
    /// Whether the highest peak may include the files of other work.
    pub(crate) may_be_high: bool,
    pub(crate) per_second: Bytes,
    /// The size of the disk that a run has filled, unless a later success has held more.
    pub filled: Option<Bytes>,
    pub(crate) largest_input: Option<Bytes>,
    /// The most that a run read which did not record the size of its input.
    pub(crate) most_read: Bytes,
    /// The most space that was in use before a run started, for each platform.
    pub(crate) used_before: BTreeMap<Name, Bytes>,
    margin: f64,
    /// The factor by which the next input is larger than any so far.
    growth: f64,
}

#[derive(Default)]
pub(super) struct DiskModel {
    facts: DiskExplanation,
    is_measured: bool,
    highest_success: Bytes,
    peak_when_filled: Bytes,
    jobs: JobCount,
    input: InputGrowth,
    coverage: Coverage,
}

impl Model for DiskModel {
    fn observe(&mut self, run: &Profile) {
        let (disk, facts) = (run.disk, &mut self.facts);
        self.coverage.add(run, disk.peak.is_some());
        let Some(peak) = disk.peak else { return };
        self.is_measured = true;
        if peak >= facts.peak {
            (facts.peak, facts.may_be_high) = (peak, disk.at_least.is_some());
        }
        facts.upper_bound = facts.upper_bound.max(disk.upper_bound().unwrap_or(peak));
        facts.per_second = facts.per_second.max(disk.per_second.unwrap_or_default());
        facts.largest_input = facts.largest_input.max(run.input);
        if run.input.is_none() {
            facts.most_read = facts.most_read.max(disk.read.unwrap_or_default());
        }
        // A cluster's jobs mostly write to a file server, and in a cloud those files would be on the disk.
        if Scheduler::of(run).is_some() {
            facts.upper_bound = facts.upper_bound.max(disk.written.unwrap_or_default());
        }
        if let Some(used) = disk.used_before {
            let highest = facts.used_before.entry(run.platform.clone()).or_default();
            *highest = used.max(*highest);
        }
        if disk.filled.is_some() {
            facts.filled = facts.filled.max(disk.filled);
            self.peak_when_filled = self.peak_when_filled.max(peak);
        } else if run.outcome == Outcome::Succeeded {
            facts.filled.take_if(|_| peak > self.peak_when_filled);
            self.highest_success = self.highest_success.max(peak);
            self.jobs.add(run);
            self.input.add(run.input);
        }
    }

    fn estimate(&self, goal: &Goal, _: &Resources<ResourceSizing>) -> Option<ResourceSizing> {
        if !self.is_measured {
            return None;
        }
        let mut facts = self.facts.clone();
        facts.margin = self.jobs.margin(MARGIN);
        facts.largest_input = goal.input.or(facts.largest_input);
        let (growth, is_out_of_range) = self.input.factor(goal);
        facts.growth = growth;
        let (mut least, mut enough) = (LEAST_MARGIN, 1.0 + facts.margin);
        let lower_bound_only = if facts.filled.is_some() {
            (least, enough) = GROWTH_AFTER_FILLING;
            facts.margin = enough - 1.0;
            Some(LowerBoundReason::ReachedLimit)
        } else if self.jobs.is_empty() || self.coverage.lacks_larger_run() {
            Some(LowerBoundReason::NoCompleteRun)
        } else if facts.peak > self.highest_success.scaled(LEAST_MARGIN) + NOTABLE_PEAK {
            Some(LowerBoundReason::IncompleteRunUsedMore)
        } else {
            is_out_of_range.then_some(LowerBoundReason::InputOutOfRange)
        };
        Some(ResourceSizing {
            estimate: Estimate {
                minimum: whole_mib(facts.peak.scaled(growth * least)).into(),
                recommended: whole_mib(facts.upper_bound.scaled(growth * enough) + FIXED_HEADROOM)
                    .into(),
                lower_bound_only,
                keeps_higher_request: false,
            },
            retries: Vec::new(),
            explanation: Explanation::Disk(facts),
        })
    }
}

impl DiskExplanation {
    pub fn is_notable(&self) -> bool {
        self.peak >= NOTABLE_PEAK || self.filled.is_some()
    }

    pub(super) fn describe(&self, estimate: Estimate) -> String {
        let mut peak = format!("peak {} of scratch space", self.peak);
        if self.upper_bound > self.peak {
            peak += &format!(", or at most {},", self.upper_bound);
        }
        peak += &describe_growth(self.growth);
        format!(
            "{peak} + {:.0}% + {FIXED_HEADROOM} = {} for each task",
            self.margin * 100.0,
            estimate.recommended
        )
    }
}
