//! This module reads snugfit's trace CSV, which `recommend export --format csv` also writes.

use serde::de::DeserializeOwned;
use snugfit_proto::{Bytes, MemoryUse, Name, Outcome, PeakBasis, Profile, Source, Workload};

use super::{
    field::InvalidField,
    format::HistoryFormat,
    table::{Cells, Reader, RowError, Schema, is_header_with},
};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "a trace CSV",
    starts_here: |line| is_header_with(line, &SCHEMA.required_columns.concat()),
    has_header: true,
    rows: |lines, defaults| lines.parse_with(Reader::new(&SCHEMA, defaults.scope)),
};

const SCHEMA: Schema = Schema {
    required_columns: &[&["workload"], &["duration_s"], &["peak_memory_bytes"]],
    allows_repeats: false,
    remedy: "a trace needs workload, duration_s and peak_memory_bytes",
    parse_row,
};

fn parse_row(cells: &Cells<'_>, scope: Option<&str>) -> Result<Option<Profile>, RowError> {
    // `export` puts an apostrophe before a name that a spreadsheet would run as a formula.
    let name = |title| {
        let text = cells.text(title)?;
        Some(text.strip_prefix('\'').unwrap_or(text))
    };
    let outcome_title = if cells.text("outcome").is_some() {
        "outcome"
    } else {
        "status"
    };
    let stated_outcome = cells
        .parse(outcome_title, parse_outcome)
        .map_err(RowError::InvalidOutcome)?;
    // Once a column has an empty cell, pandas writes its whole numbers with a fraction.
    let exit_code = cells.parse("exit_code", |text| {
        let whole = text.strip_suffix(".0").or(text.strip_suffix(",0"));
        whole.unwrap_or(text).parse().ok()
    })?;
    let outcome = match (stated_outcome, exit_code) {
        (Some(outcome), _) => outcome,
        (None, None | Some(0)) => Outcome::Succeeded,
        (None, Some(_)) => Outcome::Failed,
    };
    let started_at = cells.time("started_at")?.unwrap_or_default();
    let workload = name("workload").ok_or(RowError::EmptyCell("workload"))?;
    let duration_s = cells
        .number("duration_s")?
        .ok_or(RowError::EmptyCell("duration_s"))?;
    let mut run = Profile {
        id: Name::fit(name("id").unwrap_or_default()),
        source: Source::Import,
        workload: Workload::named(scope.or(name("scope")), workload),
        platform: Name::fit(name("platform").unwrap_or_default()),
        job_id: name("job_id").map(Name::fit),
        task_id: name("task_id").map(Name::fit),
        started_at,
        updated_at: started_at,
        duration: duration_s.into(),
        outcome,
        exit_code,
        input: size(cells, "input_bytes")?,
        memory: memory_use(cells)?,
        ..Profile::default()
    };
    run.cpu.mean = cells.number("cpu_cores_mean")?.map(Into::into);
    run.allowance.requested_memory =
        size(cells, "requested_memory_bytes")?.filter(|&size| size > Bytes(0));
    run.allowance.requested_cpus = cells.number("requested_cpus")?.map(Into::into);
    run.allowance.requested_time = cells.number("requested_time_s")?.map(Into::into);
    Ok(Some(run))
}

fn memory_use(cells: &Cells<'_>) -> Result<MemoryUse, InvalidField> {
    Ok(MemoryUse {
        peak: size(cells, "peak_memory_bytes")?,
        peak_basis: cells
            .parse("peak_basis", parse_variant)?
            .unwrap_or(PeakBasis::SummedRss),
        peak_is_lower_bound: flag(cells, "peak_is_lower_bound")?,
        peak_may_be_missed: flag(cells, "peak_may_be_missed")?,
        ..MemoryUse::default()
    })
}

fn size(cells: &Cells<'_>, title: &'static str) -> Result<Option<Bytes>, InvalidField> {
    Ok(cells.number(title)?.map(|bytes| Bytes(bytes.ceil() as u64)))
}

/// Returns whether a cell says `true`. A cell without a value counts as `false`.
fn flag(cells: &Cells<'_>, title: &'static str) -> Result<bool, InvalidField> {
    let flag = cells.parse(title, |text| text.to_lowercase().parse().ok())?;
    Ok(flag.unwrap_or(false))
}

fn parse_outcome(text: &str) -> Option<Outcome> {
    match text.to_lowercase().as_str() {
        "completed" | "success" | "ok" => Some(Outcome::Succeeded),
        "oom" => Some(Outcome::OutOfMemory),
        "unknown" => Some(Outcome::Unknown),
        // Any word that is no outcome deserializes as `Unknown`, but here it is a mistake.
        other => parse_variant(other).filter(|&outcome| outcome != Outcome::Unknown),
    }
}

/// Parses an enum's variant from its name in JSON, in any letter case and with `_`, `-` or a space
/// between words.
fn parse_variant<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.to_lowercase().replace([' ', '-'], "_").into()).ok()
}
