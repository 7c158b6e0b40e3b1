//! Profiles as CSV: one row a task, with the main figures.

use std::io;

use snugfit_proto::{Name, Profile};

use super::word;

pub(crate) const HEADER: &str = "workload,task_id,started_at,duration_s,input_bytes,peak_memory_bytes,\
    cpu_cores_mean,requested_memory_bytes,requested_cpus,outcome,scope,job_id,id,\
    platform,exit_code,peak_basis,peak_is_lower_bound,peak_may_be_missed\n";

pub(crate) fn rows(profiles: &[Profile]) -> io::Result<String> {
    let mut csv = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    for run in profiles {
        csv.serialize((
            cell(&run.workload.name),
            run.task_id.as_ref().map(cell),
            run.started_at,
            run.duration,
            run.input,
            run.memory.peak,
            run.cpu.mean,
            run.allowance.requested_memory,
            run.allowance.requested_cpus,
            word(run.outcome),
            cell(&run.workload.scope),
            run.job_id.as_ref().map(cell),
            cell(&run.id),
            (
                cell(&run.platform),
                run.exit_code,
                word(run.memory.peak_basis),
            ),
            (
                run.memory.peak_is_lower_bound,
                run.memory.peak_may_be_missed,
            ),
        ))?;
    }
    String::from_utf8(csv.into_inner().map_err(io::Error::other)?).map_err(io::Error::other)
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula. Text that starts with
/// one gets another, so that the first can always be taken off again.
pub(super) fn cell<const MAX: usize>(name: &Name<MAX>) -> String {
    let is_formula = name
        .as_str()
        .trim_start()
        .starts_with(['=', '+', '-', '@', '\'']);
    format!("{}{name}", if is_formula { "'" } else { "" })
}
