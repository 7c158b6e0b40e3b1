//! One unit's way from history, through advice, to an edited document.

use std::path::Path;

use snugfit_proto::{StoreError, Workload};

use super::args::{AdviseArgs, Policy};
use crate::{
    advice::{self, Decision, Stated},
    document::Document,
    finding::Finding,
    history::{self, History, RUNS_CONSIDERED},
    placement::Demand,
    platform::{Change, Request, Unit},
    report::{Plan, Report, Status},
    sizing::Sizing,
};

pub(super) struct Subject<'a> {
    pub(super) path: &'a Path,
    pub(super) platform: &'static str,
    pub(super) unit: &'a dyn Unit,
    pub(super) workload: Workload,
}

/// Makes the unit's edits in `document`, all of them or none.
pub(super) fn advise(
    subject: Subject<'_>,
    document: &mut Document,
    args: &AdviseArgs,
    history: &History,
) -> Result<Report, StoreError> {
    let Subject { path, platform, unit, workload } = subject;
    let request = unit.request();
    let stated = Stated { memory: args.memory, cpu: args.cpus };
    let asks_for_history = args.workload.is_some() || !args.command.is_empty();
    let needs_history = asks_for_history || stated.memory.is_none() || stated.cpu.is_none();
    let (runs, known) = if needs_history {
        history.read(|store| {
            let runs = history::runs(store, &workload, RUNS_CONSIDERED)?;
            let known = if runs.is_empty() { history::workloads(store)? } else { Vec::new() };
            Ok((runs, known))
        })?
    } else {
        Default::default()
    };

    let mut report = Report {
        platform: Some(platform),
        unit: Some(request.unit.clone()),
        workload: Some(workload.clone()),
        stated,
        sizing: match args.policy {
            Policy::Safe => Sizing::safe(&runs),
        },
        current: Some(Plan::current(request)),
        findings: request.findings.clone(),
        ..Report::new(path.display().to_string(), Status::NoAdvice)
    };
    if runs.is_empty() && stated.memory.is_none() && stated.cpu.is_none() {
        let message = format!(
            "{}; add `-- COMMAND` to measure one, name others with --workload and --scope, or give --memory",
            history::not_found(&workload, &known)
        );
        report.findings.push(Finding::error("no-history", message));
        return Ok(report);
    }

    let advice = advice::advise(request, stated, &report.sizing);
    report.findings.extend(advice.findings);
    match advice.decision {
        Decision::NoAdvice => {}
        Decision::Keep => {
            (report.status, report.recommended) = (Status::Keep, report.current.clone());
            if let Some((memory, cpu)) = request.memory.get().zip(request.cpu.get()) {
                let unchanged = Change { request: Demand { memory, cpu }, layout: None };
                report.findings.extend(unit.review(&unchanged));
            }
        }
        Decision::Change(change) => {
            (report.status, report.recommended) =
                (Status::Change, Some(Plan::after(request, &change)));
            report.findings.extend(unit.review(&change));
            edit(document, unit, &change, &mut report);
        }
    }
    Ok(report)
}

fn edit(document: &mut Document, unit: &dyn Unit, change: &Change, report: &mut Report) {
    let edits = unit.edits(change);
    let listed: Vec<String> =
        edits.iter().map(|edit| format!("{} to {}", edit.path, edit.to)).collect();
    let by_hand = format!("set {}", listed.join(", "));
    // The values fit only together, so a smaller machine must not be written without its request.
    if let Some(line) = placeholder_in_the_way(unit.request(), change) {
        let message = format!("this is a placeholder, so nothing is edited; {by_hand}");
        return report.findings.push(Finding::warning("placeholder", message).at(line));
    }
    match document.edited(&edits) {
        Ok(edited) => {
            let stale = edits.iter().filter_map(|edit| document.commented_line(&edit.path));
            let message = "the comment on this line may no longer be true";
            report
                .findings
                .extend(stale.map(|line| Finding::note("stale-comment", message).at(line)));
            report.rewrite = Some((document.text().into(), edited.text().into()));
            report.edits = edits;
            *document = edited;
        }
        Err(mut problem) => {
            problem.message = format!("{problem}. By hand, {by_hand}");
            report.fail(Finding::from_problem("uneditable", problem));
        }
    }
}

fn placeholder_in_the_way(request: &Request, change: &Change) -> Option<usize> {
    let Request { memory, cpu, tasks_per_machine: tasks, .. } = request;
    let settings = [
        (memory.is_placeholder(), memory.line),
        (cpu.is_placeholder(), cpu.line),
        (tasks.is_placeholder() && change.layout.is_some(), tasks.line),
    ];
    settings.into_iter().find(|(is_in_the_way, _)| *is_in_the_way).map(|(_, line)| line)
}
