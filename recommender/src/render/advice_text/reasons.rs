//! This module writes the labelled lines that show how the advice came about.

use snugfit_engine::{
    advice::{Plan, Pricing},
    finding::Code,
    request::Disk,
    resource::{Quantity, Resource},
    sizing::{DiskExplanation, RunSummary, Sizing},
    wording::counted,
};

use crate::{render::values::or_dash, report::Report};

/// An advised amount of up to this many times the needed one counts as rounded.
const MOST_ROUNDING: f64 = 1.03;

/// Returns each line's label and text.
pub(in crate::render) fn reason_lines(report: &Report) -> Vec<(&'static str, String)> {
    let sizing = &report.sizing;
    let mut lines = Vec::new();
    if sizing.summary.runs > 0 {
        lines.push(("Runs", runs(&sizing.summary)));
    }
    for resource in Resource::ALL {
        let label = resource.names().label;
        if let Some(&amount) = report.overrides.resources.get(resource) {
            lines.push((
                label,
                stated(amount, sizing) + &last_step(report, resource, amount),
            ));
        } else if let Some(measured) = sizing.resources.get(resource)
            && (resource != Resource::Disk || is_disk_notable(report))
        {
            let step = last_step(report, resource, measured.estimate.recommended);
            lines.push((label, measured.describe(&sizing.goal) + &step));
        }
        if resource == Resource::Memory {
            let risk = sizing.describe_risk(report.size_at_risk());
            lines.extend(risk.map(|text| ("Trust", text)));
            let formula = sizing.memory().and_then(|memory| memory.formula);
            lines.extend(formula.map(|formula| ("Formula", formula.to_string())));
        }
    }
    if let Some(plan) = &report.recommended
        && let Some(pricing) = &plan.pricing
    {
        lines.push(("Machine", machine(pricing)));
        if let Some(price) = price(pricing, plan.disk.as_ref()) {
            lines.push(("Price", price));
        }
    }
    if !report.alternatives.is_empty() {
        let alternatives: Vec<_> = report.alternatives.iter().map(alternative).collect();
        lines.push(("Others", alternatives.join(", ")));
    }
    lines
}

/// Carries a line of arithmetic on from the `needed` amount to the one in the table, if they differ.
fn last_step(report: &Report, resource: Resource, needed: Quantity) -> String {
    let amount_in = |plan: &Option<Plan>| plan.as_ref()?.resources.get(resource).copied();
    let (Some(plan), Some(advised)) = (&report.recommended, amount_in(&report.recommended)) else {
        return String::new();
    };
    if advised.to_string() == needed.to_string() {
        return String::new();
    }
    if amount_in(&report.current) == Some(advised) {
        return format!("; the request stays at {advised}");
    }
    let has = |code| report.findings.iter().any(|finding| finding.code == code);
    let cause = match resource {
        _ if advised < needed => "fitting the job to its machine",
        _ if advised <= needed.scaled(MOST_ROUNDING) => "rounding",
        Resource::Memory | Resource::Cpu if has(Code::TrialHarmed) => "a trial that was harmed",
        Resource::Memory | Resource::Cpu if report.overrides.fill => "--fill",
        Resource::Memory if has(Code::MemoryFloor) => "a memory setting in the job",
        Resource::Memory if has(Code::LeftoverMemory) => "the machine's leftover memory",
        Resource::Memory if plan.memory_includes_system => "the system's share of the machine",
        Resource::Memory if plan.is_on_cluster => "the scheduler's way of counting",
        Resource::Cpu if has(Code::ThreadFloor) => "the script's number of threads",
        Resource::Disk => "room for the image, the file system and throughput",
        Resource::Gpu => "the size of the GPU",
        _ => "fitting it to the sizes that the job can have",
    };
    format!("; {cause} makes that {advised}")
}

/// Nearly every run has a peak of scratch space, and most are too small to be worth a line.
fn is_disk_notable(report: &Report) -> bool {
    let disk_of = |plan: &Option<Plan>| plan.as_ref().map(|plan| plan.resources.disk());
    let is_changed =
        report.recommended.is_some() && disk_of(&report.current) != disk_of(&report.recommended);
    is_changed
        || report
            .sizing
            .disk()
            .is_some_and(DiskExplanation::is_notable)
}

fn runs(summary: &RunSummary) -> String {
    let others = summary.runs - summary.succeeded - summary.out_of_memory - summary.timed_out;
    let counts = [
        (summary.succeeded, "succeeded"),
        (summary.out_of_memory, "ran out of memory"),
        (summary.timed_out, "ran out of time"),
        (others, "failed, lacked room or did not finish"),
    ];
    let mut outcomes = Vec::new();
    for (count, outcome) in counts {
        if count > 0 {
            outcomes.push(format!("{count} {outcome}"));
        }
    }
    format!(
        "{}; the longest took {}",
        outcomes.join(", "),
        summary.longest
    )
}

/// Describes an amount that the user gave with a flag.
fn stated(amount: Quantity, sizing: &Sizing) -> String {
    match amount.cpus().and_then(|cpus| sizing.slowdown_on(cpus)) {
        Some(share) => format!(
            "{amount}, as stated; predicted slow-down is {:.1}%",
            share * 100.0
        ),
        None => format!("{amount}, as stated"),
    }
}

fn machine(pricing: &Pricing) -> String {
    let machine = &pricing.placement.machine;
    let tasks = counted(pricing.placement.tasks_per_machine, "task");
    format!(
        "{} and {} usable of {}, for {tasks}",
        machine.cpus,
        machine.usable,
        machine.memory()
    )
}

/// Describes the machines that the job pays for. If the tasks run in waves, the last wave may need
/// fewer machines than the others.
fn price(pricing: &Pricing, disk: Option<&Disk>) -> Option<String> {
    let placement = &pricing.placement;
    let price = placement.machine.price.as_ref()?;
    let (at_once, total) = placement.tasks(pricing.concurrency);
    let machines = counted(placement.machines_at_once(pricing.concurrency), "machine");
    let last_wave = match total % at_once {
        0 => String::new(),
        left => format!(
            ", and {} for the last {left}",
            left.div_ceil(placement.tasks_per_machine)
        ),
    };
    let tasks = placement.tasks_per_machine;
    let disk =
        match disk.and_then(|disk| Some((disk.hourly(tasks)?, disk.whole(tasks)?, disk.class?))) {
            Some((hourly, size, class)) => format!(
                "and {hourly} for each machine's {:.0} GiB of {}, at the US list price",
                size.gib(),
                class.name
            ),
            None => "without persistent disks".into(),
        };
    Some(format!(
        "{machines} at {} an hour for {} at once{last_wave}; {}, {disk}",
        price.hourly,
        counted(at_once, "task"),
        price.origin
    ))
}

fn alternative(plan: &Plan) -> String {
    let tasks = match plan.tasks_per_machine {
        Some(tasks) if tasks > 1 => format!(" for {tasks} tasks"),
        _ => String::new(),
    };
    format!(
        "{}{tasks} ({})",
        or_dash(plan.machine.as_ref()),
        or_dash(plan.cost())
    )
}
