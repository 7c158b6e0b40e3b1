//! The messages of the engine's advice that have to name a scheduler's own options and commands.

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{Per, RequestField, SchedulerWording},
};
use snugfit_proto::Bytes;

pub(crate) struct Wording;

impl SchedulerWording for Wording {
    fn one_host_fix(&self) -> &'static str {
        "if it runs on one host, say so with --nodes=1 or a $pe_slots environment"
    }

    fn sized_steps_fix(&self) -> &'static str {
        "--mem in its place gives every step the job's memory"
    }

    fn unknown_site(
        &self,
        field: &RequestField,
        slots: u32,
        per_slot: Bytes,
        total: Bytes,
    ) -> (Finding, Vec<Finding>) {
        let (name, per_slot, total) = (&field.name, per_slot.whole_mib(), total.whole_mib());
        if field.per == Per::Unknown {
            let message = format!(
                "write {name}={per_slot}M if the site counts it per slot (consumable YES or NO) and \
                 the {slots} slots are on one host, but {name}={total}M if per job (JOB)"
            );
            let fix = "give --consumable yes, job or no, or `qconf -sc` and `qconf -sp NAME` as --context";
            (
                Finding::new(Code::SiteUnknown, message).fix(fix),
                vec![consumable_job_note(field)],
            )
        } else {
            let message = format!(
                "write {name}={per_slot}M if all {slots} slots are on one host, but {name}={total}M \
                 if they may be spread"
            );
            let fix =
                "give `qconf -sp NAME` as --context, or --consumable yes if they are on one host";
            (
                Finding::new(Code::SiteUnknown, message).fix(fix),
                Vec::new(),
            )
        }
    }
}

/// Tells the administrator how the multiplication of a request by the slots can be turned off.
pub(super) fn consumable_job_note(field: &RequestField) -> Finding {
    let message = format!(
        "for the administrator: `consumable JOB` for {} in `qconf -mc` stops the multiplication. It \
         gives up the guard on a job's total, since execd still kills only at slots × the request, so \
         a job can overfill its host; and scripts that ask per slot then fail",
        field.name
    );
    Finding::new(Code::ConsumableJob, message).fix("nothing, in the script")
}
