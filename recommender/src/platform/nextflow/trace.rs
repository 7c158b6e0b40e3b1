//! This module reads Nextflow's trace file, whether it has raw numbers or numbers with units.

use std::time::Duration;

use jiff::Timestamp;
use snugfit_proto::{
    Bytes, Millis, Name, Outcome, Profile, ProfileId, Source, Workload,
    workflow_engine::{WorkflowEngine, nextflow_process},
};

use crate::{
    import::{
        HistoryFormat, InvalidField,
        table::{Cells, Reader, RowError, Schema, digest, is_header_with},
    },
    platform::workflow_step::sampled_memory,
};

const PLATFORM: &str = WorkflowEngine::Nextflow.platform();

/// Nextflow asks Slurm for a signal half a minute before the time limit, and Slurm may send that a
/// minute earlier still.
const EARLY_SIGNAL: Millis = Millis(90_000);

/// A formatted value differs from the raw one by at most this share.
const ROUNDING: f64 = 0.06;

/// The exit codes that stand for SIGKILL, as a shell and as Python pass it on.
const SIGKILL_EXIT_CODES: [i32; 2] = [128 + 9, 256 - 9];

/// The exit code that Nextflow writes for a task that has none.
const NO_EXIT_CODE: i32 = i32::MAX;

/// A killed task whose peak is below this share of its request was not killed for its memory.
const OUT_OF_MEMORY_SHARE: f64 = 0.8;

/// The column titles by which a Nextflow trace is told from other tables.
const TYPICAL_TITLES: [&str; 6] = [
    "hash",
    "native_id",
    "realtime",
    "peak_rss",
    "%cpu",
    "process",
];

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "a Nextflow trace",
    starts_here: |line| is_header_with(line, &TYPICAL_TITLES),
    has_header: true,
    rows: |lines, defaults| lines.parse_with(Reader::new(&SCHEMA, defaults.scope)),
};

const SCHEMA: Schema = Schema {
    required_columns: &[
        &["process", "name"],
        &["status", "exit"],
        &["realtime", "duration"],
        &["peak_rss"],
    ],
    allows_repeats: true,
    remedy: "add it to trace.fields in nextflow.config",
    parse_row,
};

fn parse_row(cells: &Cells<'_>, scope: Option<&str>) -> Result<Option<Profile>, RowError> {
    let process = process_name(cells).ok_or(RowError::NoWorkload("process"))?;
    let workload = Workload::named(scope, process);
    let peak = size(cells, "peak_rss")?;
    let request = size(cells, "memory")?;
    let exit_code = cells
        .parse("exit", |text| text.parse().ok())?
        .filter(|&code| code != NO_EXIT_CODE);
    let status = cells.text("status").map(str::to_uppercase);
    let may_have_run_out = match (peak, request) {
        (Some(peak), Some(request)) => peak >= request.scaled(OUT_OF_MEMORY_SHARE),
        // A killed task seldom leaves a peak, so a missing figure does not rule memory out.
        _ => true,
    };
    // The column `duration` runs from the submission, so it includes the wait in the queue.
    let since_submission = time(cells, "duration")?;
    let run_time = time(cells, "realtime")?;
    let duration = run_time.or(since_submission).unwrap_or_default();
    let time_limit = time(cells, "time")?.filter(|&limit| limit > Millis(0));
    let has_reached_limit = run_time
        .zip(time_limit)
        .is_some_and(|(time, limit)| time + EARLY_SIGNAL.min(Millis(limit.0 / 2)) >= limit);
    let outcome = match (status.as_deref(), exit_code) {
        (Some("NEW" | "SUBMITTED" | "RUNNING"), _) => return Ok(None),
        (Some("ABORTED"), _) => Outcome::Preempted,
        (Some("COMPLETED" | "CACHED"), Some(0) | None) | (None, Some(0)) => Outcome::Succeeded,
        (_, None | Some(128..)) if has_reached_limit => Outcome::TimedOut,
        (_, Some(code)) if SIGKILL_EXIT_CODES.contains(&code) && may_have_run_out => {
            Outcome::OutOfMemory
        }
        (Some("FAILED" | "COMPLETED" | "CACHED") | None, _) => Outcome::Failed,
        (Some(other), _) => return Err(InvalidField::new("a status", other).into()),
    };
    let wait = match (since_submission, run_time) {
        (Some(total), Some(running)) => Duration::from_millis((total - running).0),
        _ => Duration::ZERO,
    };
    let started_at = start_time(cells, wait)?.unwrap_or_default();
    let is_cached = status.as_deref() == Some("CACHED");
    let mut run = Profile {
        id: task_id(cells, &workload).unwrap_or_default(),
        source: Source::Import,
        // The row of the run that executed a task wins the merge with a cached copy of that row.
        revision: if is_cached { 0 } else { 1 },
        workload,
        platform: Name::fit(PLATFORM),
        task_id: cells.text("name").map(Name::fit),
        attempt: cells.parse("attempt", |text| text.parse().ok())?,
        started_at,
        updated_at: started_at,
        duration,
        outcome,
        exit_code,
        memory: sampled_memory(peak, duration),
        ..Profile::default()
    };
    let cpu_percent = cells.parse("%cpu", |text| {
        cells.parse_decimal(text.trim_end_matches('%'))
    })?;
    run.cpu.mean = cpu_percent.map(|percent| (percent / 100.0).into());
    run.allowance.requested_memory = request;
    run.allowance.requested_time = time_limit;
    run.allowance.requested_cpus = cells.number("cpus")?.map(Into::into);
    Ok(Some(run))
}

