//! Our trace CSV, which `export --format csv` writes too.

use serde::de::DeserializeOwned;
use snugfit_proto::{Bytes, MemoryUse, Name, Outcome, PeakBasis, Profile, Source, Workload};

use super::{
    HistoryFormat,
    table::{Cells, Kind, Reader, is_header_with},
};

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "a trace CSV",
    starts_here: is_header,
    has_header: true,
    rows: |lines, defaults| lines.through(Reader::new(&KIND, defaults.scope)),
};

const KIND: Kind = Kind {
    needs: &[&["workload"], &["duration_s"], &["peak_memory_bytes"]],
    remedy: "a trace needs workload, duration_s and peak_memory_bytes",
    read,
};

fn is_header(line: &str) -> bool {
    is_header_with(line, &KIND.needs.concat())
}

fn read(cells: &Cells<'_>, scope: Option<&str>) -> Result<Option<Profile>, String> {
    // `export` puts an apostrophe before what a spreadsheet would run.
    let text = |title| {
        cells
            .text(title)
            .map(|text| text.strip_prefix('\'').unwrap_or(text))
    };
    let size =
        |title| Ok::<_, String>(cells.number(title)?.map(|bytes| Bytes(bytes.ceil() as u64)));
    let title = if cells.text("outcome").is_some() {
        "outcome"
    } else {
        "status"
    };
    let outcome = cells
        .parsed(title, outcome)
        .map_err(|why| why + "; write succeeded, failed or out_of_memory")?;
    let exit_code = cells.parsed("exit_code", |text| text.parse().ok())?;
    let started_at = cells.time("started_at")?.unwrap_or_default();
    let mut run = Profile {
        id: Name::fit(text("id").unwrap_or_default()),
        source: Source::Import,
        workload: Workload::named(
            scope.or(text("scope")),
            text("workload").ok_or("its workload is empty")?,
        ),
        platform: Name::fit(text("platform").unwrap_or_default()),
        job_id: text("job_id").map(Name::fit),
        task_id: text("task_id").map(Name::fit),
        started_at,
        updated_at: started_at,
        duration: cells
            .number("duration_s")?
            .ok_or("its duration_s is empty")?
            .into(),
        outcome: outcome.unwrap_or(if exit_code.unwrap_or(0) == 0 {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        }),
        exit_code,
        input: size("input_bytes")?,
        memory: MemoryUse {
            peak: size("peak_memory_bytes")?,
            peak_basis: cells
                .parsed("peak_basis", word)?
                .unwrap_or(PeakBasis::SummedRss),
            peak_is_lower_bound: cells
                .parsed("peak_is_lower_bound", flag)?
                .unwrap_or_default(),
            peak_may_be_missed: cells
                .parsed("peak_may_be_missed", flag)?
                .unwrap_or_default(),
            ..MemoryUse::default()
        },
        ..Profile::default()
    };
    run.cpu.mean = cells.number("cpu_cores_mean")?.map(Into::into);
    run.allowance.requested_memory =
        size("requested_memory_bytes")?.filter(|&size| size > Bytes(0));
    run.allowance.requested_cpus = cells.number("requested_cpus")?.map(Into::into);
    Ok(Some(run))
}

fn outcome(text: &str) -> Option<Outcome> {
    match &*text.to_lowercase() {
        "completed" | "success" | "ok" => Some(Outcome::Succeeded),
        "oom" => Some(Outcome::OutOfMemory),
        other => word(other).filter(|&own| own != Outcome::Unknown || other == "unknown"),
    }
}

/// An enum's value, as JSON spells it.
fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.to_lowercase().replace([' ', '-'], "_").into()).ok()
}

fn flag(text: &str) -> Option<bool> {
    text.to_lowercase().parse().ok()
}
