//! What a workload's runs requested, what they used, and what the advice would have given them.

use std::{collections::BTreeMap, ops::Add};

use snugfit_proto::{Bytes, MilliCpu, Profile};

use super::{Breakdown, Comparison, Rate};
use crate::{
    advice::{Plan, ResourceRequest, decide},
    resource::{Quantity, Resource},
    sizing::{Sizing, is_complete},
};

/// A request below this multiple of the expected peak puts the next run at risk.
const RISKY_MARGIN: f64 = 1.05;

/// Memory and CPUs that were held for some time, and their cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub gib_hours: f64,
    pub cpu_hours: f64,
    pub usd: f64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            gib_hours: self.gib_hours + other.gib_hours,
            cpu_hours: self.cpu_hours + other.cpu_hours,
            usd: self.usd + other.usd,
        }
    }
}

/// Sums over the runs whose request is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub runs: usize,
    /// What the runs requested when they ran.
    pub requested: Usage,
    pub used: Usage,
    /// What the same hours would take under the present request.
    pub current: Usage,
    /// What the same hours would take under the advice.
    pub advised: Usage,
}

impl Totals {
    /// Returns the dollars that the advice would still save over the present request. This is
    /// negative if it would cost more.
    pub fn saving(&self) -> f64 {
        self.current.usd - self.advised.usd
    }

    /// Returns the dollars that were paid for what was requested and not used.
    pub fn waste(&self) -> f64 {
        (self.requested.usd - self.used.usd).max(0.0)
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            runs: self.runs + other.runs,
            requested: self.requested + other.requested,
            used: self.used + other.used,
            current: self.current + other.current,
            advised: self.advised + other.advised,
        }
    }
}

/// A job file's request as it stands, and as the advice leaves it.
#[derive(Clone, Copy)]
pub struct JobPlans<'a> {
    pub current: &'a Plan,
    /// The advised plan, or `None` if the advice changes nothing.
    pub advised: Option<&'a Plan>,
}

/// The requests, the use and the advice of one workload.
pub struct Spending {
    pub sizing: Sizing,
    /// The memory that the job file requests, or else that the newest run requested.
    pub request: Option<Bytes>,
    /// The memory that is advised in place of that request.
    pub advised: Option<Bytes>,
    pub totals: Totals,
    /// The same totals for each user, account and partition, and for the runs that name none.
    pub shares: BTreeMap<(Breakdown, Option<String>), Totals>,
    /// The newest change to the workload's size, if there was one.
    pub change: Option<Comparison>,
    /// The dollars that this change has saved so far, if they are known.
    pub saved: Option<f64>,
}

impl Spending {
    /// Adds up `runs`, which are ordered newest first, and to which `change` was the newest change. A
    /// run that recorded neither a request nor a limit is taken to have had that of the `job` file.
    pub fn new(
        runs: &[Profile],
        sizing: Sizing,
        change: Option<Comparison>,
        job: Option<JobPlans<'_>>,
        rate: &Rate,
    ) -> Self {
        let cost = change.as_ref().and_then(|change| change.cost(rate));
        let accounts = Accounts {
            sizing: &sizing,
            change: change.as_ref(),
            job,
            rate,
        };
        let (mut totals, mut shares) = (Totals::default(), BTreeMap::new());
        for run in runs {
            let Some(of_run) = accounts.totals_of(run) else {
                continue;
            };
            totals = totals + of_run;
            for breakdown in Breakdown::ALL {
                let key = (breakdown, breakdown.value_of(run).map(String::from));
                let share = shares.entry(key).or_default();
                *share = of_run + *share;
            }
        }
        let request = accounts
            .memory_in_file()
            .or_else(|| runs.iter().find_map(|run| accounts.requested_memory(run)));
        let advised = match sizing.estimate(Resource::Memory) {
            // With no request to compare it with, even a lower bound is the best that can be
            // advised.
            Some(estimate) => {
                let current = request.map_or(estimate.recommended, Quantity::from);
                accounts.advised(Resource::Memory, current).bytes()
            }
            None => None,
        };
        Self {
            sizing,
            request,
            advised,
            totals,
            shares,
            change,
            saved: cost.map(|cost| cost.saved),
        }
    }

    /// Returns why the workload's next run may be killed for memory, if there is a reason.
    pub fn risk(&self) -> Option<String> {
        let memory = self.sizing.memory()?;
        let recommended = self.sizing.estimate(Resource::Memory)?.recommended;
        if let Some(size) = memory.killed_at
            && self
                .request
                .is_none_or(|request| Quantity::from(request) < recommended)
        {
            return Some(format!(
                "a run was killed at {size}, and none has got further"
            ));
        }
        let request = self.request?;
        (request < memory.expected.scaled(RISKY_MARGIN))
            .then(|| format!("it has reached {}, of a request of {request}", memory.peak))
    }
}