/// Returns the name of the task's process, which is also the start of a name such as `ALIGN (s1)`.
fn process_name<'a>(cells: &'a Cells<'_>) -> Option<&'a str> {
    match cells.text("process") {
        Some(process) => Some(process),
        None => cells.text("name").map(nextflow_process),
    }
}

/// Returns an id that is made from the task's hash, if the row has one. A resumed pipeline repeats
/// the row of a cached task under the same hash, so that both rows get one id.
fn task_id(cells: &Cells<'_>, workload: &Workload) -> Option<ProfileId> {
    let hash = cells.text("hash")?;
    let name = cells.text("name").unwrap_or_default();
    let identity = format!("{}\0{}\0{hash}\0{name}", workload.scope, workload.name);
    let id = format!("{PLATFORM}/{}", digest(&identity).simple());
    Some(ProfileId::fit(&id))
}

/// Returns the time at which the task started, which is `wait` after its submission unless the row
/// states it.
fn start_time(cells: &Cells<'_>, wait: Duration) -> Result<Option<Timestamp>, RowError> {
    Ok(match (cells.time("submit")?, cells.time("start")?) {
        (_, Some(start)) => Some(start),
        (Some(submission), None) => submission.checked_add(wait).ok(),
        (None, None) => None,
    })
}

/// Returns the size in a cell. Nextflow writes zero for a size that it does not know.
fn size(cells: &Cells<'_>, title: &'static str) -> Result<Option<Bytes>, RowError> {
    let agree = |a: Bytes, b: Bytes| a.min(b) >= a.max(b).scaled(1.0 - ROUNDING);
    let size = cells.parse_repeated(title, |text| parse_size(cells, text), agree)?;
    Ok(size.filter(|&size| size > Bytes(0)))
}

fn time(cells: &Cells<'_>, title: &'static str) -> Result<Option<Millis>, RowError> {
    let agree = |a: Millis, b: Millis| a.0.abs_diff(b.0) as f64 <= a.0 as f64 * ROUNDING + 1000.0;
    cells.parse_repeated(title, |text| parse_duration(cells, text), agree)
}

/// Parses a number of bytes or a size such as `1.3 GB`, whose units are powers of 1024.
fn parse_size(cells: &Cells<'_>, text: &str) -> Option<Bytes> {
    let (count, unit) = split_unit(text);
    let unit = unit.to_uppercase();
    let power = ["", "K", "M", "G", "T", "P"]
        .into_iter()
        .position(|prefix| prefix == unit.trim_end_matches('B'))?;
    Some(Bytes(1 << (10 * power)).scaled(cells.parse_decimal(count)?))
}

/// Parses a number of milliseconds or a duration such as `1h 2m 3s`.
fn parse_duration(cells: &Cells<'_>, text: &str) -> Option<Millis> {
    let parse_term = |term| {
        let (count, unit) = split_unit(term);
        let unit_seconds = match unit.to_ascii_lowercase().as_str() {
            "" | "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };
        Some(Millis::from(cells.parse_decimal(count)? * unit_seconds))
    };
    text.split_whitespace().map(parse_term).sum()
}

/// Splits a quantity into its number and the letters that follow the number.
fn split_unit(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(char::is_alphabetic).len())
}
