//! This module renders the request for a workload that has no job file.

use serde_json::{Value, json};
use snugfit_engine::resource::{Quantity, Resources};

use super::{
    advice_json,
    advice_text::{self, Detail},
    layout::{join_sections, paragraph},
    machines,
    values::json_document,
};
use crate::report::{MachineRanking, Report};

const SECONDS_PER_MINUTE: f64 = 60.0;

fn sentence(report: &Report) -> String {
    advice_text::request_sentence(report, "For each task of the next job, ask for")
}

/// Returns the advice in one paragraph, for the end of `show`.
pub(super) fn summary(report: &Report) -> String {
    paragraph(&format!(
        "{} `recommend size` gives the reasons.",
        sentence(report)
    ))
}

pub(crate) fn text(report: &Report, ranking: Option<&MachineRanking>, detail: Detail) -> String {
    let workload = report.workload.clone().unwrap_or_default();
    join_sections([
        paragraph(&format!("Workload {workload}. {}", sentence(report))),
        advice_text::warnings(report),
        advice_text::reasons(report),
        ranking.map(machines::text).unwrap_or_default(),
        advice_text::notes(report, detail),
    ])
}

/// Renders the form of `advise`, in which the cheapest machine is the recommended one.
pub(crate) fn json(report: &Report, ranking: Option<&MachineRanking>) -> String {
    let mut result = json!(advice_json::entry(report));
    let ranked = ranking.iter().flat_map(|ranking| &ranking.machines);
    let mut machines = ranked.map(|it| {
        json!({
            "machine": it.machine.name,
            "tasks_per_machine": it.tasks_per_machine,
            "usd_per_task_hour": it.cost_per_task,
        })
    });
    if let Some(Value::Object(cheapest)) = machines.next() {
        for (key, value) in cheapest {
            result["recommended"][key] = value;
        }
    }
    result["alternatives"] = machines.collect();
    json_document(&json!({"schema": 1, "results": [result]}))
}

/// Renders the `containerOverrides` of AWS Batch's `SubmitJob`, which takes its numbers as strings.
pub(crate) fn container_overrides(request: &Resources<Quantity>) -> String {
    let amounts = [
        (
            "VCPU",
            request.cpu().map(|cpus| f64::from(cpus).to_string()),
        ),
        (
            "MEMORY",
            request.memory().map(|size| size.whole_mib().to_string()),
        ),
    ];
    let known = amounts
        .into_iter()
        .filter_map(|(kind, value)| Some(json!({"type": kind, "value": value?})));
    format!(
        "{}\n",
        json!({"resourceRequirements": Vec::from_iter(known)})
    )
}

/// Renders the `computeResource` of a task in GCP Batch.
pub(crate) fn compute_resource(request: &Resources<Quantity>) -> String {
    let mut resource = json!({"memoryMib": request.memory().map(|size| size.whole_mib())});
    if let Some(cpus) = request.cpu() {
        resource["cpuMilli"] = json!(cpus.0);
    }
    format!("{resource}\n")
}

pub(crate) fn sbatch_flags(request: &Resources<Quantity>) -> String {
    let minutes = request
        .time()
        .map(|limit| (f64::from(limit) / SECONDS_PER_MINUTE).ceil());
    let flags = [
        request
            .memory()
            .map(|size| format!("--mem={}M", size.whole_mib())),
        request
            .cpu()
            .map(|cpus| format!("--cpus-per-task={}", f64::from(cpus))),
        minutes.map(|minutes| format!("--time={minutes}")),
    ];
    Vec::from_iter(flags.into_iter().flatten()).join(" ") + "\n"
}
