//! What is wrong with a request as it stands, on any platform and with no history.
//!
//! An error means that the platform will refuse the job or never run it. Anything less certain is a
//! warning.

use snugfit_proto::{Bytes, MilliCpu};

use super::{WORTHWHILE_SAVING, cloud::LEAST_PLAUSIBLE_REQUEST, time_limit};
use crate::{
    catalog::{Machine, UsdPerHour},
    finding::{Code, Finding, ReportedBy, Severity},
    placement::{CurrentPlacement, MachineOptions},
    request::{Capacity, Form, Request},
    resource::Allocation,
};

/// No machine has more memory than this, so a larger number of MiB was meant as bytes.
const IMPLAUSIBLE_MEMORY: Bytes = Bytes::mib(64 << 20);
/// No task runs in this little memory, and no advice is this small.
const TOO_SMALL_FOR_ANY_TASK: Bytes = Bytes::mib(24);
/// Up to this number, thousandths of a CPU were probably meant as whole CPUs.
const IMPLAUSIBLE_CPU: MilliCpu = MilliCpu(96);
/// A machine deserves a finding if this share of its memory or its CPUs is not requested.
const STRANDED_SHARE: f64 = 0.4;

/// Returns the findings that only the request's platform knows of, followed by those that apply to
/// every platform. Each of them has a line and a fix.
pub fn check(request: &Request, platform_findings: Vec<Finding>) -> Vec<Finding> {
    let mut findings = platform_findings;
    // A workflow file has its own units, and an expression in it is no placeholder.
    if matches!(request.capacity, Capacity::Engine(_)) {
        return findings;
    }
    findings.extend(unit_mistakes(request));
    findings.extend(time_limit::check(request));
    for assumption in &request.assumptions {
        if assumption.code.definition().reported_by == ReportedBy::Check {
            findings.push(assumption.clone());
        }
    }
    match &request.capacity {
        Capacity::Machines(options) if request.constraints.form == Form::Share => {
            if let (Some(current), Some(task)) = (&options.current, request.allocation()) {
                let load = task + request.constraints.sidecars;
                findings.extend(
                    Fit {
                        request,
                        options,
                        current,
                        load,
                    }
                    .worst_finding(),
                );
            }
        }
        Capacity::Unknown { reason, line } => {
            let warning = Finding::new(
                Code::MachineUnknown,
                format!("{reason}, so the fit is not checked"),
            );
            findings.push(
                warning
                    .at(*line)
                    .fix("compare the request with `recommend machines --all`"),
            );
        }
        Capacity::Machines(_)
        | Capacity::Refused(_)
        | Capacity::Cluster(_)
        | Capacity::Engine(_) => {}
    }
    if let Some(line) = request.placeholder_line() {
        let message = "this is a placeholder, so the fit is not checked";
        let warning = Finding::with_severity(Code::RequestUnknown, Severity::Warning, message);
        findings.push(warning.at(line).fix("check the file once it is filled in"));
    }
    for finding in &mut findings {
        finding.line.get_or_insert(request.memory().line);
    }
    findings
}

/// Finds numbers that make sense only in another unit.
fn unit_mistakes(request: &Request) -> Vec<Finding> {
    let (memory, cpu, constraints) = (request.memory(), request.cpu(), &request.constraints);
    let mistake = |message: String, line: usize, meant: u64| {
        Finding::new(Code::UnitMistake, message)
            .at(line)
            .fix(format!("write {meant}"))
    };
    let mut findings = Vec::new();
    if let Some(size) = memory.written() {
        let number = size.whole_mib();
        // One container among several can really be this small.
        if constraints.sidecars == Allocation::EMPTY && looks_like_gib(size, request) {
            let message = format!("memory is in MiB, and {number} looks like GiB");
            findings.push(mistake(message, memory.line, number * 1024));
        } else if size > IMPLAUSIBLE_MEMORY {
            let message = format!("memory is in MiB, and {number} looks like bytes");
            findings.push(mistake(message, memory.line, Bytes(number).whole_mib()));
        }
    }
    let is_in_thousandths = constraints.form == Form::Share && constraints.cpu_step.is_none();
    if let Some(cpus) = cpu.written()
        && is_in_thousandths
        && cpus <= IMPLAUSIBLE_CPU
    {
        let message = format!(
            "CPUs are in thousandths, and {} looks like whole ones",
            cpus.0
        );
        findings.push(mistake(message, cpu.line, u64::from(cpus.0) * 1000));
    }
    findings
}

/// Returns whether a number of MiB is so small that it was probably meant as GiB.
fn looks_like_gib(size: Bytes, request: &Request) -> bool {
    let named_machine = match &request.capacity {
        Capacity::Machines(options) if !options.is_assumed => options.current_machine(),
        _ => None,
    };
    // Nobody means a size that is twice the memory of the machine that they chose for it.
    let would_be_absurd =
        named_machine.is_some_and(|machine| size * 1024 > machine.memory_total * 2);
    size <= TOO_SMALL_FOR_ANY_TASK || (size < LEAST_PLAUSIBLE_REQUEST && !would_be_absurd)
}

/// How well a request fits the machine that it runs on now.
struct Fit<'a> {
    request: &'a Request,
    options: &'a MachineOptions,
    current: &'a CurrentPlacement,
    /// What one task takes of the machine, together with its sidecars.
    load: Allocation,
}

