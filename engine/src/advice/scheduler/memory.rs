//! The value that one memory field of a cluster script should have.

use snugfit_proto::Bytes;

use super::SchedulerEstimates;
use crate::{
    advice::{Basis, ResourceRequest, decide, decide::is_negligible_cut},
    finding::{Code, Finding, Severity},
    placement::{Per, RequestField, SchedulerRequest, Spread},
    resource::{MemoryFloor, Quantity},
    sizing::Estimate,
};

/// Sizes one field. It decides the job's total first, and then divides that total as the scheduler
/// will multiply it.
pub(super) struct FieldSizer<'a> {
    pub(super) script: &'a SchedulerRequest,
    pub(super) field: &'a RequestField,
    /// The total that the user has stated.
    pub(super) stated: Option<Bytes>,
    pub(super) estimates: &'a SchedulerEstimates,
    /// The slots that the job will have, unless a placeholder hides them.
    pub(super) slots: Option<u32>,
    pub(super) slots_change: bool,
}

impl FieldSizer<'_> {
    /// Returns the field's new value, or `None` to leave it as it is.
    pub(super) fn new_value(&self, findings: &mut Vec<Finding>) -> Result<Option<Bytes>, Finding> {
        let Some(total) = self.new_total(findings)? else {
            return self.value_that_keeps_total();
        };
        let value = self.divide(total, findings)?;
        let Some(current) = self.field.value.get() else {
            return Ok(Some(value));
        };
        let is_optional = self.stated.is_none() && !self.slots_change;
        if value == current || (is_optional && is_negligible_cut(current.into(), value.into())) {
            Ok(None)
        } else {
            Ok(Some(value))
        }
    }

    /// Returns the memory that the whole job should have, or `None` if its total should stay.
    fn new_total(&self, findings: &mut Vec<Finding>) -> Result<Option<Bytes>, Finding> {
        // If the site is unknown, the value may be for the job or for each slot. A raise is judged
        // against the smaller reading and a floor against the larger, so that neither can kill the
        // job.
        let known_total = self.script.total(self.field);
        let smallest_total = known_total.or(self.field.value.get());
        let largest_total = known_total.or(self.total_if_per_slot());

        let heap = self.script.heap.as_ref();
        let mut request = ResourceRequest::from_amount(smallest_total);
        if let Some(heap) = heap {
            request = request.with_floor(self.field.needed_for(heap), largest_total);
        }
        let estimate = self.estimate();
        let Some(decision) = decide(request, self.stated.map(Quantity::from), estimate) else {
            return Ok(None);
        };
        let total = decision.value.bytes();

        match (decision.basis, heap, estimate) {
            (Basis::Stated, Some(heap), _) => {
                self.check_stated_against(heap, largest_total)?;
                Ok(total)
            }
            (Basis::Measured, Some(heap), Some(estimate)) if self.exceeds(heap, estimate) => {
                findings.push(self.held_by_heap(heap, estimate));
                // With no floor at all, neither the heap nor the request has a known size.
                if request.floor.is_none() {
                    return Ok(None);
                }
                // The floor never rises above the present request, so it may leave nothing to cut.
                if total == largest_total {
                    return Ok(None);
                }
                Ok(total)
            }
            (Basis::Stated | Basis::Measured, ..) => Ok(total),
            _ if decision.must_apply => Ok(total),
            _ => Ok(None),
        }
    }

    fn total_if_per_slot(&self) -> Option<Bytes> {
        Some(self.field.value.get()? * self.script.slots.count.get()?)
    }

    /// Returns the estimate for the field's measure. If the job will start more workers than any
    /// run had, the estimate grows in proportion.
    fn estimate(&self) -> Option<Estimate> {
        let by_measure = &self.estimates.memory;
        let &(_, estimate) = by_measure
            .iter()
            .find(|(measure, _)| *measure == self.field.measure)?;
        match (self.slots, self.estimates.most_slots_measured) {
            (Some(slots), Some(measured))
                if self.script.workers_follow_slots && slots > measured =>
            {
                Some(estimate.map(|size| size.scaled(f64::from(slots) / f64::from(measured))))
            }
            _ => Some(estimate),
        }
    }

    /// Returns whether the heap may need more than the estimate.
    fn exceeds(&self, heap: &MemoryFloor, estimate: Estimate) -> bool {
        let needed = self.field.needed_for(heap);
        needed.is_none_or(|needed| Quantity::from(needed) > estimate.recommended)
    }

    fn held_by_heap(&self, heap: &MemoryFloor, estimate: Estimate) -> Finding {
        let size = match heap.size {
            Some(size) => size.to_string(),
            None => "an amount that the script does not spell out".into(),
        };
        let message = format!(
            "{} counts on {size}, so {} is not lowered past that; lower it too, and {} would do",
            heap.settings, self.field.name, estimate.recommended
        );
        Finding::new(Code::MemoryFloor, message).at(heap.line)
    }

    /// Refuses a stated total that would lower the job's memory to the size of its heap or below.
    fn check_stated_against(
        &self,
        heap: &MemoryFloor,
        current_total: Option<Bytes>,
    ) -> Result<(), Finding> {
        if let (Some(stated), Some(heap_size)) = (self.stated, heap.size)
            && stated <= heap_size
            && current_total.is_none_or(|current| stated < current)
        {
            let message = format!(
                "{} is {heap_size}, which {stated} cannot hold",
                heap.settings
            );
            let refusal = Finding::with_severity(Code::MemoryFloor, Severity::Error, message);
            return Err(refusal.at(heap.line).fix("lower that setting first"));
        }
        Ok(())
    }

    /// Returns the value that gives the job `total`.
    fn divide(&self, total: Bytes, findings: &mut Vec<Finding>) -> Result<Bytes, Finding> {
        let (script, field) = (self.script, self.field);
        let (Some(multiplier), Some(multiplier_on_host)) = (
            script.multiplier(field, self.slots),
            script.multiplier_on_host(field, self.slots),
        ) else {
            return Err(self.unknown_multiplier(total, findings));
        };
        let is_per_slot = field.per == Per::Slot;
        let has_sized_steps = script.has_sized_steps && is_per_slot && multiplier > 1;
        if has_sized_steps {
            let message = format!(
                "a step gets {} only for its own CPUs, so one may have to hold all of it",
                field.name
            );
            let warning = Finding::new(Code::SlotsSpread, message).at(field.value.line);
            findings.push(warning.fix(script.wording.sized_steps_fix()));
        }

        // The job's memory may all be used in one place, where it gets only this many times the
        // value.
        let guaranteed_multiplier = if self.stated.is_none() && matches!(field.per, Per::Gpu { .. })
        {
            // Runs do not record their GPUs, so each may have had only one.
            1
        } else if self.stated.is_some() || !is_per_slot {
            multiplier_on_host
        } else if has_sized_steps {
            1
        } else {
            let newest_slots = self.estimates.newest_slots;
            newest_slots.map_or(multiplier_on_host, |slots| slots.min(multiplier_on_host))
        };
        let if_in_one_place = divided(total, guaranteed_multiplier);
        let if_spread_evenly = divided(total, multiplier);
        let is_spread_evenly = !is_per_slot || matches!(script.slots.spread, Spread::Tasks { .. });
        let value = match (self.stated, field.value.get()) {
            (Some(_), _) if is_spread_evenly => if_spread_evenly,
            // The job has run with its present value, however it was spread, so that is not raised
            // unless even an even spread needs more.
            (None, Some(current)) => if_in_one_place.min(current.max(if_spread_evenly)),
            _ => if_in_one_place,
        };

        if multiplier_on_host < multiplier {
            let consequence = if value < if_in_one_place {
                "make sure that its part fits there"
            } else {
                "so that has to hold all of it"
            };
            let message = format!(
                "the job may be spread over hosts, and one host gets as little as {}; \
                 {consequence}",
                value * multiplier_on_host
            );
            let warning = Finding::new(Code::SlotsSpread, message).at(field.value.line);
            findings.push(warning.fix(script.wording.one_host_fix()));
        }
        Ok(value)
    }

    /// Explains what would have to be known in order to divide `total`.
    fn unknown_multiplier(&self, total: Bytes, findings: &mut Vec<Finding>) -> Finding {
        let Some(slots) = self.slots else {
            let message = format!(
                "the job needs {total} in all, and a placeholder hides what to divide that by; \
                 give --cpus"
            );
            return Finding::new(Code::RequestUnknown, message).at(self.script.slots.count.line);
        };
        let wording = self.script.wording;
        let (error, notes) =
            wording.unknown_site(self.field, slots, divided(total, slots), divided(total, 1));
        findings.extend(notes);
        error.at(self.field.value.line)
    }

    /// Returns the value that keeps the job's total when it gets fewer slots.
    fn value_that_keeps_total(&self) -> Result<Option<Bytes>, Finding> {
        let field = self.field;
        let may_depend_on_slots = matches!(field.per, Per::Slot | Per::Unknown);
        let (Some(slots), Some(old_slots)) = (self.slots, self.script.slots.count.get()) else {
            return Ok(None);
        };
        if slots >= old_slots || !may_depend_on_slots {
            return Ok(None);
        }
        if let Some(total) = self.script.total(field) {
            return Ok(Some(divided(total, slots)));
        }
        let refusal = if field.value.get().is_none() && !field.value.is_placeholder() {
            let message = "the site's default memory may be for each slot, so fewer slots could \
                           shrink it; give --memory too";
            Finding::new(Code::RequestUnknown, message)
        } else {
            let message = format!(
                "fewer slots may shrink what {} gives in all; give --memory or --consumable too",
                field.name
            );
            Finding::new(Code::SiteUnknown, message)
        };
        Err(refusal.at(field.value.line))
    }
}

/// Divides a total into equal parts, and rounds each part up to whole MiB.
fn divided(total: Bytes, parts: u32) -> Bytes {
    Bytes::mib(total.whole_mib().div_ceil(parts.max(1).into()))
}
