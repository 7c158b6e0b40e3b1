//! This module renders profiles as CSV. Each row holds the main figures of one task.

use std::io;

use snugfit_proto::Profile;

use super::values::{csv_cell, variant_name};

pub(crate) const HEADER: &str = "\
    workload,task_id,started_at,duration_s,input_bytes,peak_memory_bytes,cpu_cores_mean,\
    requested_memory_bytes,requested_cpus,outcome,scope,job_id,id,platform,exit_code,peak_basis,\
    peak_is_lower_bound,peak_may_be_missed\n";

/// Renders one row for each profile, with the columns of [`HEADER`].
pub(crate) fn rows(profiles: &[Profile]) -> io::Result<String> {
    let mut csv = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    for run in profiles {
        // Serde takes tuples of at most 16 items, so the last columns are in nested tuples.
        csv.serialize((
            csv_cell(&run.workload.name),
            run.task_id.as_ref().map(csv_cell),
            run.started_at,
            run.duration,
            run.input,
            run.memory.peak,
            run.cpu.mean,
            run.allowance.requested_memory,
            run.allowance.requested_cpus,
            variant_name(run.outcome),
            csv_cell(&run.workload.scope),
            run.job_id.as_ref().map(csv_cell),
            csv_cell(&run.id),
            (
                csv_cell(&run.platform),
                run.exit_code,
                variant_name(run.memory.peak_basis),
            ),
            (
                run.memory.peak_is_lower_bound,
                run.memory.peak_may_be_missed,
            ),
        ))?;
    }
    let bytes = csv.into_inner().map_err(io::Error::other)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}
