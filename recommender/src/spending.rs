//! What a workload's runs asked for, what they used, and what the advice would have given them. Pure.

use std::ops::Add;

use snugfit_proto::{Bytes, MilliCpu, Profile, Scheduler, Workload};

use crate::{
    catalog::{Machine, Origin},
    report::{Plan, Report, Status},
    sizing::{CPU_AS_MEMORY, Goal, Measure, Sizing, is_complete},
};

/// What memory and CPUs cost where no job file names a machine.
pub(crate) struct Rate {
    usd_per_gib_hour: f64,
    pub(crate) machine: String,
    pub(crate) origin: Origin,
}

impl Rate {
    pub(crate) fn of(machine: &Machine) -> Option<Self> {
        let price = machine.price.as_ref()?;
        let usd_per_gib_hour = price.hourly.0
            / (machine.memory().gib() + f64::from(machine.cpus) * CPU_AS_MEMORY.gib());
        Some(Self {
            usd_per_gib_hour,
            machine: machine.name.clone(),
            origin: (*price.origin).clone(),
        })
    }

    fn hold(&self, memory: Bytes, cpus: MilliCpu, hours: f64) -> Holding {
        let (gib_hours, cpu_hours) = (memory.gib() * hours, f64::from(cpus) * hours);
        Holding {
            gib_hours,
            cpu_hours,
            usd: (gib_hours + cpu_hours * CPU_AS_MEMORY.gib()) * self.usd_per_gib_hour,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holding {
    pub(crate) gib_hours: f64,
    pub(crate) cpu_hours: f64,
    pub(crate) usd: f64,
}

impl Add for Holding {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            gib_hours: self.gib_hours + other.gib_hours,
            cpu_hours: self.cpu_hours + other.cpu_hours,
            usd: self.usd + other.usd,
        }
    }
}

/// Over the runs whose request is known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) runs: usize,
    pub(crate) requested: Holding,
    pub(crate) used: Holding,
    pub(crate) advised: Holding,
}

impl Ledger {
    pub(crate) fn saving(&self) -> f64 {
        self.requested.usd - self.advised.usd
    }

    pub(crate) fn waste(&self) -> f64 {
        (self.requested.usd - self.used.usd).max(0.0)
    }
}

impl Add for Ledger {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (requested, used, advised) = (
            self.requested + other.requested,
            self.used + other.used,
            self.advised + other.advised,
        );
        Self {
            runs: self.runs + other.runs,
            requested,
            used,
            advised,
        }
    }
}

pub(crate) struct Spending<'a> {
    pub(crate) workload: Workload,
    pub(crate) sizing: Sizing,
    /// The job file's, or else the newest run's.
    pub(crate) request: Option<Bytes>,
    pub(crate) advised: Option<Bytes>,
    pub(crate) ledger: Ledger,
    pub(crate) files: Vec<&'a Report>,
}

impl<'a> Spending<'a> {
    /// `runs` are newest first. Those with no request of their own are taken to have had the job file's.
    pub(crate) fn of(
        workload: Workload,
        runs: &[Profile],
        goal: Goal,
        files: Vec<&'a Report>,
        rate: &Rate,
    ) -> Self {
        let sizing = files.first().map_or_else(
            || Sizing::of(runs, &[measure(runs)], goal),
            |file| file.sizing.clone(),
        );
        let now = files.first().and_then(|file| file.current.as_ref());
        let after = files.first().and_then(|file| {
            if file.status == Status::Change {
                file.recommended.as_ref()
            } else {
                now
            }
        });
        let in_file = now.and_then(|plan| plan.memory);
        let asked = |run: &Profile| {
            run.allowance
                .requested_memory
                .or(in_file)
                .or(run.allowance.limit_memory)
        };
        let advised = |request: Option<Bytes>| {
            let target = sizing.memory.as_ref()?.target;
            let measured = if target.may_lower {
                target.ample
            } else {
                target.ample.max(request.unwrap_or_default())
            };
            Some(after.and_then(|plan| plan.memory).unwrap_or(measured))
        };
        let entry = |run: &Profile| {
            let (request, hours) = (asked(run)?, f64::from(run.duration) / 3600.0);
            let cpus = run
                .allowance
                .requested_cpus
                .or(now.and_then(|plan| plan.cpu))
                .unwrap_or_default();
            let measured = sizing
                .cpu
                .filter(|cpu| cpu.target.may_lower)
                .map(|cpu| cpu.target.ample);
            let new_cpus = after
                .and_then(|plan| plan.cpu)
                .or(measured)
                .filter(|_| cpus > MilliCpu(0));
            // What was not measured counts as used.
            let mut ledger = Ledger {
                runs: 1,
                requested: rate.hold(request, cpus, hours),
                used: rate.hold(
                    run.memory.peak.unwrap_or(request),
                    run.cpu.mean.unwrap_or(cpus).min(cpus),
                    hours,
                ),
                advised: rate.hold(
                    advised(Some(request)).unwrap_or(request),
                    new_cpus.unwrap_or(cpus),
                    hours,
                ),
            };
            let cost = |plan: Option<&Plan>| {
                Some(plan?.cost?.0 * hours).filter(|_| in_file == Some(request))
            };
            if let Some((before, after)) = cost(now).zip(cost(after)) {
                ledger.used.usd *= before / ledger.requested.usd.max(f64::MIN_POSITIVE);
                (ledger.requested.usd, ledger.advised.usd) = (before, after);
            }
            Some(ledger)
        };
        let ledger = runs
            .iter()
            .filter_map(entry)
            .fold(Ledger::default(), Ledger::add);
        let request = in_file.or_else(|| runs.iter().find_map(asked));
        Self {
            workload,
            advised: advised(request),
            request,
            sizing,
            ledger,
            files,
        }
    }

    /// Why its next run may be killed for memory.
    pub(crate) fn risk(&self) -> Option<String> {
        let memory = self.sizing.memory.as_ref()?;
        match (memory.killed_at, self.request) {
            (Some(size), request)
                if request.is_none_or(|request| request < memory.target.ample) =>
            {
                Some(format!(
                    "a run was killed at {size}, and none has got further"
                ))
            }
            (_, Some(request)) if request < memory.expected.scaled(1.05) => Some(format!(
                "it has reached {}, of a request of {request}",
                memory.peak
            )),
            _ => None,
        }
    }
}

/// With no job file to tell, the one that cannot kill the job.
fn measure(runs: &[Profile]) -> Measure {
    match runs.first().map(|run| run.platform.as_str()) {
        Some(platform) if platform == Scheduler::GridEngine.platform() => {
            Measure::AddressSpace { is_summed: true }
        }
        Some(platform) if platform == Scheduler::Slurm.platform() => Measure::SummedRss,
        _ => Measure::Need,
    }
}

/// The success with the median peak, and the run with the highest.
pub(crate) fn typical_and_worst(runs: &[Profile]) -> [Option<&Profile>; 2] {
    let mut successes: Vec<_> = runs.iter().filter(|run| is_complete(run)).collect();
    successes.sort_by_key(|run| run.memory.peak);
    let typical = successes
        .get(successes.len().saturating_sub(1) / 2)
        .copied();
    let worst = runs.iter().max_by_key(|run| run.memory.peak);
    [
        typical,
        worst.filter(|worst| typical.is_none_or(|typical| typical.id != worst.id)),
    ]
}
