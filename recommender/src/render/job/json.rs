//! This module renders one job's use as JSON.

use serde_json::{Value, json};
use snugfit_engine::{advice::request_of_run, evaluate::UnitPrices, resource::Resource};
use snugfit_proto::{Bytes, Profile};

use super::{ending, is_lower_bound, percent_used, requested_cost, totals, used};
use crate::{
    render::{advice_json, values::json_document},
    report::JobReport,
};

pub(crate) fn json(jobs: &[JobReport], prices: Option<UnitPrices>) -> String {
    let job_json = |job: &JobReport| {
        let first = job.tasks.first();
        json!({
            "job_id": first.map(|run| &run.job_id),
            "platform": first.map(|run| &run.platform),
            "user": first.map(|run| &run.user),
            "account": first.map(|run| &run.account),
            "partition": first.map(|run| &run.partition),
            "scope": job.workload.scope,
            "workload": job.workload.name,
            "cost_usd": prices.map(|prices| requested_cost(&totals(job), prices)),
            "tasks": Vec::from_iter(job.tasks.iter().map(task_json)),
            "next": job.next.as_ref().map(advice_json::entry),
        })
    };
    json_document(&json!({"schema": 1, "results": Vec::from_iter(jobs.iter().map(job_json))}))
}

fn task_json(run: &Profile) -> Value {
    let mut requested = json!(request_of_run(run));
    requested["gpus"] = json!(run.allowance.requested_gpus);
    json!({
        "task_id": run.task_id,
        "attempt": run.attempt,
        "started_at": run.started_at,
        "outcome": run.outcome,
        "state": run.scheduler_state,
        "exit_code": run.exit_code,
        "reason": ending(run),
        "requested": requested,
        "used": {
            "memory_mib": used(run).get(Resource::Memory),
            "cpu_milli": used(run).get(Resource::Cpu),
            "time_s": run.duration,
            "disk_mib": run.disk.peak.map(Bytes::whole_mib),
            "gpus": run.gpu.used,
            "gpu_memory_mib": run.gpu.peak_memory.map(Bytes::whole_mib),
            "gpu_busy_percent": run.gpu.mean_busy_percent(),
        },
        "percent": {
            "memory": percent_used(run, Resource::Memory),
            "cpu": percent_used(run, Resource::Cpu),
            "time": percent_used(run, Resource::Time),
        },
        "peak_is_lower_bound": is_lower_bound(run),
        "filled_disk": run.disk.filled.is_some(),
        "timeline": run.timeline,
    })
}