/// What is needed to price the runs of one workload.
struct Accounts<'a> {
    sizing: &'a Sizing,
    change: Option<&'a Comparison>,
    job: Option<JobPlans<'a>>,
    rate: &'a Rate,
}

impl Accounts<'_> {
    fn memory_in_file(&self) -> Option<Bytes> {
        self.job?.current.resources.memory()
    }

    fn requested_memory(&self, run: &Profile) -> Option<Bytes> {
        run.allowance.granted_memory().or(self.memory_in_file())
    }

    fn cpus_in_file(&self) -> Option<MilliCpu> {
        self.job?.current.resources.cpu()
    }

    /// Returns the memory and CPUs that a task like `run` would request today, where they are known
    /// to differ from its own. The job file comes first, and then the newest change.
    fn current_request(&self, run: &Profile) -> (Option<Bytes>, Option<MilliCpu>) {
        let mut memory = self.memory_in_file();
        let mut cpus = self.cpus_in_file();
        if let Some(change) = self.change
            && run.started_at <= change.changed_at
        {
            memory = memory.or(change.after.setup.memory);
            cpus = cpus.or(change.after.setup.cpus);
        }
        (memory, cpus)
    }

    fn requested_cpus(&self, run: &Profile) -> Option<MilliCpu> {
        run.granted_cpus()
            .or(self.cpus_in_file())
            .filter(|&cpus| cpus > MilliCpu(0))
    }

    /// Returns what a task that requests `current` is advised to request. The advice for the job
    /// file comes first, because it also accounts for the machine and for the job's own settings.
    fn advised(&self, resource: Resource, current: Quantity) -> Quantity {
        if let Some(job) = self.job {
            let Some(advised) = job.advised else {
                return current;
            };
            if let Some(&for_file) = advised.resources.get(resource) {
                return for_file;
            }
        }
        let request = ResourceRequest::from_amount(Some(current));
        decide(request, None, self.sizing.estimate(resource))
            .map_or(current, |decision| decision.value)
    }

    /// CPUs that are not known are left out of the price.
    fn usage(&self, memory: Bytes, cpus: Option<MilliCpu>, hours: f64) -> Usage {
        let gib_hours = memory.gib() * hours;
        let cpu_hours = cpus.map_or(0.0, |cpus| f64::from(cpus) * hours);
        Usage {
            gib_hours,
            cpu_hours,
            usd: self.rate.prices.cost(gib_hours, cpu_hours),
        }
    }

    /// Prices one run, or returns `None` if its request is not known.
    fn totals_of(&self, run: &Profile) -> Option<Totals> {
        let memory = self.requested_memory(run)?;
        let cpus = self.requested_cpus(run);
        let hours = f64::from(run.duration) / 3600.0;

        // What was not measured counts as used, so that the waste is never overstated.
        let used_memory = run.memory.peak.unwrap_or(memory);
        let used_cpus = cpus.map(|cpus| run.cpu.mean.map_or(cpus, |mean| mean.min(cpus)));
        let (current_memory, current_cpus) = self.current_request(run);
        let current_memory = current_memory.unwrap_or(memory);
        let current_cpus = cpus.map(|cpus| current_cpus.unwrap_or(cpus));
        let advised_memory = self
            .advised(Resource::Memory, current_memory.into())
            .bytes()?;
        let advised_cpus =
            current_cpus.and_then(|cpus| self.advised(Resource::Cpu, cpus.into()).cpus());
        let mut totals = Totals {
            runs: 1,
            requested: self.usage(memory, cpus, hours),
            used: self.usage(used_memory, used_cpus, hours),
            current: self.usage(current_memory, current_cpus, hours),
            advised: self.usage(advised_memory, advised_cpus, hours),
        };

        // The job file's request is priced on that file's own machines, as is a run that had it.
        if let Some(job) = self.job
            && let Some(current) = job.current.cost()
            && let Some(advised) = job.advised.unwrap_or(job.current).cost()
        {
            totals.current.usd = current.0 * hours;
            totals.advised.usd = advised.0 * hours;
            if self.memory_in_file() == Some(memory) && cpus == current_cpus {
                totals.used.usd *= totals.current.usd / totals.requested.usd.max(f64::MIN_POSITIVE);
                totals.requested.usd = totals.current.usd;
            }
        }
        Some(totals)
    }
}

/// Returns the success with the median peak, and then the run with the highest peak if that is
/// another.
pub fn typical_and_worst(runs: &[Profile]) -> [Option<&Profile>; 2] {
    let mut successes: Vec<_> = runs.iter().filter(|run| is_complete(run)).collect();
    successes.sort_by_key(|run| run.memory.peak);
    let typical = successes
        .get(successes.len().saturating_sub(1) / 2)
        .copied();
    let worst = runs.iter().max_by_key(|run| run.memory.peak);
    match (typical, worst) {
        (Some(typical), Some(worst)) if typical.id == worst.id => [Some(typical), None],
        _ => [typical, worst],
    }
}
