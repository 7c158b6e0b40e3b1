//! This module renders one workload's section of the page: its charts, and the advice on its job
//! files.

use maud::{Markup, html};
use snugfit_engine::{
    advice::Plan,
    advice::about_disk_and_gpus,
    evaluate::Spending,
    finding::{Code, Severity},
    resource::{Resource, Resources},
    sizing::{Sizing, input_predicts_peak},
    wording::counted,
};
use snugfit_proto::{Bytes, Millis, Profile, Timeline};

use super::{
    chart::{Axes, Plot, occupancy_bar},
    numbers::{size, size_or_dash},
};
use crate::{
    render::{advice_text, values::start_day, verify},
    report::{Report, Verification, WorkloadReport},
};

/// Renders the body of a workload's section. `runs` are ordered newest first, and `examples` are
/// the typical run and the worst run, with their timelines.
pub(crate) fn details(
    report: &WorkloadReport<'_>,
    runs: &[Profile],
    examples: &[Option<Profile>; 2],
) -> Markup {
    let [typical, worst] = examples;
    html! {
        @if report.verification.comparison.is_some() {
            p { (verify::describe_change(&report.verification)) }
        }
        @if !report.verification.findings.is_empty() {
            p { (change_findings(&report.verification)) }
        }
        .charts {
            @if runs.is_empty() {
                p.faint { "No runs are recorded under this name." }
            } @else {
                (peaks_chart(&report.spending, runs))
            }
            @if input_predicts_peak(runs) { (peak_against_input_chart(runs)) }
            @if let Some(run) = typical { (timeline_charts("A typical run", run)) }
            @if let Some(run) = worst { (timeline_charts("The worst run", run)) }
        }
        (disk_and_gpu(&report.spending.sizing, report.jobs.is_empty()))
        @for job in &report.jobs { (job_advice(job, &report.spending.sizing)) }
    }
}

/// Renders the use of disk and GPUs. The advice on a job file has the same lines, so they are left out
/// unless the workload has none.
fn disk_and_gpu(sizing: &Sizing, has_no_job: bool) -> Markup {
    let mut resources = vec![Resource::Gpu];
    resources.extend(
        sizing
            .disk()
            .filter(|disk| disk.is_notable())
            .map(|_| Resource::Disk),
    );
    html! {
        @if has_no_job {
            @for resource in resources {
                @if let Some(measured) = sizing.resources.get(resource) {
                    p { (resource.names().label) ": " (measured.describe(&sizing.goal)) "." }
                }
            }
            @for finding in about_disk_and_gpus(&Resources::default(), sizing) {
                p { span.danger { (finding.message) } "." }
            }
        }
    }
}

/// Renders what has gone wrong since the newest change, and the way back.
pub(super) fn change_findings(verification: &Verification) -> Markup {
    html! {
        @for finding in &verification.findings {
            span.danger { (finding.message) } ". "
            @if let Some(fix) = &finding.fix { "Fix: " code { (fix) } ". " }
        }
    }
}

/// Plots each run's peak memory, oldest first, with lines for each run's request and the advice.
fn peaks_chart(spending: &Spending, runs: &[Profile]) -> Markup {
    let mut highest = spending
        .request
        .unwrap_or_default()
        .max(spending.advised.unwrap_or_default());
    let mut killed = Vec::new();
    let mut others = Vec::new();
    let mut requests = Vec::new();
    for (index, run) in runs.iter().rev().enumerate() {
        if let Some(request) = run.allowance.granted_memory().or(spending.request) {
            highest = highest.max(request);
            add_step(&mut requests, index, request.gib());
        }
        let Some(peak) = plotted_peak(run) else {
            continue;
        };
        highest = highest.max(peak);
        let point = (index as f64 + 0.5, peak.gib());
        if run.ran_out_of_memory() {
            killed.push(point);
        } else {
            others.push(point);
        }
    }

    let mut plot = Plot::new(runs.len() as f64, highest.gib());
    plot.add_dots("dots used", &others);
    plot.add_line("asked", &requests);
    if let Some(advised) = spending.advised {
        plot.add_horizontal_line("advised", advised.gib());
    }
    plot.add_dots("kills danger", &killed);

    let day = |run: Option<&Profile>| start_day(run?.started_at);
    let first_day = day(runs.last()).unwrap_or_default();
    let last_day = day(runs.first()).unwrap_or_default();
    plot.figure(
        "Each run's peak",
        &peaks_legend(spending),
        &Axes {
            x_labels: [&first_day, "runs in order", &last_day],
            y_label: gib_label,
        },
    )
}

fn gib_label(gib: f64) -> String {
    size(Bytes::mib(1024).scaled(gib))
}

/// Extends a stepped line across the run at `index`, with no new corner if its height stays.
fn add_step(points: &mut Vec<(f64, f64)>, index: usize, height: f64) {
    let start = index as f64;
    match points.last_mut() {
        Some(last) if last.1 == height => last.0 = start + 1.0,
        _ => points.extend([(start, height), (start + 1.0, height)]),
    }
}

/// Returns a run's peak. A run that was killed for memory and has no peak must have reached its
/// request, so the request is returned for it.
fn plotted_peak(run: &Profile) -> Option<Bytes> {
    match run.memory.peak {
        None if run.ran_out_of_memory() => run.allowance.requested_memory,
        peak => peak,
    }
}

