//! A cluster job's new slots and memory. There is no machine to choose, only arithmetic to get right.

use snugfit_proto::{Bytes, MilliCpu};

use super::{Advice, Decision, Stated, WORTHWHILE_SAVING, caveats};
use crate::{
    finding::Finding,
    placement::Demand,
    platform::{Amount, Booking, Change, Per, Spread},
    render::counted,
    sizing::{Measure, Target},
};

/// What history says, in as little as a snapshot has to keep.
#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) memory: Vec<(Measure, Target<Bytes>)>,
    pub(crate) cpu: Option<Target<MilliCpu>>,
    /// The most that a run which succeeded was granted.
    pub(crate) slots_had: Option<u32>,
    /// A command line may go on giving the job these, whatever the script says.
    pub(crate) newest_slots: Option<u32>,
}

pub(crate) fn decide(booking: &Booking, stated: Stated, needs: &Needs) -> Advice {
    let mut rebooking = Rebooking {
        booking,
        stated,
        needs,
        findings: Vec::new(),
    };
    match rebooking.decide() {
        Ok(decision) => Advice::new(decision, rebooking.findings),
        Err(why) => Advice::new(Decision::NoAdvice, [vec![why], rebooking.findings].concat()),
    }
}

struct Rebooking<'a> {
    booking: &'a Booking,
    stated: Stated,
    needs: &'a Needs,
    findings: Vec<Finding>,
}

