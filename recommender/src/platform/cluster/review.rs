//! What a script's request comes to on the site's hosts, as it stands or with a change made.

use std::collections::BTreeMap;

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    placement::{Per, RequestField, SchedulerRequest, Spread},
    request::Change,
    resource::Measure,
    wording::counted,
};
use snugfit_proto::{Bytes, Scheduler};

/// A job that takes this much more of a host's memory than of its CPUs leaves CPUs idle.
const BLOCKING_SHARE: f64 = 0.25;

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) cpus: u32,
    pub(crate) memory: Bytes,
    /// What the administrator lets jobs book of a resource, where that is known.
    pub(crate) capacities: BTreeMap<String, Bytes>,
}

impl Host {
    fn offers(&self, amount: &RequestField) -> Bytes {
        self.capacities
            .get(&amount.name)
            .copied()
            .unwrap_or(self.memory)
    }
}

pub(super) struct Review<'a> {
    pub(super) scheduler: Scheduler,
    pub(super) booking: &'a SchedulerRequest,
    pub(super) hosts: &'a [Host],
    pub(super) most_per_slot: Option<Bytes>,
    pub(super) change: Option<&'a Change>,
}

impl Review<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, amount) in self.booking.fields.iter().enumerate() {
            let new = self
                .change
                .and_then(|change| *change.field_values.get(index)?);
            let Some(value) = new.or(amount.value.get()) else {
                continue;
            };
            let misfit = self.misfit(amount, value);
            let blocked = if misfit.is_none() {
                self.blocked_host(amount, value)
            } else {
                None
            };
            let told_once = [
                self.total(amount, value),
                self.for_the_administrator(amount),
                self.over_the_slots_share(amount, value),
            ];
            let told_once = told_once.into_iter().filter(|_| index == 0);
            let own = [misfit, blocked].into_iter().chain(told_once).flatten();
            findings.extend(own.map(|finding| finding.at(amount.value.line)));
            findings.extend(self.heap_too_large(amount, value));
        }
        findings.extend(
            [self.too_many_slots(), self.too_many_threads()]
                .into_iter()
                .flatten(),
        );
        findings
    }

    fn slots(&self) -> Option<u32> {
        self.change
            .and_then(|change| change.slots)
            .or(self.booking.slots.count.get())
    }

    /// The top of a range that stays.
    fn most_slots(&self) -> Option<u32> {
        self.booking
            .slots
            .range_end
            .filter(|_| self.change.is_none_or(|change| change.slots.is_none()))
    }

    fn on_one_host(&self, amount: &RequestField, value: Bytes) -> Option<(u32, Bytes)> {
        let times = self.booking.multiplier_on_host(amount, self.slots())?;
        Some((times, value * times))
    }

    fn total(&self, amount: &RequestField, value: Bytes) -> Option<Finding> {
        let (name, noun, slots) = (&amount.name, self.booking.slots.noun, self.slots()?);
        let verb = if amount.is_reserved == Some(true) {
            "book"
        } else {
            "get"
        };
        let note = |message| Finding::new(Code::PerTaskTotal, message);
        Some(match (amount.per, self.most_slots()) {
            (Per::Slot, Some(most)) => {
                let top = match most {
                    u32::MAX => "each further one adds as much again".into(),
                    most => format!("{most} would {verb} {}", value * most),
                };
                let message = format!(
                    "{name} is per {noun} and has to hold at the fewest: {} {verb} {}, and {top}. A fixed count avoids that",
                    counted(slots, noun),
                    value * slots
                );
                Finding::new(Code::SlotRange, message)
                    .fix("ask for one number of slots, as --cpus does")
            }
            (Per::Slot, None) if slots > 1 => note(format!(
                "{name} is per {noun}: {slots} {noun}s of {value} {verb} {}",
                value * slots
            ))
            .fix(format!(
                "make sure that the job needs that much in all, and not {value}"
            )),
            (Per::Job, _) if slots > 1 && amount.is_reserved == Some(true) => note(format!(
                "{name} is per job here: {value} is booked once, and limits each process"
            ))
            .fix("do not divide it by the slots"),
            (Per::Unknown, _) if slots > 1 && self.change.is_none() => {
                let message = format!(
                    "{name} books {} if the site counts it per slot, and {value} if per job",
                    value * slots
                );
                Finding::with_severity(Code::SiteUnknown, Severity::Warning, message)
                    .fix("give --consumable, or `qconf -sc` as --context")
            }
            _ => return None,
        })
    }

    fn for_the_administrator(&self, amount: &RequestField) -> Option<Finding> {
        let is_multiplied = matches!(amount.per, Per::Slot) && amount.is_reserved == Some(true);
        (self.scheduler == Scheduler::GridEngine && is_multiplied && self.slots()? > 1)
            .then(|| super::wording::consumable_job_note(amount))
    }

    fn misfit(&self, amount: &RequestField, value: Bytes) -> Option<Finding> {
        let largest = self.hosts.iter().max_by_key(|host| host.offers(amount))?;
        let (name, offered) = (&amount.name, largest.offers(amount));
        let known = self.on_one_host(amount, value);
        let at_worst = || self.slots().map(|slots| (slots, value * slots));
        let (times, wanted) = known
            .or_else(at_worst)
            .filter(|_| amount.is_reserved != Some(false))?;
        let is_certain = amount.is_reserved == Some(true) && (known.is_some() || value > offered);
        let sum = match times {
            1 => format!("{name} asks a host for {wanted}"),
            _ => format!("{name} is multiplied: {times} × {value} = {wanted} on one host"),
        };
        let fate = match (is_certain, self.scheduler) {
            (false, _) => "so the job may never start",
            (true, Scheduler::Slurm) => "so sbatch refuses the job",
            (true, Scheduler::GridEngine) => {
                "so the job waits for ever, with a reason that never mentions memory"
            }
        };
        let message = format!(
            "{sum}, and the largest, {}, offers {}, {fate}",
            largest.name,
            offered.floored_to_mib()
        );
        let most = Bytes(offered.0 / u64::from(times.max(1))).floored_to_mib();
        (wanted > offered).then(|| {
            Finding::refusal(Code::NoHostFits, is_certain, message).fix(format!(
                "ask for at most {most}; `recommend FILE --memory SIZE` divides a whole size"
            ))
        })
    }

    /// Even on the host where it does least harm.
    fn blocked_host(&self, amount: &RequestField, value: Bytes) -> Option<Finding> {
        let (_, wanted) = self
            .on_one_host(amount, value)
            .filter(|_| amount.is_reserved == Some(true))?;
        let slots = self
            .slots()
            .filter(|_| self.booking.slots.spread == Spread::OneHost)?;
        let share = |host: &Host| wanted.0 as f64 / host.offers(amount).0 as f64;
        let excess = |host: &Host| share(host) - f64::from(slots) / f64::from(host.cpus);
        let fitting = self
            .hosts
            .iter()
            .filter(|host| wanted <= host.offers(amount) && host.cpus > 0);
        let host = fitting.min_by(|a, b| excess(a).total_cmp(&excess(b)))?;
        let message = format!(
            "{wanted} is {:.0}% of {}'s memory, for {slots} of its {} CPUs, so about {:.0} more are blocked",
            share(host) * 100.0,
            host.name,
            host.cpus,
            (excess(host) * f64::from(host.cpus)).ceil()
        );
        (excess(host) >= BLOCKING_SHARE).then(|| {
            Finding::new(Code::BlocksHost, message)
                .fix("expect to wait until a host has that much free")
        })
    }

    fn over_the_slots_share(&self, amount: &RequestField, value: Bytes) -> Option<Finding> {
        let (most, slots) = (self.most_per_slot?, self.slots()?);
        let whole = value * self.booking.multiplier(amount, Some(slots))?;
        let message = format!(
            "the site gives at most {most} for each CPU, so Slurm may add CPUs to cover {whole}"
        );
        (whole > most * slots)
            .then(|| Finding::new(Code::CpusRaised, message).fix("count on being charged for them"))
    }

    fn heap_too_large(&self, amount: &RequestField, value: Bytes) -> Option<Finding> {
        let (heap, (_, limit)) = (
            self.booking.heap.as_ref()?,
            self.on_one_host(amount, value)?,
        );
        let (size, needed) = (heap.size?, amount.needed_for(heap)?);
        let beyond = if matches!(amount.measure, Measure::AddressSpace { .. }) {
            " of address space"
        } else {
            ""
        };
        let message = format!(
            "{} of {size} takes about {needed}{beyond}, and {} gives {limit}",
            heap.settings, amount.name
        );
        let finding = Finding::new(Code::MemoryFloor, message).at(heap.line);
        (limit < needed).then(|| finding.fix("lower that setting, or raise the request"))
    }

    /// A queue may offer more slots than its host has CPUs, and a Slurm node never does.
    fn too_many_slots(&self) -> Option<Finding> {
        let slots = self
            .slots()
            .filter(|_| self.booking.slots.spread == Spread::OneHost)?;
        let largest = self
            .hosts
            .iter()
            .max_by_key(|host| host.cpus)
            .filter(|host| host.cpus < slots)?;
        let message = format!(
            "the job asks one host for {}, and the largest, {}, has {}{}",
            counted(slots, self.booking.slots.noun),
            largest.name,
            counted(largest.cpus, "CPU"),
            if self.scheduler == Scheduler::Slurm {
                ""
            } else {
                ", so it starts only if a queue has more slots than CPUs"
            }
        );
        let finding = Finding::refusal(
            Code::NoHostFits,
            self.scheduler == Scheduler::Slurm,
            message,
        );
        Some(
            finding
                .at(self.booking.slots.count.line)
                .fix(format!("ask for at most {}", largest.cpus)),
        )
    }

    fn too_many_threads(&self) -> Option<Finding> {
        let (threads, slots) = (self.booking.threads.as_ref()?, self.slots()?);
        let message = format!(
            "`{}` looks like more threads than the job's {}",
            threads.words,
            counted(slots, self.booking.slots.noun)
        );
        let variable = match self.scheduler {
            Scheduler::GridEngine => "$NSLOTS",
            Scheduler::Slurm => "$SLURM_CPUS_PER_TASK",
        };
        (threads.count > slots).then(|| {
            Finding::new(Code::ThreadFloor, message)
                .at(threads.line)
                .fix(format!("if so, write {variable} there"))
        })
    }
}
