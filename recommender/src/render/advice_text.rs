//! Advice for a person in a hurry: the answer, then the reasons, then the diff.

use similar::TextDiff;

use super::{WIDTH, columns, counted, or_blank, word};
use crate::{
    advice::WORTHWHILE_SAVING,
    finding::Finding,
    placement::Concurrency,
    report::{Plan, Pricing, Report, Status},
    sizing::{CpuSizing, MAX_SLOWDOWN, MemorySizing, PAD, Sizing},
};

pub(crate) fn render(report: &Report) -> String {
    let findings = report.findings.iter().map(|finding| paragraph("", "  ", &describe(finding)));
    let sections = [
        heading(report),
        comparison(report),
        verdict(report),
        reasons(report),
        findings.collect(),
        diff(report),
        next_step(report),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn paragraph(first: &str, rest: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options) + "\n"
}

fn heading(report: &Report) -> String {
    let (platform, unit) = (or_blank(report.platform), or_blank(report.unit.as_ref()));
    let workload =
        report.workload.as_ref().map(|workload| format!(", workload \"{}\"", workload.name));
    format!("{}: {platform} {unit}{}\n", report.file, workload.unwrap_or_default())
}

fn comparison(report: &Report) -> String {
    let recommended = report.recommended.as_ref().filter(|_| report.status == Status::Change);
    let plans = || report.current.iter().chain(recommended);
    let row = |label: &str, cell: fn(&Plan) -> String| {
        [label.into()].into_iter().chain(plans().map(cell)).collect()
    };
    let machine = |plan: &Plan| {
        or_blank(plan.machine.as_ref()) + if plan.machine_is_guessed { " (likely)" } else { "" }
    };
    let titles = ["", "now", "recommended"].into_iter().take(1 + plans().count());
    columns(
        "  ",
        [
            titles.map(String::from).collect(),
            row("Memory per task", |plan| or_blank(plan.memory)),
            row("CPUs per task", |plan| or_blank(plan.cpu.map(f64::from))),
            row("Machine", machine),
            row("Tasks per machine", |plan| or_blank(plan.tasks_per_machine)),
            row("Cost per task-hour", |plan| or_blank(plan.cost)),
        ],
    )
}

fn verdict(report: &Report) -> String {
    let cost = |plan: &Option<Plan>| plan.as_ref()?.cost;
    let saving =
        cost(&report.current).zip(cost(&report.recommended)).map(|(now, new)| now.saved_by(new));
    let cpu = |plan: &Option<Plan>| plan.as_ref()?.cpu;
    let adds_cpus = report.stated.cpu.is_none() && cpu(&report.recommended) > cpu(&report.current);
    match (report.status, saving.map(|share| (share * 100.0).round())) {
        (Status::Change, Some(percent @ 1.0..)) => format!("Saves {}%.\n", percent.min(99.0)),
        (Status::Change, Some(percent @ ..=-1.0)) if adds_cpus => format!(
            "Costs {}% more an hour, for CPUs that shorten the run; --cpus overrides that.\n",
            -percent
        ),
        (Status::Change, Some(percent @ ..=-1.0)) => format!("Costs {}% more, to fit.\n", -percent),
        (Status::Change, Some(_)) => "Costs the same.\n".into(),
        (Status::Change, None) => "The change in cost is unknown.\n".into(),
        (Status::Keep, Some(_)) => {
            format!(
                "Keep it: what a task needs fits, and no safe change saves {}%.\n",
                WORTHWHILE_SAVING * 100.0
            )
        }
        (Status::Keep, None) => "Keep it: the request is large enough.\n".into(),
        (Status::NoAdvice | Status::Unreadable, _) => "No advice.\n".into(),
    }
}

fn reasons(report: &Report) -> String {
    let Report { stated, sizing, .. } = report;
    let pricing = report.recommended.as_ref().and_then(|plan| plan.pricing.as_ref());
    let lines = [
        ("Runs", (sizing.runs > 0).then(|| runs(sizing))),
        (
            "Memory",
            stated.memory.map(|size| format!("{size}, as stated")).or(sizing.memory.map(memory)),
        ),
        ("CPU", stated.cpu.map(|cpus| format!("{cpus}, as stated")).or(sizing.cpu.map(cpu))),
        ("Machine", pricing.map(machine)),
        ("Price", pricing.map(price)),
    ];
    let line = |(label, text): (&str, Option<String>)| {
        Some(paragraph(&format!("  {label:9}"), &" ".repeat(11), &text?))
    };
    lines.into_iter().filter_map(line).collect()
}

fn runs(sizing: &Sizing) -> String {
    let other = sizing.runs - sizing.succeeded - sizing.out_of_memory;
    let kinds = [
        (sizing.succeeded, "succeeded"),
        (sizing.out_of_memory, "ran out of memory"),
        (other, "failed or did not finish"),
    ];
    let present =
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
    format!("{}; the longest took {}", present.collect::<Vec<_>>().join(", "), sizing.longest)
}

fn memory(sizing: MemorySizing) -> String {
    let MemorySizing { peak, margin_percent, spread, with_headroom, killed_at, target, .. } =
        sizing;
    let at_least = if target.may_lower { "" } else { "at least " };
    match killed_at.filter(|_| target.ample > with_headroom) {
        Some(killed_at) => format!("killed at {killed_at}, doubled = {at_least}{}", target.ample),
        None => {
            let spread =
                if spread.0 > 0 { format!(" + {spread} for spread") } else { String::new() };
            format!("peak {peak} + {margin_percent}%{spread} + {PAD} = {at_least}{with_headroom}")
        }
    }
}

fn cpu(sizing: CpuSizing) -> String {
    if !sizing.target.may_lower {
        return format!(
            "mean use {:.2}; needs at least {}",
            f64::from(sizing.mean),
            sizing.target.ample
        );
    }
    format!(
        "mean use {:.2}; predicted slow-down on {} is {:.1}% ({}% allowed)",
        f64::from(sizing.mean),
        sizing.target.ample,
        sizing.slowdown * 100.0,
        MAX_SLOWDOWN * 100.0
    )
}

fn machine(pricing: &Pricing) -> String {
    let machine = &pricing.layout.machine;
    let tasks = counted(pricing.layout.tasks_per_machine, "task");
    format!("{} and {} usable of {}, for {tasks}", machine.cpus, machine.usable, machine.memory)
}

fn price(Pricing { layout, concurrency, prices }: &Pricing) -> String {
    let tasks = match *concurrency {
        Concurrency::Tasks(at_once) => at_once,
        Concurrency::Unknown => layout.tasks_per_machine,
    };
    let machines = counted(tasks.div_ceil(layout.tasks_per_machine), "machine");
    let (price, tasks) = (layout.machine.price, counted(tasks, "task"));
    format!(
        "{machines} at {price} an hour for {tasks} at once; {prices}, without disks or attached GPUs"
    )
}

fn describe(finding: &Finding) -> String {
    let line = finding.line.map(|line| format!("line {line}: ")).unwrap_or_default();
    format!("{}: {line}{}", word(finding.severity), finding.message)
}

fn diff(report: &Report) -> String {
    let Some((before, after)) = &report.rewrite else { return String::new() };
    let diff = TextDiff::from_lines(before, after);
    diff.unified_diff().context_radius(2).header(&report.file, &report.file).to_string()
}

fn next_step(report: &Report) -> String {
    match &report.written_to {
        Some(path) => format!("Wrote {path}.\n"),
        None if report.edits.is_empty() || report.fault.is_some() => String::new(),
        None => "Nothing was written. --write applies this.\n".into(),
    }
}
