//! Advice for a person in a hurry: the answer, then the reasons, then the diff.

use super::{columns, counted, joined, or_blank, paragraph, word};
use crate::{
    advice::WORTHWHILE_SAVING,
    finding::{Finding, Severity},
    report::{Plan, Pricing, Report, Status},
    sizing::{Confidence, CpuSizing, Goal, Measure, MemorySizing, PAD, Sizing},
};

pub(crate) fn render(report: &Report) -> String {
    joined([
        heading(report),
        comparison(report),
        verdict(report),
        reasons(report),
        findings(report),
        report.diff.clone(),
        next_step(report),
    ])
}

pub(crate) fn edits_only(report: &Report) -> String {
    let verdict = if report.status == Status::Keep {
        "Nothing needs to change.\n"
    } else {
        ""
    };
    joined([
        heading(report),
        verdict.into(),
        findings(report),
        report.diff.clone(),
        next_step(report),
    ])
}

fn findings(report: &Report) -> String {
    report
        .findings
        .iter()
        .map(|finding| paragraph("", "  ", &describe(finding)))
        .collect()
}

pub(super) fn heading(report: &Report) -> String {
    let (platform, unit) = (or_blank(report.platform), or_blank(report.unit.as_ref()));
    let workload = report
        .workload
        .as_ref()
        .map(|workload| format!(", workload \"{}\"", workload.name));
    format!(
        "{}: {platform} {unit}{}\n",
        report.file.replace('\n', "\\n"),
        workload.unwrap_or_default()
    )
}

fn comparison(report: &Report) -> String {
    columns("  ", comparison_rows(report))
}

/// The titles come first.
pub(super) fn comparison_rows(report: &Report) -> Vec<Vec<String>> {
    let recommended = report
        .recommended
        .as_ref()
        .filter(|_| report.status == Status::Change);
    let plans = || report.current.iter().chain(recommended);
    let row = |label: &str, cell: fn(&Plan) -> String| {
        [label.into()]
            .into_iter()
            .chain(plans().map(cell))
            .collect()
    };
    let machine = |plan: &Plan| {
        or_blank(plan.machine.as_ref())
            + if plan.machine_is_guessed {
                " (likely)"
            } else {
                ""
            }
    };
    let titles = ["", "now", "recommended"]
        .into_iter()
        .take(1 + plans().count());
    let rows = [
        titles.map(String::from).collect(),
        row("Memory per task", |plan| or_blank(plan.memory)),
        row("CPUs per task", |plan| or_blank(plan.cpu.map(f64::from))),
        row("Machine", machine),
        row("Tasks per machine", |plan| or_blank(plan.tasks_per_machine)),
        row("Cost per task-hour", |plan| or_blank(plan.cost)),
    ];
    let reserved = [
        row("Reservation", |plan| or_blank(plan.reservation.as_ref())),
        row("Extra cost", |plan| or_blank(plan.extra_cost)),
    ];
    let is_reserved = plans().any(|plan| plan.reservation.is_some());
    let shown = if plans().any(|plan| plan.is_on_cluster) {
        3
    } else {
        rows.len()
    };
    rows.into_iter()
        .take(shown)
        .chain(reserved.into_iter().filter(|_| is_reserved))
        .collect()
}

fn verdict_on_cluster(report: &Report) -> String {
    let memory = |plan: &Option<Plan>| Some(plan.as_ref()?.memory?.0 as f64);
    let ratio = memory(&report.recommended)
        .zip(memory(&report.current))
        .map(|(new, now)| new / now);
    match (
        report.status,
        ratio.map(|ratio| (ratio * 100.0 - 100.0).round()),
    ) {
        (Status::Change, Some(percent @ ..=-1.0)) => {
            format!("Asks for {}% less memory.\n", (-percent).min(99.0))
        }
        (Status::Change, Some(1.0..)) => "Asks for more memory, to fit.\n".into(),
        (Status::Change, _) => String::new(),
        (Status::Keep, _) => {
            "Keep it: nothing shows that another request would be safe and better.\n".into()
        }
        (Status::NoAdvice | Status::Unreadable, _) => "No advice.\n".into(),
    }
}

