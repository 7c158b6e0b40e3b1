//! This module renders what one job requested and used, for `recommend job`. This file holds what
//! the text and the JSON have in common.

mod json;
mod text;

use snugfit_engine::{
    advice::request_of_run,
    evaluate::UnitPrices,
    resource::{Quantity, Resource, Resources},
};
use snugfit_proto::{Outcome, PeakBasis, Profile, WorkloadSummary};

pub(crate) use self::{json::json, text::text};
use super::values::percent;
use crate::report::JobReport;

/// A shell reports this number plus the signal's for a process that a signal has ended.
const SIGNAL_EXIT_BASE: i32 = 128;

/// Says why a run ended, in words that follow its subject.
fn ending(run: &Profile) -> String {
    let state = run.scheduler_state.as_ref().map(|state| state.as_str());
    let mut text = match (run.outcome, state, run.exit_code) {
        (Outcome::Succeeded, ..) if run.disk.filled.is_some() => {
            "succeeded, although it filled its disk".into()
        }
        (Outcome::Failed, ..) if run.disk.filled.is_some() => "filled its disk and failed".into(),
        (Outcome::Succeeded, ..) => "succeeded".into(),
        (Outcome::OutOfMemory, ..) => "was killed for using too much memory".into(),
        (Outcome::TimedOut, ..) => "was ended by its time limit".into(),
        (Outcome::Running, ..) => "is still running".into(),
        (Outcome::Lost, ..) => {
            "stopped reporting, so its machine or its agent has probably died".into()
        }
        (Outcome::Preempted, ..) => {
            "was requeued or lost its machine before it had finished".into()
        }
        (_, Some("CANCELLED"), _) => "was cancelled".into(),
        (Outcome::Failed, _, Some(code)) if code > SIGNAL_EXIT_BASE => format!(
            "failed with exit code {code}, which stands for signal {}",
            code - SIGNAL_EXIT_BASE
        ),
        (Outcome::Failed, _, Some(code @ 1..)) => format!("failed with exit code {code}"),
        (Outcome::Failed, ..) => "failed".into(),
        (Outcome::Unknown, ..) => "ended for a reason that was not recorded".into(),
    };
    // A job that prints its own summary is still running in the eyes of its scheduler.
    if let Some(state) = state.filter(|&state| state != "RUNNING") {
        text += &format!(" (state {state})");
    }
    text
}

/// Returns a run's peak memory, its mean use of CPUs and its duration.
fn used(run: &Profile) -> Resources<Quantity> {
    Resources::default()
        .with(Resource::Memory, run.memory.peak)
        .with(Resource::Cpu, run.cpu.mean)
        .with(Resource::Time, Some(run.duration))
}

fn percent_used(run: &Profile, resource: Resource) -> Option<f64> {
    let (used, requested) = (
        *used(run).get(resource)?,
        *request_of_run(run).get(resource)?,
    );
    percent(used.magnitude(), requested.magnitude())
}

fn is_lower_bound(run: &Profile) -> bool {
    run.memory.peak_is_lower_bound || run.memory.peak_basis == PeakBasis::LargestProcess
}

fn totals(job: &JobReport) -> WorkloadSummary {
    let mut totals = WorkloadSummary::default();
    for run in &job.tasks {
        totals.add(run);
    }
    totals
}

fn requested_cost(totals: &WorkloadSummary, prices: UnitPrices) -> f64 {
    prices.cost(totals.requested_gib_hours(), totals.requested_cpu_hours())
}
