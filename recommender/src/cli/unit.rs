//! One unit's way from its history, through advice, to a list of edits.

use snugfit_proto::{Workload, WorkloadSummary};

use super::inputs::{Inputs, Subject};
use crate::{
    advice::{self, Decision, Stated},
    finding::{Finding, Severity},
    history,
    placement::Demand,
    platform::{Change, Rewrite},
    report::{Plan, Report, Status},
    sizing::Sizing,
};

pub(super) struct Evidence<'a> {
    pub(super) workload: Workload,
    pub(super) sizing: Sizing,
    /// The workloads that may have been meant, if this one has no runs.
    pub(super) known: &'a [WorkloadSummary],
}

pub(super) fn advise(
    subject: &Subject,
    inputs: &Inputs,
    stated: Stated,
    evidence: Evidence<'_>,
) -> (Report, Rewrite) {
    let (unit, request) = (&subject.unit, subject.unit.request());
    let Evidence {
        workload,
        sizing,
        known,
    } = evidence;
    let mut report = Report {
        workload: Some(workload.clone()),
        stated,
        sizing,
        findings: request.findings.clone(),
        ..subject.report(inputs, Status::NoAdvice)
    };
    if report.sizing.runs == 0 && stated.is_empty() {
        let measure = match request.booking() {
            Some(_) => "measure some with `recommend instrument --wrap`, import the accounting",
            None => "add `-- COMMAND` to measure one",
        };
        let message = format!(
            "{}; {measure}, name others with --workload and --scope, or give --memory",
            history::not_found(&workload, known)
        );
        report.findings.push(Finding::error("no-history", message));
        return (report, Rewrite::default());
    }

    let advice = advice::advise(subject.platform, request, stated, &report.sizing);
    report.findings.extend(advice.findings);
    report.alternatives = advice
        .alternatives
        .iter()
        .map(|layout| Plan::on(request, Some(layout)))
        .collect();
    let change = match advice.decision {
        Decision::NoAdvice => return (report, Rewrite::default()),
        Decision::Keep => None,
        Decision::Change(change) => Some((unit.rewrite(&change), change)),
    };
    // What was stated may come to the very values that the file has.
    match change.filter(|(rewrite, _)| !rewrite.edits.is_empty() || rewrite.obstacle.is_some()) {
        Some((
            Rewrite {
                obstacle: Some(refusal),
                ..
            },
            _,
        )) if refusal.severity == Severity::Error => {
            report.findings.push(refusal);
            report.alternatives.clear();
        }
        Some((rewrite, change)) => {
            (report.status, report.recommended) =
                (Status::Change, Some(Plan::after(request, &change)));
            report.findings.extend(unit.review(&change));
            return (report, rewrite);
        }
        None => {
            (report.status, report.recommended) = (Status::Keep, report.current.clone());
            let errors = unit
                .check()
                .into_iter()
                .filter(|finding| finding.severity == Severity::Error);
            report.findings.extend(errors.map(Finding::left_over));
            let same = request
                .demand()
                .or(request.booking().map(|_| Demand::default()));
            report.findings.extend(
                same.into_iter()
                    .flat_map(|same| unit.review(&Change::none(same))),
            );
        }
    }
    (report, Rewrite::default())
}
