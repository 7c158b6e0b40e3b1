//! The comparison of a workload's runs before and after the newest change to its memory, its CPUs
//! or its machine type. `docs/explanation/verifying.md` explains the rules.

mod change_point;
mod failures;
mod findings;
mod period;
mod run;
mod run_time;

use jiff::Timestamp;
use serde::Serialize;
use snugfit_proto::{Bytes, Profile};

use self::{change_point::Sides, run_time::TimeRatio};
use super::Rate;
use crate::{
    resource::{Measure, Resource},
    sizing::{Goal, Harm, Sizing},
};

pub use self::{
    findings::{full_disk_warning, slowdown_warning, time_limit_warning},
    period::{ChangeCost, Period},
    run::Setup,
};

/// A cut is judged by its run times once this many runs have gone well after it.
const LEAST_GOOD_RUNS: usize = 3;
/// A change has not held while its runs seem to take this many times as long as is allowed, even if
/// noise could still explain that.
const SUSPICIOUS_RATIO: f64 = 1.2;

/// What has come of a workload's newest change. The most urgent status comes first in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Regressed,
    TooFewRuns,
    Held,
    NoChange,
}

/// A way in which the runs after a change are worse than those before it.
#[derive(Clone, Copy, Debug)]
pub enum Regression {
    /// Runs went wrong under a lower memory limit, and none has gone well under it since.
    Harmed(Harm),
    /// A significantly larger share of the runs goes wrong.
    MoreFailures,
    /// A task with the same input takes `ratio` times as long.
    Slower { ratio: f64 },
}

/// The runs before and after a workload's newest change, and the verdict on that change.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The start of the first run after the change.
    pub changed_at: Timestamp,
    pub before: Period,
    pub after: Period,
    /// How many times as long a task with the same input takes after the change.
    pub time_ratio: Option<f64>,
    pub status: ChangeStatus,
    /// The reasons for the status `Regressed`, the gravest first.
    pub regressions: Vec<Regression>,
    /// A single failure under a lower memory limit, which may have had any cause.
    unconfirmed_harm: Option<Harm>,
    /// The memory that the runs call for, which is worked out only if they show harm.
    advised_memory: Option<Bytes>,
}

impl Comparison {
    /// Compares `runs`, which are ordered newest first. Returns `None` if nothing has changed.
    /// `max_slowdown` is the share by which a change may lengthen a task.
    pub fn from_runs(runs: &[Profile], max_slowdown: f64) -> Option<Self> {
        let Sides { before, after } =
            change_point::split_at_newest_change(run::in_submission_order(runs))?;
        let time_ratio = TimeRatio::new(&before, &after);
        let mut comparison = Self {
            changed_at: after.first()?.profile.started_at,
            before: Period::new(before.last()?.setup.clone(), &before),
            after: Period::new(after.last()?.setup.clone(), &after),
            time_ratio: time_ratio.map(|ratio| ratio.estimate),
            status: ChangeStatus::TooFewRuns,
            regressions: Vec::new(),
            unconfirmed_harm: None,
            advised_memory: None,
        };
        let good_runs = comparison.after.runs - comparison.after.bad_runs;

        // Giving a task more is not what makes it fail or slow down, and going back would not help.
        if comparison.after.setup.covers(&comparison.before.setup) {
            if good_runs > 0 {
                comparison.status = ChangeStatus::Held;
            }
            return Some(comparison);
        }

        if let Some(harm) = failures::standing_harm(&before, &after) {
            let sizing = Sizing::from_runs(runs, &[Measure::Need], Goal::default());
            let estimate = sizing.estimate(Resource::Memory);
            comparison.advised_memory = estimate.and_then(|estimate| estimate.recommended.bytes());
            let harm = with_advised_way_back(harm, &sizing);
            if harm.is_confirmed() {
                comparison.regressions.push(Regression::Harmed(harm));
            } else {
                comparison.unconfirmed_harm = Some(harm);
            }
        }
        if comparison.regressions.is_empty() && failures::has_rate_risen(&before, &after) {
            comparison.regressions.push(Regression::MoreFailures);
        }
        let allowed_ratio = 1.0 + max_slowdown;
        if good_runs >= LEAST_GOOD_RUNS {
            match time_ratio {
                Some(ratio) if ratio.lower_bound > allowed_ratio => {
                    let ratio = ratio.estimate;
                    comparison.regressions.push(Regression::Slower { ratio });
                }
                Some(ratio) if ratio.estimate > allowed_ratio * SUSPICIOUS_RATIO => {}
                _ => comparison.status = ChangeStatus::Held,
            }
        }
        if !comparison.regressions.is_empty() {
            comparison.status = ChangeStatus::Regressed;
        }
        Some(comparison)
    }

    pub fn has_regressed(&self) -> bool {
        self.status == ChangeStatus::Regressed
    }

    /// Returns what the change has done to the cost, if the runs recorded enough to tell.
    pub fn cost(&self, rate: &Rate) -> Option<ChangeCost> {
        // A ratio from one or two runs is mostly noise, and would multiply the saving.
        let has_enough_runs = self.before.runs.min(self.after.runs) >= LEAST_GOOD_RUNS;
        let time_ratio = self.time_ratio.filter(|_| has_enough_runs).unwrap_or(1.0);
        ChangeCost::new(&self.before, &self.after, time_ratio, rate)
    }

    /// Returns the last size that worked. If the good runs had no limit, twice the harmful one may
    /// still be too little, so the size is at least what the runs call for.
    fn memory_that_undoes(&self, harm: Harm) -> Bytes {
        match (harm.last_good_limit, self.advised_memory) {
            (None, Some(advised)) => advised.max(harm.way_back()),
            _ => harm.way_back(),
        }
    }

    /// Returns the values that undo a regression. A part that can stay as it is, or whose old value
    /// is unknown, is `None`.
    pub fn way_back(&self) -> Setup {
        let old = &self.before.setup;
        let new = &self.after.setup;
        let mut way_back = Setup::default();
        for regression in &self.regressions {
            if let Regression::Harmed(harm) = regression {
                way_back.memory = Some(self.memory_that_undoes(*harm));
                continue;
            }
            if new.has_less_memory_than(old) {
                way_back.memory = way_back.memory.or(old.memory);
            }
            if new.has_fewer_cpus_than(old) {
                way_back.cpus = old.cpus;
            }
            if new.machine != old.machine {
                way_back.machine.clone_from(&old.machine);
            }
        }
        way_back
    }
}

/// Takes the size to go back to from the memory model if that knows of the harm too, so that the
/// comparison and the advice name the same size.
fn with_advised_way_back(harm: Harm, sizing: &Sizing) -> Harm {
    match sizing.memory().and_then(|memory| memory.harm) {
        Some(known) if known.limit >= harm.limit => Harm {
            limit: known.limit,
            last_good_limit: known.last_good_limit,
            ..harm
        },
        _ => harm,
    }
}
