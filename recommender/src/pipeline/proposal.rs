//! From one unit's history, through the engine's advice, to the edits that are proposed for it.

use std::collections::BTreeMap;

use snugfit_engine::{
    advice::{self, Overrides, Plan, Verdict},
    catalog::ReportedMemory,
    finding::{Code, Finding},
    request::Change,
    resource::{Allocation, Resource},
    sizing::Estimate,
};
use snugfit_proto::{Bytes, Workload, WorkloadSummary};

use super::{
    inputs::{FoundUnit, Inputs},
    load_history::UnitHistory,
};
use crate::{
    history,
    platform::{FileId, ResolvedUnit, Rewrite},
    report::{Report, Status},
};

/// A unit's report, and the edits that would carry out its advice.
pub(super) struct Proposal {
    /// The file that holds the unit.
    pub(super) file: FileId,
    pub(super) report: Report,
    pub(super) rewrite: Rewrite,
}

impl Proposal {
    /// Returns the memory and CPUs that a task would get if the advice were followed.
    pub(super) fn size(&self) -> Option<Allocation> {
        self.report.recommended.as_ref()?.resources.allocation()
    }

    /// Returns the memory that the runs call for, whatever the user has stated.
    pub(super) fn estimated_memory(&self) -> Option<Bytes> {
        self.report
            .sizing
            .estimate(Resource::Memory)?
            .recommended
            .bytes()
    }

    pub(super) fn has_edits(&self) -> bool {
        !self.rewrite.edits.is_empty()
    }
}

/// Advises on one unit. `known_workloads` are suggested if the unit's own workload has no runs.
pub(super) fn propose(
    found: &FoundUnit,
    unit: &dyn ResolvedUnit,
    inputs: &Inputs,
    overrides: Overrides,
    history: &UnitHistory,
    known_workloads: &[WorkloadSummary],
) -> Proposal {
    let request = unit.request();
    let mut report = Report {
        overrides,
        sizing: history.sizing.clone(),
        findings: request.assumptions.clone(),
        ..found.report(inputs, Status::NoAdvice, Some(request))
    };
    report.findings.extend(history.warnings.clone());
    let rewrite = if report.sizing.summary.runs == 0 && overrides.is_empty() {
        report
            .findings
            .push(no_history(found, &history.workload, known_workloads));
        None
    } else {
        add_advice(unit, &mut report)
    };
    let keeps_machine = report.status != Status::Change;
    for (name, sizing) in &history.functions {
        report
            .findings
            .extend(unit.advise_on_function(name, sizing, keeps_machine));
    }
    report.findings.extend(reported_memory(&report));
    report.workload = Some(history.workload.clone());
    Proposal {
        file: found.file,
        report,
        rewrite: rewrite.unwrap_or_default(),
    }
}

/// Returns a note for each of the report's machine types on which an agent has seen less memory
/// than expected, because any agent can report any figure.
fn reported_memory(report: &Report) -> Vec<Finding> {
    let plans = report
        .current
        .iter()
        .chain(&report.recommended)
        .chain(&report.alternatives);
    let mut reported_by_type = BTreeMap::new();
    for pricing in plans.filter_map(|plan| plan.pricing.as_ref()) {
        let machine = &pricing.placement.machine;
        if let Some(reported) = machine.reported_memory {
            reported_by_type.insert(&machine.shape.name, reported);
        }
    }
    let note = |(name, reported): (&String, ReportedMemory)| {
        let (total, expected) = (reported.total.whole_mib(), reported.expected.whole_mib());
        let verdict = if reported.is_believed() {
            "the advice counts on the lower figure"
        } else {
            "that is too far off to believe, so it is ignored"
        };
        let message = format!(
            "an agent has reported {total} MiB of memory on {name}, where {expected} MiB is \
             expected; {verdict}"
        );
        let fix =
            format!("if the report is wrong, run `snugfit-collector remove --machine {name}`");
        Finding::new(Code::ReportedMemory, message).fix(fix)
    };
    reported_by_type.into_iter().map(note).collect()
}

