//! This module reports what a script's request comes to on the site's hosts, either as the script
//! stands or with a change made.

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{Per, RequestField, SchedulerRequest, Spread},
    request::Change,
    resource::Measure,
    wording::counted,
};
use snugfit_proto::Bytes;

use super::{
    dialect::Dialect,
    site::{Host, OPEN_RANGE_END, Resolution, ReviewedField},
};

/// A job is said to block a host if its share of the host's memory exceeds its share of the host's
/// CPUs by this much, because other jobs then lack the memory to use the remaining CPUs.
const BLOCKING_SHARE: f64 = 0.25;

pub(super) struct Review<'a> {
    dialect: &'a dyn Dialect,
    resolution: &'a Resolution,
    request: &'a SchedulerRequest,
    change: Option<&'a Change>,
    /// The fewest slots that the job can get once the change is made, if that is known.
    slots: Option<u32>,
    /// The most slots that the job can get, if it still requests a range once the change is made.
    range_end: Option<u32>,
}

impl<'a> Review<'a> {
    pub(super) fn new(
        dialect: &'a dyn Dialect,
        resolution: &'a Resolution,
        change: Option<&'a Change>,
    ) -> Self {
        let request = &*resolution.request;
        let (slots, range_end) = match change.and_then(|change| change.slots) {
            Some(new_count) => (Some(new_count), None),
            None => (request.slots.count.get(), request.slots.range_end),
        };
        Self {
            dialect,
            resolution,
            request,
            change,
            slots,
            range_end,
        }
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, field) in self.request.fields.iter().enumerate() {
            let Some(value) = self.new_value(index).or(field.value.get()) else {
                continue;
            };
            let mut about_field = Vec::new();
            match self.no_host_fits(field, value) {
                Some(finding) => about_field.push(finding),
                None => about_field.extend(self.blocked_host(field, value)),
            }
            // The arithmetic is explained only once, for the field that stands for the job's
            // memory.
            if index == 0
                && let Some(slots) = self.slots
            {
                about_field.extend(self.explain_total(field, value, slots));
                about_field.extend(self.more_hosts(field, value));
                about_field.extend((self.resolution.check_memory)(&ReviewedField {
                    request: self.request,
                    field,
                    value,
                    slots,
                    is_for_advice: self.change.is_some(),
                }));
            }
            for finding in about_field {
                findings.push(finding.at(field.value.line));
            }
            findings.extend(self.heap_too_large(field, value));
        }
        findings.extend(self.too_many_slots());
        findings.extend(self.too_many_threads());
        findings
    }

    /// Returns the value that the change gives the memory field at `index`, if it gives one.
    fn new_value(&self, index: usize) -> Option<Bytes> {
        *self.change?.field_values.get(index)?
    }

    /// Returns how many times the job is sure to get the field's value on the host of its script.
    fn multiplier_on_host(&self, field: &RequestField) -> Option<u32> {
        self.request.multiplier_on_host(field, self.slots)
    }

    /// Returns the job's slots if their number is known and they are all on one host.
    fn slots_on_one_host(&self) -> Option<u32> {
        match self.request.slots.spread {
            Spread::OneHost => self.slots,
            _ => None,
        }
    }

    /// Explains what the field gives the whole job, if the job can have more than one slot.
    fn explain_total(&self, field: &RequestField, value: Bytes, slots: u32) -> Option<Finding> {
        let name = &field.name;
        let noun = self.request.slots.noun;
        let is_reserved = field.is_reserved == Some(true);
        let verb = if is_reserved { "book" } else { "get" };
        let total = value * slots;
        let multiplied = |count: u32, noun: &str| {
            let total = value * count;
            let message =
                format!("{name} is per {noun}: {count} {noun}s of {value} {verb} {total}");
            let fix = format!("make sure that the job needs that much in all, and not {value}");
            Finding::new(Code::PerTaskTotal, message).fix(fix)
        };
        match (field.per, self.range_end) {
            (Per::Slot, Some(range_end)) => {
                let with_more_slots = if range_end == OPEN_RANGE_END {
                    "each further one adds as much again".into()
                } else {
                    format!("{range_end} would {verb} {}", value * range_end)
                };
                let message = format!(
                    "{name} is per {noun} and has to hold at the fewest: {} {verb} {total}, and \
                     {with_more_slots}. A fixed count avoids that",
                    counted(slots, noun)
                );
                let fix = "ask for one number of slots, as --cpus does";
                Some(Finding::new(Code::SlotRange, message).fix(fix))
            }
            (Per::Slot, None) if slots > 1 => Some(multiplied(slots, noun)),
            (Per::Gpu { in_all, .. }, _) if in_all > 1 => Some(multiplied(in_all, "GPU")),
            (Per::Job, _) if slots > 1 && is_reserved => {
                let message = format!(
                    "{name} is per job here: {value} is booked once, and limits each process"
                );
                Some(Finding::new(Code::PerTaskTotal, message).fix("do not divide it by the slots"))
            }
            _ => None,
        }
    }

    /// Returns a finding if the field asks one host for more memory than the largest host offers.
    fn no_host_fits(&self, field: &RequestField, value: Bytes) -> Option<Finding> {
        if field.is_reserved == Some(false) {
            return None;
        }
        let hosts = self.resolution.hosts.iter();
        let largest = hosts.max_by_key(|host| host.capacity_for(field))?;
        let capacity = largest.capacity_for(field);
        // If the multiplier is not known, the worst case is that every slot counts on one host.
        let known_multiplier = self.multiplier_on_host(field);
        let multiplier = known_multiplier.or(self.slots)?;
        let requested = value * multiplier;
        if requested <= capacity {
            return None;
        }

        let is_certain =
            field.is_reserved == Some(true) && (known_multiplier.is_some() || value > capacity);
        let name = &field.name;
        let arithmetic = if multiplier == 1 {
            format!("{name} asks a host for {requested}")
        } else {
            format!("{name} is multiplied: {multiplier} × {value} = {requested} on one host")
        };
        let fate = if is_certain {
            self.dialect.fate_of_oversized_job()
        } else {
            "the job may never start"
        };
        let message = format!(
            "{arithmetic}, and the largest, {}, offers {}, so {fate}",
            largest.name,
            capacity.floored_to_mib()
        );
        let largest_value = Bytes(capacity.0 / u64::from(multiplier.max(1))).floored_to_mib();
        let fix = match self.dialect.fix_for_misconfigured(largest) {
            Some(fix) => fix.into(),
            None => format!(
                "ask for at most {largest_value}; `recommend FILE --memory SIZE` divides a whole \
                 size"
            ),
        };
        Some(Finding::refusal(Code::NoHostFits, is_certain, message).fix(fix))
    }

    /// Returns a note if the change lets the job run on hosts that are too small for it now.
    fn more_hosts(&self, field: &RequestField, value: Bytes) -> Option<Finding> {
        if field.is_reserved != Some(true) {
            return None;
        }
        let unchanged = Self::new(self.dialect, self.resolution, None);
        let before = unchanged.count_fitting_hosts(field, field.value.get()?)?;
        let after = self.count_fitting_hosts(field, value)?;
        if after <= before {
            return None;
        }
        let message = format!(
            "the new request fits {after} of the {} that the job may use, and the old one fits \
             {before}",
            counted(self.resolution.hosts.len() as u64, "host")
        );
        Some(Finding::new(Code::MoreHostsFit, message))
    }

    fn count_fitting_hosts(&self, field: &RequestField, value: Bytes) -> Option<usize> {
        let (memory, slots) = (
            value * self.multiplier_on_host(field)?,
            self.slots_on_one_host()?,
        );
        let fits = |host: &&Host| memory <= host.capacity_for(field) && slots <= host.cpus;
        Some(self.resolution.hosts.iter().filter(fits).count())
    }

    /// Returns a finding if the job's memory would leave CPUs idle on every host that it fits. The
    /// finding describes the host on which the job does the least harm.
    fn blocked_host(&self, field: &RequestField, value: Bytes) -> Option<Finding> {
        if field.is_reserved != Some(true) {
            return None;
        }
        let requested = value * self.multiplier_on_host(field)?;
        let slots = self.slots_on_one_host()?;
        let memory_share = |host: &Host| requested.0 as f64 / host.capacity_for(field).0 as f64;
        let idle_share = |host: &Host| memory_share(host) - f64::from(slots) / f64::from(host.cpus);
        let hosts = self.resolution.hosts.iter();
        let host = hosts
            .filter(|host| requested <= host.capacity_for(field) && host.cpus > 0)
            .min_by(|a, b| idle_share(a).total_cmp(&idle_share(b)))?;
        let is_blocked = idle_share(host) >= BLOCKING_SHARE;
        if !is_blocked {
            return None;
        }
        let message = format!(
            "{requested} is {:.0}% of {}'s memory, for {slots} of its {} CPUs, so about {:.0} more \
             are blocked",
            memory_share(host) * 100.0,
            host.name,
            host.cpus,
            (idle_share(host) * f64::from(host.cpus)).ceil()
        );
        let fix = "expect to wait until a host has that much free";
        Some(Finding::new(Code::BlocksHost, message).fix(fix))
    }

    /// Returns a finding if a command's own setting, such as `-Xmx`, needs more than the field
    /// gives.
    fn heap_too_large(&self, field: &RequestField, value: Bytes) -> Option<Finding> {
        let heap = self.request.heap.as_ref()?;
        let size = heap.size?;
        let needed = field.needed_for(heap)?;
        let limit = value * self.multiplier_on_host(field)?;
        if limit >= needed {
            return None;
        }
        let measure = match field.measure {
            Measure::AddressSpace { .. } => " of address space",
            Measure::Need | Measure::SummedRss => "",
        };
        let message = format!(
            "{} of {size} takes about {needed}{measure}, and {} gives {limit}",
            heap.settings, field.name
        );
        let finding = Finding::new(Code::MemoryFloor, message).at(heap.line);
        Some(finding.fix("lower that setting, or raise the request"))
    }

    /// Returns a finding if the job asks one host for more slots than any host has CPUs.
    fn too_many_slots(&self) -> Option<Finding> {
        let slots = self.slots_on_one_host()?;
        let largest = self.resolution.hosts.iter().max_by_key(|host| host.cpus)?;
        if slots <= largest.cpus {
            return None;
        }
        let mut message = format!(
            "the job asks one host for {}, and the largest, {}, has {}",
            counted(slots, self.request.slots.noun),
            largest.name,
            counted(largest.cpus, "CPU")
        );
        let may_start = self.dialect.slots_may_exceed_cpus();
        if may_start {
            message += ", so it starts only if a queue has more slots than CPUs";
        }
        let finding = Finding::refusal(Code::NoHostFits, !may_start, message)
            .at(self.request.slots.count.line)
            .fix(format!("ask for at most {}", largest.cpus));
        Some(finding)
    }

    /// Returns a finding if a command sets more threads than the job has slots.
    fn too_many_threads(&self) -> Option<Finding> {
        let threads = self.request.threads.as_ref()?;
        let slots = self.slots?;
        if threads.count <= slots {
            return None;
        }
        let message = format!(
            "`{}` looks like more threads than the job's {}",
            threads.words,
            counted(slots, self.request.slots.noun)
        );
        let variable = self.dialect.thread_count_variable();
        let finding = Finding::new(Code::ThreadFloor, message).at(threads.line);
        Some(finding.fix(format!("if so, write {variable} there")))
    }
}
