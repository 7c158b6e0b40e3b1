//! What is wrong with a unit as it stands, with no history. Pure.
//!
//! An error means that the platform will refuse the job or never run it. All else is a warning.

use snugfit_proto::{Bytes, MilliCpu};

use crate::{
    advice::{PLAUSIBLE_MEMORY, WORTHWHILE_SAVING},
    catalog::Machine,
    finding::Finding,
    placement::{Demand, Layout},
    platform::{Current, Form, Hosting, Market, Request, Unit},
};

/// More than any machine has.
const IMPLAUSIBLE_MEMORY: Bytes = Bytes::mib(64 << 20);
/// Up to this, thousandths of a CPU were probably meant as CPUs.
const IMPLAUSIBLE_CPU: MilliCpu = MilliCpu(96);
/// A machine with this share of its memory or CPUs unasked for is worth a word.
const STRANDED_SHARE: f64 = 0.4;
/// Assumptions that matter only to advice.
const OF_ADVICE: [&str; 2] = ["machine-kept", "workload-unnamed"];

/// Each has a line and a fix.
pub(crate) fn findings(unit: &dyn Unit) -> Vec<Finding> {
    let request = unit.request();
    let mut findings = [unit.check(), unit_mistakes(request)].concat();
    findings.extend(
        request
            .findings
            .iter()
            .filter(|finding| !OF_ADVICE.contains(&finding.code))
            .cloned(),
    );
    match &request.hosting {
        Hosting::Known(market) if request.rules.form == Form::Share => {
            let load = request.demand().map(|own| own + request.rules.beside);
            if let Some((current, load)) = market.current.as_ref().zip(load) {
                findings.extend(
                    Fit {
                        request,
                        market,
                        current,
                        load,
                    }
                    .worst(),
                );
            }
        }
        Hosting::Unknown { reason, line } => {
            let unknown = Finding::warning(
                "machine-unknown",
                format!("{reason}, so the fit is not checked"),
            );
            findings.push(
                unknown
                    .at(*line)
                    .fix("compare the request with `recommend machines --all`"),
            );
        }
        Hosting::Known(_) | Hosting::Refused(_) | Hosting::Cluster(_) => {}
    }
    if let Some(line) = request.placeholder_line() {
        let unknown = Finding::warning(
            "request-unknown",
            "this is a placeholder, so the fit is not checked",
        );
        findings.push(unknown.at(line).fix("check the file once it is filled in"));
    }
    for finding in &mut findings {
        finding.line.get_or_insert(request.memory.line);
    }
    findings
}

fn unit_mistakes(request: &Request) -> Vec<Finding> {
    let Request {
        memory, cpu, rules, ..
    } = request;
    let mistake =
        |message, line, fix: String| Finding::warning("unit-mistake", message).at(line).fix(fix);
    let small = memory
        .written()
        .filter(|&size| size < PLAUSIBLE_MEMORY && rules.beside == Demand::default());
    let small = small.map(|size| {
        let message = format!("memory is in MiB, and {} looks like GiB", size.whole_mib());
        mistake(
            message,
            memory.line,
            format!("write {}", size.whole_mib() * 1024),
        )
    });
    let large = memory
        .written()
        .filter(|&size| size > IMPLAUSIBLE_MEMORY)
        .map(|size| {
            let message = format!(
                "memory is in MiB, and {} looks like bytes",
                size.whole_mib()
            );
            mistake(
                message,
                memory.line,
                format!("write {}", Bytes(size.whole_mib()).whole_mib()),
            )
        });
    let is_in_thousandths = rules.form == Form::Share && rules.cpu_step.is_none();
    let few = cpu
        .written()
        .filter(|&count| is_in_thousandths && count <= IMPLAUSIBLE_CPU)
        .map(|count| {
            let message = format!(
                "CPUs are in thousandths, and {} looks like whole ones",
                count.0
            );
            mistake(message, cpu.line, format!("write {}", count.0 * 1000))
        });
    [small, large, few].into_iter().flatten().collect()
}

struct Fit<'a> {
    request: &'a Request,
    market: &'a Market,
    current: &'a Current,
    /// Of one task, with all its containers.
    load: Demand,
}

