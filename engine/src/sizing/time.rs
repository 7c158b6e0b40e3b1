//! The model of a workload's run time, which gives a time limit.

use std::collections::BTreeSet;

use snugfit_proto::{Bytes, Millis, Outcome, Profile};

use super::{
    Estimate, Explanation, Goal, LowerBoundReason, Model, Observation, ResourceSizing,
    TimeExplanation, margin::InputGrowth,
};
use crate::resource::{Measure, Resources, whole_minutes};

/// This margin stays however many jobs there are.
const BASE_MARGIN: f64 = 0.15;
/// The margin after one job. It falls with the square root of the number of jobs.
const FIRST_JOB_MARGIN: f64 = 3.0;
/// Every limit gets this much more, for the start of a task.
const FIXED_HEADROOM: Millis = Millis(10_000);
/// A task that timed out does not show how much time was missing, and too little wastes all of it
/// again.
pub(super) const GROWTH_AFTER_TIMEOUT: f64 = 3.0;
/// A limit below this multiple of a timeout would probably end the task again.
const LEAST_GROWTH_AFTER_TIMEOUT: f64 = 1.5;
/// A limit below this multiple of the longest run leaves too little for a slower day.
const LEAST_MARGIN: f64 = 1.25;
/// More jobs than this hardly change the margin.
const MAX_JOBS: usize = 10_000;

#[derive(Default)]
pub(crate) struct TimeModel {
    /// The longest run that was not ended by a time limit.
    longest: Millis,
    longest_success: Millis,
    input: InputGrowth,
    job_ids: BTreeSet<u64>,
    jobs: usize,
    /// The longest run that a time limit has ended, unless a later success has taken longer.
    timed_out_at: Option<Millis>,
}

impl TimeModel {
    pub(crate) fn add(&mut self, run: &Observation) {
        if run.outcome == Outcome::TimedOut {
            self.timed_out_at = self.timed_out_at.max(Some(run.duration));
            return;
        }
        self.longest = self.longest.max(run.duration);
        if run.outcome == Outcome::Succeeded {
            self.timed_out_at.take_if(|time| run.duration > *time);
            self.longest_success = self.longest_success.max(run.duration);
            self.input.add(run.input);
            if self.jobs < MAX_JOBS && run.job.is_none_or(|job| self.job_ids.insert(job)) {
                self.jobs += 1;
            }
        }
    }
}

impl Model for TimeModel {
    fn observe(&mut self, run: &Profile) {
        self.add(&Observation::from_run(run, Measure::Need, Bytes(0)));
    }

    fn estimate(&self, goal: &Goal, _: &Resources<ResourceSizing>) -> Option<ResourceSizing> {
        if self.jobs == 0 && self.timed_out_at.is_none() {
            return None;
        }
        let (growth, is_out_of_range) = self.input.factor(goal);
        let expected = Millis::from(f64::from(self.longest) * growth).max(goal.longest_running);
        let lower_bound_only = if self.timed_out_at.is_some() {
            Some(LowerBoundReason::UnresolvedTimeout)
        } else if self.longest > self.longest_success {
            Some(LowerBoundReason::IncompleteRunUsedMore)
        } else if is_out_of_range {
            Some(LowerBoundReason::InputOutOfRange)
        } else {
            None
        };
        let explanation = TimeExplanation {
            longest: self.longest,
            expected,
            margin: BASE_MARGIN + FIRST_JOB_MARGIN / (self.jobs.max(1) as f64).sqrt(),
            timed_out_at: self.timed_out_at,
            lower_bound_only,
            slowdown: 0.0,
        };
        Some(explanation.into_sizing())
    }
}

impl TimeExplanation {
    /// Returns the limit that the runs which were not ended for time call for.
    pub(super) fn with_margin(&self) -> Millis {
        let seconds = f64::from(self.expected) * (1.0 + self.slowdown) * (1.0 + self.margin);
        whole_minutes(seconds + f64::from(FIXED_HEADROOM))
    }

    pub(crate) fn into_sizing(self) -> ResourceSizing {
        let stretch = 1.0 + self.slowdown;
        let timeout = f64::from(self.timed_out_at.unwrap_or_default()) * stretch;
        let recommended = self
            .with_margin()
            .max(whole_minutes(timeout * GROWTH_AFTER_TIMEOUT));
        let least = (f64::from(self.expected) * stretch * LEAST_MARGIN)
            .max(timeout * LEAST_GROWTH_AFTER_TIMEOUT);
        ResourceSizing {
            estimate: Estimate {
                minimum: Millis::from(least).min(recommended).into(),
                recommended: recommended.into(),
                lower_bound_only: self.lower_bound_only,
                keeps_higher_request: false,
            },
            retries: Vec::new(),
            explanation: Explanation::Time(self),
        }
    }
}