impl Fit<'_> {
    fn machine(&self) -> &Machine {
        &self.current.placement.machine
    }

    fn worst_finding(&self) -> Option<Finding> {
        // If the platform refuses even one task, its own check has said so already.
        if self
            .load
            .times_within(self.machine().admitted, self.machine().cpus)
            == 0
        {
            return None;
        }
        self.tight_fit()
            .or_else(|| self.overpacked())
            .or_else(|| self.spills_to_larger())
            .or_else(|| self.stranded())
    }

    /// Returns the most memory that this task could request on `machine`.
    fn most_memory_on(&self, machine: &Machine) -> Bytes {
        machine.usable - self.request.constraints.sidecars.memory
    }

    fn tight_fit(&self) -> Option<Finding> {
        let machine = self.machine();
        if self.load.memory <= machine.usable {
            return None;
        }
        let outcome = if self.request.constraints.memory_is_limit {
            "may never start"
        } else {
            "may be killed"
        };
        let message = format!(
            "a task asks for {}, but can count on only {} of {}'s {}, so it {outcome}",
            self.load.memory,
            machine.usable,
            machine.name,
            machine.memory()
        );
        let fix = format!(
            "ask for at most {}, or use a larger type",
            self.most_memory_on(machine)
        );
        Some(
            Finding::new(Code::TightFit, message)
                .at(self.request.memory().line)
                .fix(fix),
        )
    }

    fn overpacked(&self) -> Option<Finding> {
        let (machine, packed) = (self.machine(), self.current.max_tasks_per_machine);
        let fitting = self.load.times_within(machine.usable, machine.cpus);
        if fitting >= packed {
            return None;
        }
        let message = format!(
            "the platform may put {packed} tasks of {} on one {}, which has only {} usable and {}",
            self.load, machine.name, machine.usable, machine.cpus
        );
        let warning =
            Finding::new(Code::Overpacked, message).at(self.request.tasks_per_machine.line);
        Some(warning.fix(format!("set the tasks per machine to {fitting}")))
    }

    /// Finds a request that is within a cheaper type's advertised memory, but not within the memory
    /// that the type really offers.
    fn spills_to_larger(&self) -> Option<Finding> {
        let candidates = &self.options.candidates;
        let fits_as_advertised = |machine: &Machine| {
            self.load.times_within(machine.memory(), machine.cpus) > 0
                && machine.gpu_count >= candidates.gpus_per_task
        };
        let missed = candidates.pool.as_ref()?.pick(fits_as_advertised)?;
        let (price, lower_price) = (self.machine().hourly()?, missed.hourly()?);
        if missed.usable >= self.load.memory || lower_price >= price {
            return None;
        }
        let (missed_name, would_fit) = (&missed.name, self.most_memory_on(missed));
        let message = format!(
            "{} just misses {missed_name}, so the job lands on {} ({price} an hour); {would_fit} \
             would fit {missed_name} ({lower_price} an hour)",
            self.load.memory,
            self.machine().name,
        );
        let warning = Finding::new(Code::SpillsToLarger, message).at(self.request.memory().line);
        Some(warning.fix(format!("if the task needs no more, ask for {would_fit}")))
    }

    /// Finds a large part of the machine that is paid for and not requested. That is a warning only
    /// if another machine would save money.
    fn stranded(&self) -> Option<Finding> {
        let machine = self.machine();
        let requested = self.load * self.current.placement.tasks_per_machine;
        let idle_cpu = 1.0 - f64::from(requested.cpu) / f64::from(machine.cpus);
        let idle_memory = 1.0 - requested.memory.0 as f64 / machine.usable.0 as f64;
        if idle_cpu.max(idle_memory) < STRANDED_SHARE {
            return None;
        }
        let (code, line, part) = if idle_cpu >= idle_memory {
            let part = format!("{} of its {}", f64::from(requested.cpu), machine.cpus);
            (Code::StrandsCpu, self.request.cpu().line, part)
        } else {
            let part = format!("{} of its {}", requested.memory.whole_mib(), machine.usable);
            (Code::StrandsMemory, self.request.memory().line, part)
        };
        let message = format!(
            "the tasks on each {} ask for {part}, and the rest is paid for too",
            machine.name
        );
        let finding = match self.cheaper_machine() {
            Some((cheaper, lower_cost, cost)) => Finding::new(code, message).fix(format!(
                "if the request is all that a task needs, {} holds it for {lower_cost} a task-hour \
                 instead of {cost}",
                cheaper.name
            )),
            None => Finding::with_severity(code, Severity::Note, message)
                .fix("no cheaper type holds the request, so let the tasks use the rest"),
        };
        Some(finding.at(line))
    }

    /// Returns a machine that holds the same request for clearly less, with a task's cost there and
    /// its cost now.
    fn cheaper_machine(&self) -> Option<(Machine, UsdPerHour, UsdPerHour)> {
        let candidates = &self.options.candidates;
        let cheapest = candidates.cheapest(self.load)?;
        let cost = self
            .current
            .placement
            .extra_cost_per_task(candidates.concurrency)?;
        let lower_cost = cheapest.extra_cost_per_task(candidates.concurrency)?;
        (cost.saved_by(lower_cost) >= WORTHWHILE_SAVING).then_some((
            cheapest.machine,
            lower_cost,
            cost,
        ))
    }
}