fn peaks_legend(spending: &Spending) -> Markup {
    let peak = spending.sizing.memory().map(|memory| memory.peak);
    let kills = spending.sizing.summary.out_of_memory;
    html! {
        span.used { "● up to " (size_or_dash(peak)) }
        @if let Some(request) = spending.request {
            " " span.asked { "╍ request, now " (size(request)) }
        }
        @if let Some(advice) = spending.advised { " " span.advised { "━ advice " (size(advice)) } }
        @if kills > 0 { " " span.danger { "■ " (kills) " killed" } }
    }
}

fn peak_against_input_chart(runs: &[Profile]) -> Markup {
    let mut largest_input = Bytes(0);
    let mut highest_peak = Bytes(0);
    let mut points = Vec::new();
    for run in runs {
        if let (Some(input), Some(peak)) = (run.input, run.memory.peak) {
            largest_input = largest_input.max(input);
            highest_peak = highest_peak.max(peak);
            points.push((input.gib(), peak.gib()));
        }
    }
    let mut plot = Plot::new(largest_input.gib(), highest_peak.gib());
    plot.add_dots("dots used", &points);
    plot.figure(
        "Peak against input",
        &html! { "up to " (size(highest_peak)) },
        &Axes {
            x_labels: ["0", "size of the input", &size(largest_input)],
            y_label: gib_label,
        },
    )
}

/// Plots a run's memory and CPU use over time, or renders nothing if the run has no timeline.
fn timeline_charts(title: &str, run: &Profile) -> Markup {
    let Some(Timeline {
        step, memory, cpu, ..
    }) = &run.timeline
    else {
        return html! {};
    };
    let steps = memory.len();
    let end = Millis(step.0.saturating_mul(steps as u64)).to_string();
    let memory_plot = step_plot(steps, memory.iter().map(|size| size.gib()));
    let memory_legend = html! { "up to " (size_or_dash(memory.iter().copied().max())) };
    let cpu_plot = step_plot(steps, cpu.iter().copied().map(f64::from));
    let cpu_legend = html! { "up to " (format!("{:.1}", cpu_plot.max_y)) };
    let x_labels = ["0", "time since the start", &end];
    let memory_axes = Axes {
        x_labels,
        y_label: gib_label,
    };
    let cpu_axes = Axes {
        x_labels,
        y_label: |cpus| format!("{cpus:.1} CPUs"),
    };
    html! {
        (memory_plot.figure(&format!("{title}: memory"), &memory_legend, &memory_axes))
        (cpu_plot.figure(&format!("{title}: CPUs"), &cpu_legend, &cpu_axes))
    }
}

/// Plots values that each hold for one step of a timeline.
fn step_plot(steps: usize, values: impl Iterator<Item = f64>) -> Plot {
    let mut highest = 0.0_f64;
    let mut points = Vec::new();
    for (step, value) in values.enumerate() {
        highest = highest.max(value);
        points.push((step as f64, value));
        points.push((step as f64 + 1.0, value));
    }
    let mut plot = Plot::new(steps as f64, highest);
    plot.add_line("used", &points);
    plot
}

/// Renders the verdict on one job, its machine before and after, its findings and its diff.
fn job_advice(job: &Report, sizing: &Sizing) -> Markup {
    let unit = job.unit.as_deref().unwrap_or_default();
    html! {
        p { b { (job.file) } " " (unit) ": " (advice_text::headline(job)) }
        .charts {
            @if let Some(plan) = &job.current { (machine_figure("Before", plan, sizing)) }
            @if let Some(plan) = job.changed_plan() { (machine_figure("After", plan, sizing)) }
        }
        @for finding in &job.findings {
            // The section has already said so if the workload has no runs or has become slower.
            @let is_repeated = matches!(finding.code, Code::NoHistory | Code::SlowerAfterChange);
            @if finding.severity != Severity::Note && !is_repeated {
                p { span.danger { (finding.severity) ": " } (finding.message) }
            }
        }
        @if !job.diff.is_empty() {
            pre {
                @for line in job.diff.lines() {
                    span.advised[line.starts_with('+')].danger[line.starts_with('-')] {
                        (line) "\n"
                    }
                }
            }
        }
    }
}

/// Shows how much of the plan's machine its tasks request and use. It renders nothing if the
/// machine or the request is unknown.
fn machine_figure(title: &str, plan: &Plan, sizing: &Sizing) -> Markup {
    let (Some(pricing), Some(memory), Some(cpu)) =
        (&plan.pricing, plan.resources.memory(), plan.resources.cpu())
    else {
        return html! {};
    };
    let machine = &pricing.placement.machine;
    let tasks = pricing.placement.tasks_per_machine;
    let usable_gib = machine.usable.gib();
    let machine_cpus = f64::from(machine.cpus);
    // If the use of a resource was not measured, no part of its bar is drawn as used.
    let used_gib = sizing.memory().map_or(0.0, |memory| memory.peak.gib());
    let used_cpus = sizing.cpu().map_or(0.0, |cpu| f64::from(cpu.mean));
    html! {
        figure {
            figcaption {
                b { (title) } " " (counted(tasks, "task")) " on " (machine.name)
                @if let Some(cost) = plan.cost() { ", " (cost) " a task-hour" }
            }
            (occupancy_bar(tasks, memory.gib() / usable_gib, used_gib / usable_gib))
            .axis {
                span { "memory: " span.used { "used" } " and asked for" }
                span { (size(machine.usable)) }
            }
            (occupancy_bar(tasks, f64::from(cpu) / machine_cpus, used_cpus / machine_cpus))
            .axis { span { "CPUs" } span { (machine_cpus) } }
        }
    }
}