pub(super) fn verdict(report: &Report) -> String {
    if report
        .current
        .as_ref()
        .is_some_and(|plan| plan.is_on_cluster)
    {
        return verdict_on_cluster(report);
    }
    let cost = |plan: &Option<Plan>| plan.as_ref()?.extra_cost;
    let saving = cost(&report.current)
        .zip(cost(&report.recommended))
        .map(|(now, new)| now.saved_by(new));
    let is_prepaid = cost(&report.recommended).is_some_and(|extra| extra.0 == 0.0);
    let is_assumed = report
        .recommended
        .iter()
        .flat_map(|plan| &plan.pricing)
        .any(|on| on.is_assumed);
    let cpu = |plan: &Option<Plan>| plan.as_ref()?.cpu;
    let adds_cpus = report.stated.cpu.is_none()
        && cpu(&report.recommended) > cpu(&report.current)
        && report.sizing.cpu.map(|measured| measured.target.least) > cpu(&report.current);
    match (report.status, saving.map(|share| (share * 100.0).round())) {
        (Status::Change, _) if is_prepaid => {
            "Adds nothing to the bill: the reservation is paid for.\n".into()
        }
        (Status::Change, _) if is_assumed => {
            "The change in cost depends on the compute environment.\n".into()
        }
        (Status::Change, Some(f64::NEG_INFINITY)) => {
            "Leaves its reservation, and so adds to the bill.\n".into()
        }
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
    let line =
        |(label, text): (&str, String)| paragraph(&format!("  {label:9}"), &" ".repeat(11), &text);
    reason_lines(report).into_iter().map(line).collect()
}

pub(super) fn reason_lines(report: &Report) -> Vec<(&'static str, String)> {
    let Report { stated, sizing, .. } = report;
    let pricing = report
        .recommended
        .as_ref()
        .and_then(|plan| plan.pricing.as_ref());
    let measured = sizing.memory.as_ref().filter(|_| stated.memory.is_none());
    let lines = [
        ("Runs", (sizing.runs > 0).then(|| runs(sizing))),
        (
            "Memory",
            stated
                .memory
                .map(|size| format!("{size}, as stated"))
                .or(measured.map(|own| memory(own, sizing.goal))),
        ),
        ("Trust", measured.map(confidence)),
        (
            "CPU",
            stated
                .cpu
                .map(|cpus| stated_cpu(cpus, sizing))
                .or(sizing.cpu.map(|own| cpu(own, sizing.goal))),
        ),
        ("Machine", pricing.map(machine)),
        ("Price", pricing.and_then(price)),
        (
            "Next",
            (!report.alternatives.is_empty()).then(|| alternatives(&report.alternatives)),
        ),
    ];
    lines
        .into_iter()
        .filter_map(|(label, text)| Some((label, text?)))
        .collect()
}

fn runs(sizing: &Sizing) -> String {
    let other = sizing.runs - sizing.succeeded - sizing.out_of_memory;
    let kinds = [
        (sizing.succeeded, "succeeded"),
        (sizing.out_of_memory, "ran out of memory"),
        (other, "failed or did not finish"),
    ];
    let present = kinds
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, kind)| format!("{count} {kind}"));
    format!(
        "{}; the longest took {}",
        present.collect::<Vec<_>>().join(", "),
        sizing.longest
    )
}

fn memory(sizing: &MemorySizing, goal: Goal) -> String {
    let &MemorySizing {
        peak,
        expected,
        margin_percent,
        with_headroom,
        killed_at,
        target,
        ..
    } = sizing;
    let what = match sizing.measure {
        Measure::AddressSpace { .. } if sizing.whole_runs > 0 => "address space",
        Measure::Need => "peak",
        _ => "summed resident peak",
    };
    if sizing.attempts.len() > 1 {
        let sizes: Vec<_> = sizing.attempts.iter().map(ToString::to_string).collect();
        return format!(
            "{what} {peak}; the cheapest attempts are {}",
            sizes.join(", then ")
        );
    }
    let at_least = if target.may_lower { "" } else { "at least " };
    if let Some(killed_at) = killed_at.filter(|_| target.ample > with_headroom) {
        return format!(
            "killed at {killed_at}, doubled = {at_least}{}",
            target.ample
        );
    }
    let start = match (expected == peak, sizing.is_growing) {
        (true, _) => format!("{what} {peak}"),
        (false, true) => format!("{what} {peak} and growing, so {expected}"),
        (false, false) => format!("{what} {peak}; at this input {expected}"),
    };
    let tasks = if goal.tasks > 1 {
        format!(" for {} tasks", goal.tasks)
    } else {
        String::new()
    };
    let capped = match target.ample < with_headroom {
        true => {
            format!(
                "; {} will do, since the past request has always been enough",
                target.ample
            )
        }
        false => String::new(),
    };
    format!("{start} + {margin_percent}%{tasks} + {PAD} = {at_least}{with_headroom}{capped}")
}

