//! This module holds the messages about memory that name Slurm's own options and settings.

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{RequestField, SchedulerWording},
};
use snugfit_proto::Bytes;

use crate::platform::cluster::ReviewedField;

pub(super) struct Wording;

impl SchedulerWording for Wording {
    fn one_host_fix(&self) -> &'static str {
        "if it runs on one host, say so with --nodes=1"
    }

    fn sized_steps_fix(&self) -> &'static str {
        "--mem in its place gives every step the job's memory"
    }

    /// Returns a general error. No advice shows it, because a Slurm script always tells what its
    /// memory is multiplied by and how its CPUs may be spread.
    fn unknown_site(
        &self,
        field: &RequestField,
        slots: u32,
        per_slot: Bytes,
        total: Bytes,
    ) -> (Finding, Vec<Finding>) {
        let message = format!(
            "{} should be {per_slot} if all {slots} CPUs are on one node, but {total} if they may \
             be spread",
            field.name
        );
        (Finding::new(Code::SiteUnknown, message), Vec::new())
    }
}

/// Returns a finding if the job asks for more memory than the site gives with the job's CPUs.
pub(super) fn check_memory_per_cpu(
    reviewed: &ReviewedField<'_>,
    max_per_cpu: Bytes,
) -> Option<Finding> {
    let cpus = reviewed.slots;
    let total = reviewed.value * reviewed.request.multiplier(reviewed.field, Some(cpus))?;
    if total <= max_per_cpu * cpus {
        return None;
    }
    let message = format!(
        "the site gives at most {max_per_cpu} for each CPU, so Slurm may add CPUs to cover {total}"
    );
    Some(Finding::new(Code::CpusRaised, message).fix("count on being charged for them"))
}
