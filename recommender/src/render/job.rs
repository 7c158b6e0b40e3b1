//! This module renders what one job requested and used, for `recommend job`.

use std::cmp::Reverse;

use serde_json::{Value, json};
use snugfit_engine::{
    advice::request_of_run,
    evaluate::UnitPrices,
    resource::{Quantity, Resource, Resources},
    wording::counted,
};
use snugfit_proto::{Bytes, Outcome, PeakBasis, Profile, Scheduler, Source, WorkloadSummary};

use super::{
    advice_json, advice_text,
    layout::{columns, indented_paragraph, join_sections, paragraph, table},
    page::numbers::usd,
    sparkline::{gpu_row, timeline_rows},
    values::{cores, json_document, or_dash, percent, start_minute, variant_name},
};
use crate::report::{JobReport, Report};

/// The text lists this many tasks of an array, and the JSON lists all of them.
const TASKS_SHOWN: usize = 20;
/// A shell reports this number plus the signal's for a process that a signal has ended.
const SIGNAL_EXIT_BASE: i32 = 128;

pub(crate) fn text(jobs: &[JobReport], prices: Option<UnitPrices>) -> String {
    join_sections(jobs.iter().map(|job| job_text(job, prices)))
}

fn job_text(job: &JobReport, prices: Option<UnitPrices>) -> String {
    // The task that came nearest to failing says the most about the request.
    let worst = job
        .tasks
        .iter()
        .max_by_key(|run| (has_failed(run), run.memory.peak));
    let Some(worst) = worst else {
        return String::new();
    };
    let mut sections = vec![heading(job, worst)];
    let subject = if let [_] = job.tasks[..] {
        "It".into()
    } else {
        sections.push(tasks_table(&job.tasks));
        let which = if has_failed(worst) {
            "that did not succeed and used"
        } else {
            "that used"
        };
        match worst.task_id {
            Some(_) => format!(
                "Task {} is the one {which} the most memory. It",
                task_name(worst)
            ),
            None => format!("The job ran more than once. The attempt {which} the most memory"),
        }
    };
    let start = start_minute(worst.started_at).map(|start| format!("started at {start} UTC, and "));
    sections.push(paragraph(&format!(
        "{subject} {}{}.",
        start.unwrap_or_default(),
        ending(worst)
    )));
    sections.push(usage_table(worst));
    sections.push(timeline(worst));
    sections.extend(prices.map(|prices| cost(job, prices)));
    sections.extend(job.next.as_ref().map(next_time));
    join_sections(sections)
}

fn has_failed(run: &Profile) -> bool {
    !matches!(run.outcome, Outcome::Succeeded | Outcome::Running)
}

fn heading(job: &JobReport, run: &Profile) -> String {
    let mut text = match &run.job_id {
        Some(id) => format!("Job {id}"),
        None => "A run".into(),
    };
    if let ([_], Some(task)) = (&job.tasks[..], &run.task_id) {
        text += &format!(", task {task}");
    }
    text += &format!(", workload \"{}\"", job.workload.name);
    if !run.platform.is_empty() {
        text += &format!(", on {}", run.platform);
    }
    let facts = [
        ("user", &run.user),
        ("account", &run.account),
        (
            if Scheduler::of(run) == Some(Scheduler::GridEngine) {
                "queue"
            } else {
                "partition"
            },
            &run.partition,
        ),
        ("machine", &run.machine.machine_type),
    ];
    for (label, value) in facts {
        if let Some(value) = value {
            text += &format!(", {label} {value}");
        }
    }
    paragraph(&text)
}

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

fn percent_cell(run: &Profile, resource: Resource) -> String {
    or_dash(percent_used(run, resource).map(|percent| format!("{percent:.1}%")))
}

fn is_lower_bound(run: &Profile) -> bool {
    run.memory.peak_is_lower_bound || run.memory.peak_basis == PeakBasis::LargestProcess
}

fn usage_table(run: &Profile) -> String {
    let requested = request_of_run(run);
    let memory = match run.memory.peak {
        Some(peak) if is_lower_bound(run) => format!("at least {peak}"),
        peak => or_dash(peak),
    };
    let lines = [
        (Resource::Memory, "Memory, peak", memory),
        (Resource::Cpu, "CPUs, mean", cores(run.cpu.mean)),
        (Resource::Time, "Time", run.duration.to_string()),
    ];
    let mut rows = vec![["", "requested", "used", "share"].map(String::from).into()];
    for (resource, title, used) in lines {
        let request = or_dash(requested.get(resource).map(|amount| amount.table_cell()));
        rows.push(vec![
            title.into(),
            request,
            used,
            percent_cell(run, resource),
        ]);
    }
    rows.extend(disk_and_gpu_rows(run));
    columns("  ", rows)
}