impl Fit<'_> {
    fn worst(&self) -> Option<Finding> {
        let machine = &self.current.layout.machine;
        if self.load.times_within(machine.admitted, machine.cpus) == 0 {
            return None;
        }
        self.too_tight()
            .or_else(|| self.overpacked())
            .or_else(|| self.spill())
            .or_else(|| self.stranded())
    }

    /// The most that this unit could ask for on `machine`.
    fn most_on(&self, machine: &Machine) -> Bytes {
        machine.usable - self.request.rules.beside.memory
    }

    fn too_tight(&self) -> Option<Finding> {
        let machine = &self.current.layout.machine;
        let outcome = if self.request.rules.memory_is_limit {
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
            self.most_on(machine)
        );
        (self.load.memory > machine.usable).then(|| {
            Finding::warning("tight-fit", message)
                .at(self.request.memory.line)
                .fix(fix)
        })
    }

    fn overpacked(&self) -> Option<Finding> {
        let Current {
            layout: Layout { machine, .. },
            densest,
            ..
        } = self.current;
        let fitting = self.load.times_within(machine.usable, machine.cpus);
        let message = format!(
            "{densest} tasks of {} can be put on one {}, which has {} usable and {}",
            self.load, machine.name, machine.usable, machine.cpus
        );
        let finding =
            Finding::warning("overpacked", message).at(self.request.tasks_per_machine.line);
        (fitting < *densest).then(|| finding.fix(format!("set the tasks per machine to {fitting}")))
    }

    /// The request is within a cheaper type's advertised size, but not within what that really offers.
    fn spill(&self) -> Option<Finding> {
        let (choices, now) = (&self.market.choices, &self.current.layout.machine);
        let is_missed = |machine: &Machine| {
            self.load.times_within(machine.memory(), machine.cpus) > 0
                && machine.gpu_count >= choices.gpus_per_task
        };
        let missed = choices
            .pool
            .as_ref()?
            .pick(is_missed)
            .filter(|machine| machine.usable < self.load.memory)?;
        let (price, lower) = (
            now.hourly()?,
            missed
                .hourly()
                .filter(|&lower| Some(lower) < now.hourly())?,
        );
        let message = format!(
            "{} just misses {}, so the job lands on {} ({price} an hour); {} would fit {} ({lower} an hour)",
            self.load.memory,
            missed.name,
            now.name,
            self.most_on(missed),
            missed.name
        );
        let fix = format!(
            "if the task needs no more, ask for {}",
            self.most_on(missed)
        );
        Some(
            Finding::warning("spills-to-larger", message)
                .at(self.request.memory.line)
                .fix(fix),
        )
    }

    /// A warning only if some other machine would save money.
    fn stranded(&self) -> Option<Finding> {
        let (layout, choices) = (&self.current.layout, &self.market.choices);
        let (machine, asked) = (&layout.machine, self.load * layout.tasks_per_machine);
        let idle_cpu = 1.0 - f64::from(asked.cpu) / f64::from(machine.cpus);
        let idle_memory = 1.0 - asked.memory.0 as f64 / machine.usable.0 as f64;
        let (code, used, all, line) = if idle_cpu >= idle_memory {
            (
                "strands-cpu",
                f64::from(asked.cpu).to_string(),
                machine.cpus.to_string(),
                self.request.cpu.line,
            )
        } else {
            (
                "strands-memory",
                asked.memory.whole_mib().to_string(),
                machine.usable.to_string(),
                self.request.memory.line,
            )
        };
        if idle_cpu.max(idle_memory) < STRANDED_SHARE {
            return None;
        }
        let message = format!(
            "the tasks on each {} ask for {used} of its {all}, and the rest is paid for too",
            machine.name
        );
        let cost = |layout: &Layout| layout.extra_cost_per_task(choices.concurrency);
        let cheaper = choices
            .cheapest(self.load)
            .and_then(|other| Some((cost(layout)?, cost(&other)?, other.machine)));
        let finding = match cheaper.filter(|(now, lower, _)| now.saved_by(*lower) >= WORTHWHILE_SAVING) {
            Some((now, lower, other)) => Finding::warning(code, message).fix(format!(
                "if the request is all that a task needs, {} holds it for {lower} a task-hour instead of {now}",
                other.name
            )),
            None => Finding::note(code, message).fix("no cheaper type holds the request, so let the tasks use the rest"),
        };
        Some(finding.at(line))
    }
}