fn confidence(sizing: &MemorySizing) -> String {
    let odds = match sizing.risk {
        _ if !sizing.target.may_lower => "; the true need may be higher".into(),
        Some(risk) if risk > 0.01 && sizing.whole_runs >= 3 => {
            format!("; about 1 task in {:.0} may need more", risk.recip())
        }
        Some(_) if sizing.confidence() == Confidence::High => {
            "; at most about 1 task in 100 should need more".into()
        }
        Some(_) => ", which may not include the largest task".into(),
        None => String::new(),
    };
    format!(
        "{} confidence, from {}{odds}",
        word(sizing.confidence()),
        counted(sizing.whole_runs as u64, "whole run")
    )
}

fn stated_cpu(cpus: snugfit_proto::MilliCpu, sizing: &Sizing) -> String {
    let slowdown = sizing
        .slowdown_on(cpus)
        .map(|share| format!("; predicted slow-down is {:.1}%", share * 100.0));
    format!("{cpus}, as stated{}", slowdown.unwrap_or_default())
}

fn cpu(sizing: CpuSizing, goal: Goal) -> String {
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
        (goal.max_slowdown * 1e4).round() / 100.0
    )
}

fn machine(pricing: &Pricing) -> String {
    let machine = &pricing.layout.machine;
    let tasks = counted(pricing.layout.tasks_per_machine, "task");
    format!(
        "{} and {} usable of {}, for {tasks}",
        machine.cpus,
        machine.usable,
        machine.memory()
    )
}

fn price(
    Pricing {
        layout,
        concurrency,
        ..
    }: &Pricing,
) -> Option<String> {
    let (price, (at_once, total)) = (layout.machine.price.as_ref()?, layout.tasks(*concurrency));
    let machines = counted(layout.machines_at_once(*concurrency), "machine");
    let last_wave = match total % at_once {
        0 => String::new(),
        left => format!(
            ", and {} for the last {left}",
            left.div_ceil(layout.tasks_per_machine)
        ),
    };
    Some(format!(
        "{machines} at {} an hour for {} at once{last_wave}; {}, without persistent disks",
        price.hourly,
        counted(at_once, "task"),
        price.origin
    ))
}

fn alternatives(plans: &[Plan]) -> String {
    let describe = |plan: &Plan| {
        let tasks = plan
            .tasks_per_machine
            .filter(|&tasks| tasks > 1)
            .map(|tasks| format!(" for {tasks} tasks"));
        format!(
            "{}{} ({})",
            or_blank(plan.machine.as_ref()),
            tasks.unwrap_or_default(),
            or_blank(plan.cost)
        )
    };
    plans.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn describe(finding: &Finding) -> String {
    let line = finding
        .line
        .map(|line| format!("line {line}: "))
        .unwrap_or_default();
    let fix = finding
        .fix
        .as_ref()
        .filter(|_| finding.severity != Severity::Note)
        .map(|fix| format!("; {fix}"));
    format!(
        "{}: {line}{}{}",
        word(finding.severity),
        finding.message,
        fix.unwrap_or_default()
    )
}

fn next_step(report: &Report) -> String {
    match &report.written_to[..] {
        [] if report.edits.is_empty() || report.fault.is_some() => String::new(),
        [] => "Nothing was written. --write applies this.\n".into(),
        paths => format!("Wrote {}.\n", paths.join(" and ")),
    }
}