fn disk_and_gpu_rows(run: &Profile) -> Vec<Vec<String>> {
    let (disk, gpu) = (run.disk, &run.gpu);
    let mut rows = Vec::new();
    let mut add = |title: &str, requested: String, used: Option<String>| {
        rows.extend(used.map(|used| vec![title.into(), requested, used]));
    };
    let bounds = match (disk.at_least, disk.at_most) {
        (None, None) => String::new(),
        (least, most) => format!(
            " (from {} to {})",
            or_dash(least.or(disk.peak)),
            or_dash(most.or(disk.peak))
        ),
    };
    add(
        "Disk, peak",
        "-".into(),
        disk.peak.map(|peak| format!("{peak}{bounds}")),
    );
    add(
        "Disk, read",
        "-".into(),
        disk.read.map(|size| size.to_string()),
    );
    add(
        "Disk, written",
        "-".into(),
        disk.written.map(|size| size.to_string()),
    );
    if run.allowance.requested_gpus.is_some() || gpu.used > Some(0) {
        add(
            "GPUs",
            or_dash(run.allowance.requested_gpus),
            Some(or_dash(gpu.used)),
        );
        add(
            "GPU memory, peak",
            or_dash(gpu.memory_total),
            gpu.peak_memory.map(|size| size.to_string()),
        );
        let title = if gpu.watched.is_some() {
            "GPU busy, mean"
        } else {
            "GPU busy, peak"
        };
        add(
            title,
            "-".into(),
            gpu.mean_busy_percent()
                .map(|percent| format!("{percent:.0}%")),
        );
    }
    rows
}

fn task_name(run: &Profile) -> String {
    match (&run.task_id, run.attempt) {
        (task, Some(attempt)) if run.is_retry() => {
            format!("{}, attempt {attempt}", or_dash(task.as_ref()))
        }
        (task, _) => or_dash(task.as_ref()),
    }
}

/// Lists the tasks, or those that failed or used the most memory if there are too many.
fn tasks_table(tasks: &[Profile]) -> String {
    let mut shown = Vec::from_iter(tasks);
    if shown.len() > TASKS_SHOWN {
        shown.sort_by_key(|run| Reverse((has_failed(run), run.memory.peak)));
        shown.truncate(TASKS_SHOWN);
    }
    let row = |run: &Profile| {
        let mut cells = vec![
            task_name(run),
            variant_name(run.outcome),
            run.duration.to_string(),
            or_dash(run.memory.peak),
        ];
        cells.extend(
            [Resource::Memory, Resource::Cpu, Resource::Time].map(|it| percent_cell(run, it)),
        );
        cells
    };
    let titles = ["TASK", "OUTCOME", "TOOK", "PEAK", "MEMORY", "CPUS", "TIME"];
    let mut text = table(&titles, shown.into_iter().map(row));
    if tasks.len() > TASKS_SHOWN {
        let failed = tasks.iter().filter(|run| has_failed(run)).count();
        text += &paragraph(&format!(
            "The job has {}, of which {failed} did not succeed; `--format json` lists them all.",
            counted(tasks.len() as u64, "run")
        ));
    }
    text
}

fn timeline(run: &Profile) -> String {
    match &run.timeline {
        Some(timeline) => {
            format!(
                "Use over its {}:\n{}",
                run.duration,
                columns(
                    "",
                    timeline_rows(timeline)
                        .into_iter()
                        .chain(gpu_row(&run.gpu))
                        .collect()
                )
            )
        }
        None if run.source == Source::Import && Scheduler::of(run).is_some() => paragraph(
            "Accounting has no timeline. After `recommend instrument SCRIPT --wrap --write`, the \
             next job records one.",
        ),
        None => String::new(),
    }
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

fn cost(job: &JobReport, prices: UnitPrices) -> String {
    let totals = totals(job);
    paragraph(&format!(
        "At the site's prices the job cost {}, of which {} was for memory and CPUs that it did not use.",
        usd(requested_cost(&totals, prices)),
        usd(prices.waste(&totals))
    ))
}

fn next_time(report: &Report) -> String {
    // The job has been shown as asked, so the lack of advice is no error of the command.
    if report.recommended.is_none() {
        let reasons = report
            .findings
            .iter()
            .map(|finding| format!("- {}.", finding.message));
        let reasons: String = reasons
            .map(|text| indented_paragraph("", "  ", &text))
            .collect();
        return format!("There is no advice for next time, because:\n{reasons}");
    }
    let mut answer = advice_text::request_sentence(report, "Next time, ask for");
    if report.changed_plan().is_some_and(|plan| plan.is_on_cluster) {
        answer += " These are totals for the job, and any `srun` step that asks for more memory has \
                   to be lowered too. After `recommend import --from sacct` or `qacct`, `recommend \
                   SCRIPT` checks the steps, works out the directives and can lower the CPUs.";
    }
    join_sections([
        paragraph(&answer),
        advice_text::reasons(report),
        advice_text::findings(report),
    ])
}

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
