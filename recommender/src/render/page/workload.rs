//! One workload's charts, and its job files' advice.

use maud::{Markup, html};
use snugfit_engine::{
    advice::Plan,
    finding::{Code, Severity},
    sizing::input_predicts_peak,
    wording::counted,
};
use snugfit_proto::{Bytes, Millis, Profile, Timeline};

use super::{
    chart::{Plot, filled_bar},
    size,
};
use crate::{
    render::{advice_text, history::day, word},
    report::{Report, Status, WorkloadReport},
};

/// `runs` are newest first, and `examples` are the typical run and the worst, with their timelines.
pub(crate) fn details(
    spending: &WorkloadReport<'_>,
    runs: &[Profile],
    examples: &[Option<Profile>; 2],
) -> Markup {
    html! {
        .charts {
            @if runs.is_empty() { p.faint { "No runs are recorded under this name." } } @else { (peaks(spending, runs)) }
            @if input_predicts_peak(runs) { (against_input(runs)) }
            @for (title, run) in ["A typical run", "The worst run"].into_iter().zip(examples) {
                @if let Some(timeline) = run.as_ref().and_then(|run| run.timeline.as_ref()) { (over_time(title, timeline)) }
            }
        }
        @for file in &spending.jobs { (job_file(file, spending)) }
    }
}

fn peaks(spending: &WorkloadReport<'_>, runs: &[Profile]) -> Markup {
    // A kill with no peak reached its request.
    let height = |run: &Profile| {
        run.memory.peak.or(run
            .allowance
            .requested_memory
            .filter(|_| run.ran_out_of_memory()))
    };
    let top = runs
        .iter()
        .map(height)
        .chain([spending.spending.request, spending.spending.advised])
        .flatten()
        .max()
        .unwrap_or_default();
    let mut plot = Plot::reaching(runs.len() as f64, top.gib());
    let points = |killed: bool| {
        let wanted = runs
            .iter()
            .rev()
            .enumerate()
            .filter(move |(_, run)| run.ran_out_of_memory() == killed);
        wanted.filter_map(move |(index, run)| Some((index as f64 + 0.5, height(run)?.gib())))
    };
    plot.dots("dots used", points(false));
    plot.level("asked", spending.spending.request.map(Bytes::gib));
    plot.level("advised", spending.spending.advised.map(Bytes::gib));
    plot.dots("kills danger", points(true));
    let legend = html! {
        span.used { "● up to " (size(spending.spending.sizing.memory().map(|memory| memory.peak))) }
        @if spending.spending.request.is_some() { " " span.asked { "╍ request " (size(spending.spending.request)) } }
        @if spending.spending.advised.is_some() { " " span.advised { "━ advice " (size(spending.spending.advised)) } }
        @if spending.spending.sizing.summary.out_of_memory > 0 { " " span.danger { "■ " (spending.spending.sizing.summary.out_of_memory) " killed" } }
    };
    let [first, last] = [runs.last(), runs.first()]
        .map(|run| run.and_then(|run| day(run.started_at)).unwrap_or_default());
    plot.figure("Each run's peak", &legend, [&first, &last])
}

fn against_input(runs: &[Profile]) -> Markup {
    let pairs = || runs.iter().filter_map(|run| run.input.zip(run.memory.peak));
    let (right, top) = pairs().fold(
        Default::default(),
        |(x, y): (Bytes, Bytes), (input, peak)| (x.max(input), y.max(peak)),
    );
    let mut plot = Plot::reaching(right.gib(), top.gib());
    plot.dots(
        "dots used",
        pairs().map(|(input, peak)| (input.gib(), peak.gib())),
    );
    plot.figure(
        "Peak against input",
        &html! { "up to " (size(Some(top))) },
        ["0", &format!("{} of input", size(Some(right)))],
    )
}

fn over_time(title: &str, timeline: &Timeline) -> Markup {
    let steps = timeline.memory.len();
    let end = Millis(timeline.step.0.saturating_mul(steps as u64)).to_string();
    let plot = |values: Vec<f64>| {
        let mut plot = Plot::reaching(steps as f64, values.iter().copied().fold(0.0, f64::max));
        plot.line(
            "used",
            values
                .into_iter()
                .enumerate()
                .flat_map(|(step, value)| [(step as f64, value), (step as f64 + 1.0, value)]),
        );
        plot
    };
    let memory = plot(timeline.memory.iter().map(|size| size.gib()).collect());
    let cpu = plot(timeline.cpu.iter().copied().map(f64::from).collect());
    html! {
        (memory.figure(&format!("{title}: memory"), &html! { "up to " (size(timeline.memory.iter().copied().max())) }, ["0", &end]))
        (cpu.figure(&format!("{title}: CPUs"), &html! { "up to " (format!("{:.1}", cpu.top)) }, ["0", &end]))
    }
}

fn job_file(file: &Report, spending: &WorkloadReport<'_>) -> Markup {
    let after = file
        .recommended
        .as_ref()
        .filter(|_| file.status == Status::Change);
    html! {
        p { b { (file.file) } " " (file.unit.as_deref().unwrap_or_default()) ": " (advice_text::verdict(file)) }
        .charts {
            @for (title, plan) in [("Before", file.current.as_ref()), ("After", after)] {
                @if let Some(figure) = plan.and_then(|plan| machine(title, plan, spending)) { (figure) }
            }
        }
        @for finding in file.findings.iter().filter(|finding| finding.severity != Severity::Note && finding.code != Code::NoHistory) {
            p { span.danger { (word(finding.severity)) ": " } (finding.message) }
        }
        @if !file.diff.is_empty() {
            pre {
                @for line in file.diff.lines() {
                    span.advised[line.starts_with('+')].danger[line.starts_with('-')] { (line) "\n" }
                }
            }
        }
    }
}

fn machine(title: &str, plan: &Plan, spending: &WorkloadReport<'_>) -> Option<Markup> {
    let placement = &plan.pricing.as_ref()?.placement;
    let (machine, tasks, sizing) = (
        &placement.machine,
        placement.tasks_per_machine,
        &spending.spending.sizing,
    );
    let peak = sizing
        .memory()
        .map(|memory| memory.peak)
        .unwrap_or_default();
    let (mean, cpus) = (
        sizing.cpu().map(|cpu| cpu.mean).unwrap_or_default(),
        f64::from(machine.cpus),
    );
    Some(html! {
        figure {
            figcaption { b { (title) } " " (counted(tasks, "task")) " on " (machine.name) @if let Some(cost) = plan.cost() { ", " (cost) " a task-hour" } }
            (filled_bar(tasks, plan.resources.memory()?.gib() / machine.usable.gib(), peak.gib() / machine.usable.gib()))
            .axis { span { "memory: " span.used { "used" } " and asked for" } span { (size(Some(machine.usable))) } }
            (filled_bar(tasks, f64::from(plan.resources.cpu()?) / cpus, f64::from(mean) / cpus))
            .axis { span { "CPUs" } span { (cpus) } }
        }
    })
}
