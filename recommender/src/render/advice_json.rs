//! This module renders reports as JSON. Other programs rely on this form, which `schemas/`
//! describes.

use serde::Serialize;
use snugfit_engine::{
    advice::Plan,
    catalog::UsdPerHour,
    finding::Finding,
    resource::{Quantity, Resource, Resources},
    sizing::{Confidence, Sizing},
};
use snugfit_proto::Name;

use super::values::json_document;
use crate::report::{Edit, Report, Status};

#[derive(Serialize)]
struct Output<'a> {
    schema: u32,
    results: Vec<Entry<'a>>,
}

#[derive(Serialize)]
pub(super) struct Entry<'a> {
    file: Option<&'a str>,
    platform: Option<&'a str>,
    unit: Option<&'a str>,
    scope: Option<&'a Name>,
    workload: Option<&'a Name>,
    status: Status,
    evidence: Evidence,
    current: Option<PlanEntry<'a>>,
    recommended: Option<PlanEntry<'a>>,
    /// The memory of each attempt. Only the `thrifty` policy plans several.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts_mib: Option<Vec<Quantity>>,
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
    peak_disk_mib: Option<u64>,
    peak_gpu_memory_mib: Option<u64>,
    timed_out: usize,
    confidence: Option<Confidence>,
    risk: Option<f64>,
    job_risk: Option<f64>,
    /// The time limit that the runs call for, whether or not it is written.
    time_limit_s: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_formula: Option<Formula>,
    predicted_slowdown: Option<f64>,
}

#[derive(Serialize)]
struct Formula {
    fixed_mib: u64,
    mib_per_input_gib: u64,
    largest_input_bytes: u64,
}

#[derive(Serialize)]
struct PlanEntry<'a> {
    #[serde(flatten)]
    resources: Resources<Quantity>,
    gpus: Option<u32>,
    gpu_model: Option<&'a str>,
    machine: Option<&'a str>,
    tasks_per_machine: Option<u32>,
    usd_per_task_hour: Option<UsdPerHour>,
    reservation: Option<&'a str>,
    extra_usd_per_task_hour: Option<UsdPerHour>,
    disk_usd_per_task_hour: Option<UsdPerHour>,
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
    json_document(&Output {
        schema: 1,
        results: reports.iter().map(entry).collect(),
    })
}

pub(super) fn entry(report: &Report) -> Entry<'_> {
    let workload = report.workload.as_ref();
    Entry {
        file: Some(report.file.as_str()).filter(|file| !file.is_empty()),
        platform: report.platform,
        unit: report.unit.as_deref(),
        scope: workload.map(|workload| &workload.scope),
        workload: workload.map(|workload| &workload.name),
        status: report.status,
        evidence: evidence(report),
        current: report.current.as_ref().map(plan_entry),
        recommended: report.recommended.as_ref().map(plan_entry),
        attempts_mib: attempts(&report.sizing),
        alternatives: report.alternatives.iter().map(alternative).collect(),
        edits: report
            .edits
            .iter()
            .map(|(file, edit)| FileEdit { file, edit })
            .collect(),
        written: !report.written_to.is_empty() && report.failure.is_none(),
        findings: &report.findings,
    }
}

fn evidence(report: &Report) -> Evidence {
    let sizing = &report.sizing;
    let risk = sizing.risk(report.size_at_risk());
    let rounded = |probability: f64| (probability * 1e6).round() / 1e6;
    let formula = sizing.memory().and_then(|memory| memory.formula);
    Evidence {
        runs: sizing.summary.runs,
        succeeded: sizing.summary.succeeded,
        out_of_memory: sizing.summary.out_of_memory,
        peak_memory_mib: sizing.memory().map(|memory| memory.peak.whole_mib()),
        peak_disk_mib: sizing.disk().map(|disk| disk.peak.whole_mib()),
        peak_gpu_memory_mib: sizing.gpu().map(|gpu| gpu.peak.whole_mib()),
        timed_out: sizing.summary.timed_out,
        confidence: sizing.confidence(report.size_at_risk()),
        risk: risk.map(|risk| rounded(risk.of_task)),
        job_risk: risk.map(|risk| rounded(risk.of_job)),
        time_limit_s: sizing
            .estimate(Resource::Time)
            .map(|estimate| estimate.recommended),
        memory_formula: formula.map(|formula| Formula {
            fixed_mib: formula.fixed.whole_mib(),
            mib_per_input_gib: formula.mib_per_input_gib(),
            largest_input_bytes: formula.largest_input.0,
        }),
        predicted_slowdown: predicted_slowdown(report),
    }
}

/// Returns the fraction by which a task is predicted to take longer on the recommended CPUs,
/// rounded to four decimals.
fn predicted_slowdown(report: &Report) -> Option<f64> {
    let cpus = report.recommended.as_ref()?.resources.cpu()?;
    let slowdown = report.sizing.slowdown_on(cpus)?;
    Some((slowdown * 1e4).round() / 1e4)
}

fn attempts(sizing: &Sizing) -> Option<Vec<Quantity>> {
    let memory = sizing.resources.get(Resource::Memory)?;
    if memory.retries.is_empty() {
        return None;
    }
    Some([&[memory.estimate.recommended], &memory.retries[..]].concat())
}

fn plan_entry(plan: &Plan) -> PlanEntry<'_> {
    PlanEntry {
        resources: plan.resources,
        gpus: plan.gpus,
        gpu_model: plan.gpu_model.as_deref(),
        machine: plan.machine.as_deref(),
        tasks_per_machine: plan.tasks_per_machine,
        usd_per_task_hour: plan.cost().map(UsdPerHour::to_micro_dollars),
        reservation: plan.reservation(),
        disk_usd_per_task_hour: plan.disk_cost().map(UsdPerHour::to_micro_dollars),
        extra_usd_per_task_hour: plan.extra_cost().map(UsdPerHour::to_micro_dollars),
    }
}

fn alternative(plan: &Plan) -> Alternative<'_> {
    Alternative {
        machine: plan.machine.as_deref(),
        tasks_per_machine: plan.tasks_per_machine,
        usd_per_task_hour: plan.cost().map(UsdPerHour::to_micro_dollars),
    }
}