fn no_history(found: &FoundUnit, workload: &Workload, known: &[WorkloadSummary]) -> Finding {
    let how_to_measure = if found.unit.info().is_on_cluster {
        "measure some with `recommend instrument --wrap`, import the accounting with `recommend \
         import --from sacct` or `qacct`"
    } else {
        "add `-- COMMAND` to measure one"
    };
    let message = format!(
        "{}; {how_to_measure}, name others with --workload and --scope, or give --memory",
        history::describe_missing(workload, known)
    );
    Finding::new(Code::NoHistory, message)
}

/// Puts the engine's advice into the report. Returns the edits if the advice is to change the unit.
fn add_advice(unit: &dyn ResolvedUnit, report: &mut Report) -> Option<Rewrite> {
    if let Some(reason) = unit.unsized_kind() {
        report.findings.push(reason);
        return None;
    }
    let request = unit.request();
    let advice = advice::advise(request, &report.overrides, &report.sizing);
    report.findings.extend(advice.findings);
    report.alternatives = advice
        .alternatives
        .iter()
        .map(|placement| Plan::with_placement(request, Some(placement)))
        .collect();
    let measured = advice.time.sizing.as_ref().map(|sizing| sizing.estimate);
    let enough = measured
        .filter(Estimate::may_lower)
        .and_then(|it| it.recommended.time());
    if let Some(limit) = advice.time.new_limit.or(enough) {
        report.findings.extend(unit.review_time_limit(limit));
    }
    report
        .sizing
        .resources
        .set(Resource::Time, advice.time.sizing);
    let mut change = match advice.verdict {
        Verdict::Change(change) => Some(change),
        Verdict::Keep => None,
        Verdict::NoAdvice => return None,
    };

    let mut rewrite = change
        .as_ref()
        .map(|change| unit.rewrite(change))
        .unwrap_or_default();
    // What the user stated may come to the very values that the file already has.
    if rewrite.edits.is_empty() && rewrite.obstacle.is_none() {
        change = None;
    }
    if let Some(limit) = advice.time.new_limit {
        rewrite = rewrite.and(unit.rewrite_time_limit(limit));
    }
    if let Some(size) = advice.disk.new_size {
        rewrite = rewrite.and(unit.rewrite_disk(size));
    }
    match &rewrite.obstacle {
        Some(refusal) if refusal.is_error() => {
            report.findings.push(refusal.clone());
            report.alternatives.clear();
            return None;
        }
        None if rewrite.edits.is_empty() => {
            mark_as_kept(unit, report);
            return None;
        }
        _ => {}
    }
    match change {
        Some(change) => {
            report.recommended = Some(Plan::after(request, &change));
            report.findings.extend(unit.review(&change));
        }
        None => mark_as_kept(unit, report),
    }
    report.status = Status::Change;
    if let (Some(plan), Some(size)) = (&mut report.recommended, advice.disk.new_size) {
        plan.set_disk(plan.disk.as_ref().map(|disk| disk.with_size(size)));
    }
    if let (Some(plan), Some(limit)) = (&mut report.recommended, advice.time.new_limit) {
        plan.resources.set(Resource::Time, Some(limit.into()));
        report
            .findings
            .retain(|finding| finding.code != Code::TimeLimit);
    }
    Some(rewrite)
}

/// A job that keeps its size may still be unable to run for some other reason, so the report says
/// so.
fn mark_as_kept(unit: &dyn ResolvedUnit, report: &mut Report) {
    report.status = Status::Keep;
    report.recommended = report.current.clone();
    let errors = unit.check().into_iter().filter(Finding::is_error);
    report.findings.extend(errors.map(Finding::into_reminder));
    let request = unit.request();
    if request.allocation().is_some() || request.scheduler_request().is_some() {
        report.findings.extend(unit.review(&Change::none(request)));
    }
}
