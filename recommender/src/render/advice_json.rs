//! Advice for a program.

use serde::Serialize;
use snugfit_proto::{Bytes, Name};

use crate::{
    document::Edit,
    finding::Finding,
    report::{Plan, Report, Status},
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
}

#[derive(Serialize)]
struct FileEdit<'a> {
    file: &'a str,
    #[serde(flatten)]
    edit: &'a Edit,
}

pub(crate) fn render(reports: &[Report]) -> String {
    super::json_document(&Output { schema: 1, results: reports.iter().map(entry).collect() })
}

fn entry(report: &Report) -> Entry<'_> {
    let Report { file, sizing, workload, .. } = report;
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
            peak_memory_mib: sizing.memory.map(|memory| memory.peak).map(Bytes::whole_mib),
        },
        current: report.current.as_ref(),
        recommended: report.recommended.as_ref(),
        edits: report.edits.iter().map(|edit| FileEdit { file, edit }).collect(),
        written: report.written_to.is_some(),
        findings: &report.findings,
    }
}
