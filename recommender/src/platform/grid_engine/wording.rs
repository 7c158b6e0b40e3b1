//! This module holds the messages about memory that name Grid Engine's own settings and commands.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    placement::{Per, RequestField, SchedulerWording},
};
use snugfit_proto::Bytes;

use crate::platform::cluster::ReviewedField;

pub(super) enum Wording {
    Usual,
    /// For a job that uses MPI, `--consumable` does not tell whether its slots are on one host.
    ForMpi,
}

impl SchedulerWording for Wording {
    fn one_host_fix(&self) -> &'static str {
        "if it runs on one host, use a parallel environment whose allocation rule is $pe_slots"
    }

    /// Returns a general remedy. No advice shows it, because Grid Engine's jobs have no steps.
    fn sized_steps_fix(&self) -> &'static str {
        "request the memory for the whole job"
    }

    fn unknown_site(
        &self,
        field: &RequestField,
        slots: u32,
        per_slot: Bytes,
        total: Bytes,
    ) -> (Finding, Vec<Finding>) {
        let name = &field.name;
        let per_slot = per_slot.whole_mib();
        let total = total.whole_mib();
        if field.per == Per::Unknown {
            let message = format!(
                "write {name}={per_slot}M if the site counts it per slot (consumable YES or NO) \
                 and the {slots} slots are on one host, but {name}={total}M if per job (JOB)"
            );
            let fix = match self {
                Self::Usual => {
                    "give --consumable yes, job or no, or `qconf -sc` and `qconf -sp NAME` as \
                       --context"
                }
                Self::ForMpi => "give `qconf -sc` and `qconf -sp NAME` as --context",
            };
            let error = Finding::new(Code::SiteUnknown, message).fix(fix);
            return (error, vec![consumable_job_note(field)]);
        }
        let message = format!(
            "write {name}={per_slot}M if all {slots} slots are on one host, but {name}={total}M \
             if they may be spread"
        );
        let fix = match self {
            Self::Usual => {
                "give `qconf -sp NAME` as --context, or --consumable yes if they are on one host"
            }
            Self::ForMpi => "give `qconf -sp NAME` as --context",
        };
        let error = Finding::new(Code::SiteUnknown, message).fix(fix);
        (error, Vec::new())
    }
}

/// Returns a finding if the site multiplies, or may multiply, the memory that it reserves for a job
/// by the job's slots.
pub(super) fn check_multiplication(reviewed: &ReviewedField<'_>) -> Option<Finding> {
    let ReviewedField {
        field,
        value,
        slots,
        ..
    } = *reviewed;
    if slots <= 1 {
        return None;
    }
    match field.per {
        Per::Slot if field.is_reserved == Some(true) => Some(consumable_job_note(field)),
        Per::Unknown if !reviewed.is_for_advice => {
            let message = format!(
                "{} books {} if the site counts it per slot, and {value} if per job",
                field.name,
                value * slots
            );
            let warning = Finding::with_severity(Code::SiteUnknown, Severity::Warning, message);
            Some(warning.fix("give --consumable, or `qconf -sc` as --context"))
        }
        _ => None,
    }
}

/// Returns a note if the site sets memory aside for none of the job's requests.
pub(super) fn check_reservation(reviewed: &ReviewedField<'_>) -> Option<Finding> {
    let mut fields = reviewed.request.fields.iter();
    if fields.any(|field| field.is_reserved != Some(false)) {
        return None;
    }
    let name = &reviewed.field.name;
    let message = format!(
        "{name} is not consumable here, so Grid Engine sets no memory aside for the job, and jobs \
         can overfill a host"
    );
    let fix = format!(
        "request a memory resource that `qconf -sc` shows as consumable, or ask the administrator \
         to make {name} one"
    );
    Some(Finding::new(Code::NotReserved, message).fix(fix))
}

/// Tells the administrator how the multiplication of a request by the slots can be turned off.
fn consumable_job_note(field: &RequestField) -> Finding {
    let message = format!(
        "for the administrator: `consumable JOB` for {} in `qconf -mc` stops the multiplication. \
         It gives up the guard on a job's total, since execd still kills only at slots × the \
         request, so a job can overfill its host; and scripts that ask per slot then fail",
        field.name
    );
    Finding::new(Code::ConsumableJob, message).fix("nothing, in the script")
}
