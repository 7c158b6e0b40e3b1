//! Advice for a program.

use serde::Serialize;
use snugfit_proto::{Bytes, Name};

use crate::{
    catalog::UsdPerHour,
    document::Edit,
    finding::Finding,
    report::{Plan, Report, Status},
    sizing::{Confidence, MemorySizing},
};

#[derive(Serialize)]
struct Output<'a> {
    schema: u32,
    results: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    file: &'a str,
    platform: Option<&'a str>,
    unit: Option<&'a str>,
    scope: Option<&'a Name>,
    workload: Option<&'a Name>,
    status: Status,
    evidence: Evidence,
    current: Option<&'a Plan>,
    recommended: Option<&'a Plan>,
    /// Under `thrifty`.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts_mib: Option<Vec<u64>>,
    alternatives: Vec<Alternative<'a>>,
    edits: Vec<FileEdit<'a>>,
    written: bool,
    findings: &'a [Finding],
}

#[derive(Serialize)]
struct Evidence {
    runs: usize,
    succeeded: usize,
    out_of_memory: usize,
    peak_memory_mib: Option<u64>,
    confidence: Option<Confidence>,
    predicted_slowdown: Option<f64>,
}

#[derive(Serialize)]
struct Alternative<'a> {
    machine: Option<&'a str>,
    tasks_per_machine: Option<u32>,
    usd_per_task_hour: Option<UsdPerHour>,
}

#[derive(Serialize)]
struct FileEdit<'a> {
    file: &'a str,
    #[serde(flatten)]
    edit: &'a Edit,
}

pub(crate) fn render(reports: &[Report]) -> String {
    super::json_document(&Output {
        schema: 1,
        results: reports.iter().map(entry).collect(),
    })
}

fn entry(report: &Report) -> Entry<'_> {
    let Report {
        file,
        sizing,
        workload,
        ..
    } = report;
    Entry {
        file,
        platform: report.platform,
        unit: report.unit.as_deref(),
        scope: workload.as_ref().map(|workload| &workload.scope),
        workload: workload.as_ref().map(|workload| &workload.name),
        status: report.status,
        evidence: Evidence {
            runs: sizing.runs,
            succeeded: sizing.succeeded,
            out_of_memory: sizing.out_of_memory,
            peak_memory_mib: sizing
                .memory
                .as_ref()
                .map(|memory| memory.peak)
                .map(Bytes::whole_mib),
            confidence: sizing.memory.as_ref().map(MemorySizing::confidence),
            predicted_slowdown: report
                .recommended
                .as_ref()
                .and_then(|plan| sizing.slowdown_on(plan.cpu?))
                .map(|share| (share * 1e4).round() / 1e4),
        },
        current: report.current.as_ref(),
        recommended: report.recommended.as_ref(),
        attempts_mib: sizing
            .memory
            .as_ref()
            .filter(|memory| memory.attempts.len() > 1)
            .map(|memory| {
                memory
                    .attempts
                    .iter()
                    .map(|size| size.whole_mib())
                    .collect()
            }),
        alternatives: report.alternatives.iter().map(alternative).collect(),
        edits: report
            .edits
            .iter()
            .map(|(file, edit)| FileEdit { file, edit })
            .collect(),
        written: !report.written_to.is_empty() && report.fault.is_none(),
        findings: &report.findings,
    }
}

fn alternative(plan: &Plan) -> Alternative<'_> {
    Alternative {
        machine: plan.machine.as_deref(),
        tasks_per_machine: plan.tasks_per_machine,
        usd_per_task_hour: plan.cost.map(UsdPerHour::to_micro_dollars),
    }
}
