//! This module renders one job's use as text.

use std::cmp::Reverse;

use snugfit_engine::{
    advice::request_of_run, evaluate::UnitPrices, resource::Resource, wording::counted,
};
use snugfit_proto::{Outcome, Profile, Scheduler, Source};

use super::{ending, is_lower_bound, percent_used, requested_cost, totals};
use crate::{
    render::{
        advice_text::{self, Detail},
        layout::{columns, indented_paragraph, join_sections, paragraph, table},
        page::numbers::usd,
        sparkline::{gpu_row, timeline_rows},
        values::{cores, or_dash, start_minute, variant_name},
    },
    report::{JobReport, Report},
};

/// The text lists this many tasks of an array, and the JSON lists all of them.
const TASKS_SHOWN: usize = 20;

pub(crate) fn text(jobs: &[JobReport], prices: Option<UnitPrices>, detail: Detail) -> String {
    join_sections(jobs.iter().map(|job| job_text(job, prices, detail)))
}

fn job_text(job: &JobReport, prices: Option<UnitPrices>, detail: Detail) -> String {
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
    sections.extend(job.next.as_ref().map(|next| next_time(next, detail)));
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

fn percent_cell(run: &Profile, resource: Resource) -> String {
    or_dash(percent_used(run, resource).map(|percent| format!("{percent:.1}%")))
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

fn cost(job: &JobReport, prices: UnitPrices) -> String {
    let totals = totals(job);
    paragraph(&format!(
        "At the site's prices the job cost {}, of which {} was for memory and CPUs that it did not use.",
        usd(requested_cost(&totals, prices)),
        usd(prices.waste(&totals))
    ))
}

fn next_time(report: &Report, detail: Detail) -> String {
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
        answer += " The amounts are totals for the job, and any `srun` step that asks for more memory has \
                   to be lowered too. Once you have imported the accounting, `recommend SCRIPT` \
                   checks the steps, works out the directives and can lower the CPUs.";
    }
    join_sections([
        paragraph(&answer),
        advice_text::warnings(report),
        advice_text::reasons(report),
        advice_text::notes(report, detail),
    ])
}