impl Rebooking<'_> {
    fn decide(&mut self) -> Result<Decision, Finding> {
        if self.stated.moves_anyway() {
            let message = "a cluster's scheduler chooses the host, so --machine, --fill and --pin do not apply";
            return Err(Finding::error("machine-refused", message));
        }
        let (booking, now) = (self.booking, self.booking.slots.count.get());
        let new_slots = self.new_slots();
        let slots = new_slots.or(now);
        let mut amounts = Vec::new();
        for (index, amount) in booking.amounts.iter().enumerate() {
            let is_by_default = index > 0 && amount.value.written().is_none();
            amounts.push(match self.new_value(amount, slots, new_slots.is_some()) {
                // The user has not asked for it, so it is written only to keep it from killing the job.
                Ok(value) if is_by_default => {
                    value.filter(|&value| Some(value) > amount.value.get())
                }
                Ok(value) => value,
                Err(why) if index > 0 && why.code == "site-unknown" && new_slots.is_none() => {
                    let message = format!("{} stays as it is: {}", amount.name, why.message);
                    self.findings
                        .push(Finding::warning(why.code, message).at(amount.value.line));
                    None
                }
                Err(why) => return Err(why),
            });
        }
        if new_slots.is_none() && amounts.iter().all(Option::is_none) {
            return Ok(Decision::Keep);
        }
        let whole = booking
            .amounts
            .first()
            .zip(amounts.first())
            .and_then(|(amount, new)| {
                Some(new.or(amount.value.get())? * booking.times(amount, slots)?)
            });
        let request = Demand {
            memory: whole.unwrap_or_default(),
            cpu: MilliCpu::cpus(slots.unwrap_or_default()),
        };
        Ok(Decision::Change(Change {
            amounts,
            slots: new_slots,
            ..Change::none(request)
        }))
    }

    /// `None` leaves them as they are.
    fn new_slots(&mut self) -> Option<u32> {
        let Booking {
            slots,
            threads,
            follows_slots,
            amounts,
            ..
        } = self.booking;
        let (now, noun) = (slots.count.get(), slots.noun);
        let whole = |cpu: MilliCpu| cpu.0.div_ceil(1000).max(1);
        if let Some(cpu) = self.stated.cpu {
            let count = whole(cpu).next_multiple_of(slots.step);
            self.findings.extend(
                (MilliCpu::cpus(count) != cpu).then(|| caveats::cpu_rounded(MilliCpu::cpus(count))),
            );
            return (Some(count) != now || slots.most.is_some()).then_some(count);
        }
        let (target, now) = (self.needs.cpu?, now?);
        let (least, ample) = (
            whole(target.least),
            whole(target.ample).next_multiple_of(slots.step),
        );
        let is_free = !slots.are_fixed
            && slots.most.is_none()
            && amounts.iter().all(|own| own.per != Per::Unknown);
        let mut remark = |finding: Finding| self.findings.push(finding.at(slots.count.line));
        if least > slots.most.unwrap_or(now) && (!is_free || *follows_slots) {
            let message = format!(
                "the job uses about {least} CPUs, and asks for {}",
                counted(now, noun)
            );
            remark(
                Finding::warning("uses-more-cpus", message)
                    .fix(format!("--cpus {least} asks for them")),
            );
            None
        } else if least > now {
            is_free.then_some(ample)
        } else if !target.may_lower || ample >= slots.most.unwrap_or(now) {
            None
        } else if !is_free {
            let message = format!(
                "{} would do for the CPU use measured; --cpus {ample} asks for that",
                counted(ample, noun)
            );
            remark(Finding::note("slots-kept", message));
            None
        } else if let Some(threads) = threads.as_ref().filter(|threads| threads.count > ample) {
            let message = format!(
                "{} would do, but `{}` sets more threads; lower that too",
                counted(ample, noun),
                threads.words
            );
            self.findings
                .push(Finding::warning("thread-floor", message).at(threads.line));
            (threads.count < now).then_some(threads.count)
        } else {
            Some(ample)
        }
    }

    /// `None` leaves it as it is.
    fn new_value(
        &mut self,
        amount: &Amount,
        slots: Option<u32>,
        slots_change: bool,
    ) -> Result<Option<Bytes>, Finding> {
        let (booking, now) = (self.booking, amount.value.get());
        let Some(wanted) = self.wanted(amount, slots)? else {
            return self.carried_over(amount, slots, slots_change);
        };
        let Some((times, on_host)) = booking
            .times(amount, slots)
            .zip(booking.times_on_host(amount, slots))
        else {
            return Err(self.undecided(amount, wanted, slots));
        };
        let is_stated = self.stated.memory.is_some();
        let are_parts_equal =
            amount.per != Per::Slot || matches!(booking.slots.spread, Spread::Tasks { .. });
        let has_sized_steps = booking.has_sized_steps && amount.per == Per::Slot && times > 1;
        let sure_of = match self.needs.newest_slots {
            _ if is_stated || amount.per != Per::Slot => on_host,
            _ if has_sized_steps => 1,
            granted => granted.map_or(on_host, |granted| granted.min(on_host)),
        };
        let (safe, even) = (divided(wanted, sure_of), divided(wanted, times));
        if has_sized_steps {
            let message = format!(
                "a step gets {} only for its own CPUs, so one may have to hold all of it",
                amount.name
            );
            let finding = Finding::warning("slots-spread", message).at(amount.value.line);
            self.findings
                .push(finding.fix("--mem in its place gives every step the job's memory"));
        }
        let value = match now {
            _ if is_stated && are_parts_equal => even,
            // It has run with what it has, however it was spread.
            Some(now) if !is_stated => safe.min(now.max(even)),
            _ => safe,
        };
        if on_host < times {
            let message = format!(
                "the job may be spread over hosts, and one host gets as little as {}; {}",
                value * on_host,
                if value < safe {
                    "make sure that its part fits there"
                } else {
                    "so that has to hold all of it"
                }
            );
            let fix = "if it runs on one host, say so with --nodes=1 or a $pe_slots environment";
            self.findings.push(
                Finding::warning("slots-spread", message)
                    .at(amount.value.line)
                    .fix(fix),
            );
        }
        let saves_little = |now: Bytes| {
            !is_stated
                && !slots_change
                && (now.scaled(1.0 - WORTHWHILE_SAVING)..now).contains(&value)
        };
        Ok(Some(value).filter(|_| now.is_none_or(|now| now != value && !saves_little(now))))
    }

    /// What the job should have in all, if anything says so.
    fn wanted(&mut self, amount: &Amount, slots: Option<u32>) -> Result<Option<Bytes>, Finding> {
        let (booking, heap) = (self.booking, self.booking.heap.as_ref());
        // Where the site is unknown, the larger reading is the one that cannot kill.
        let now = booking.whole(amount).or(amount
            .value
            .get()
            .zip(booking.slots.count.get())
            .map(|(size, slots)| size * slots));
        if let Some(stated) = self.stated.memory {
            let broken =
                heap.and_then(|heap| Some((heap, heap.size.filter(|&size| stated <= size)?)));
            let Some((heap, size)) = broken.filter(|_| now.is_none_or(|now| stated < now)) else {
                return Ok(Some(stated));
            };
            let message = format!("{} is {size}, which {stated} cannot hold", heap.settings);
            return Err(Finding::error("memory-floor", message)
                .at(heap.line)
                .fix("lower that setting first"));
        }
        let Some(&(_, target)) = self
            .needs
            .memory
            .iter()
            .find(|(measure, _)| *measure == amount.measure)
        else {
            return Ok(None);
        };
        // More workers than any run had will take more memory.
        let workers = slots
            .zip(self.needs.slots_had)
            .filter(|&(new, had)| booking.follows_slots && new > had);
        let scaled = |size: Bytes| {
            workers.map_or(size, |(new, had)| {
                size.scaled(f64::from(new) / f64::from(had))
            })
        };
        let (least, ample) = (scaled(target.least), scaled(target.ample));
        if !target.may_lower {
            let at_most = booking.whole(amount).or(amount.value.get());
            return Ok(at_most.is_some_and(|now| now < least).then_some(ample));
        }
        let Some(heap) = heap.filter(|&heap| amount.floor_for(heap) > ample) else {
            return Ok(Some(ample));
        };
        // The job has never had more than it has now, so its settings cannot count on more.
        let floor = Some(amount.floor_for(heap))
            .filter(|&floor| heap.size.is_some() && now.is_none_or(|now| floor < now));
        let size = heap
            .size
            .map_or("an amount that a variable hides".into(), |size| {
                size.to_string()
            });
        let message = format!(
            "{} counts on {size}, so {} stays above that; lower it too, and {ample} would do",
            heap.settings, amount.name
        );
        self.findings
            .push(Finding::warning("memory-floor", message).at(heap.line));
        Ok(floor.or(now.filter(|&now| now < least).map(|_| ample)))
    }

    /// With fewer slots, the job has to keep the memory that it has in all.
    fn carried_over(
        &self,
        amount: &Amount,
        slots: Option<u32>,
        slots_change: bool,
    ) -> Result<Option<Bytes>, Finding> {
        let before = self.booking.slots.count.get();
        if !slots_change
            || slots > before
            || matches!(amount.per, Per::Job | Per::Host { .. })
            || slots == before
        {
            return Ok(None);
        }
        match (amount.value.get(), self.booking.whole(amount), slots) {
            (_, Some(whole), Some(slots)) => Ok(Some(divided(whole, slots))),
            (None, ..) if !amount.value.is_placeholder() => {
                let message = "the site's default memory may be for each slot, so fewer slots could shrink it; give --memory too";
                Err(Finding::error("request-unknown", message).at(amount.value.line))
            }
            _ => {
                let message = format!(
                    "fewer slots may shrink what {} gives in all; give --memory or --consumable too",
                    amount.name
                );
                Err(Finding::error("site-unknown", message).at(amount.value.line))
            }
        }
    }

    /// Both answers, and what would decide between them.
    fn undecided(&mut self, amount: &Amount, wanted: Bytes, slots: Option<u32>) -> Finding {
        let Some(slots) = slots else {
            let message = format!(
                "the job needs {wanted} in all, and a placeholder hides what to divide that by; give --cpus"
            );
            return Finding::error("request-unknown", message).at(self.booking.slots.count.line);
        };
        let (name, [each, whole]) = (
            &amount.name,
            [slots, 1].map(|parts| divided(wanted, parts).whole_mib()),
        );
        let (message, fix) = if amount.per == Per::Unknown {
            self.findings.push(amount.consumable_job_note());
            (
                format!(
                    "write {name}={each}M if the site counts it per slot (consumable YES or NO) and the {slots} slots are on one host, but {name}={whole}M if per job (JOB)"
                ),
                "give --consumable yes, job or no, or `qconf -sc` and `qconf -sp NAME` as --context",
            )
        } else {
            (
                format!(
                    "write {name}={each}M if all {slots} slots are on one host, but {name}={whole}M if they may be spread"
                ),
                "give `qconf -sp NAME` as --context, or --consumable yes if they are on one host",
            )
        };
        Finding::error("site-unknown", message)
            .at(amount.value.line)
            .fix(fix)
    }
}

/// Rounded up to whole MiB.
fn divided(whole: Bytes, parts: u32) -> Bytes {
    Bytes::mib(whole.whole_mib().div_ceil(parts.max(1).into()))
}
