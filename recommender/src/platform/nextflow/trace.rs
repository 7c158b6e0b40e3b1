//! Nextflow's trace file, with raw numbers or with units.

use std::time::Duration;

use snugfit_proto::{
    Bytes, MemoryUse, Millis, Name, Outcome, PeakBasis, Profile, Source, Workload,
};

use crate::import::{
    HistoryFormat,
    table::{Cells, Kind, Reader, digest, is_header_with},
};

pub(crate) const PLATFORM: &str = "nextflow";
/// SIGKILL, as a shell and as Python pass it on.
const KILLED: [i32; 2] = [128 + 9, 256 - 9];

pub(super) const FORMAT: HistoryFormat = HistoryFormat {
    description: "a Nextflow trace",
    starts_here: is_header,
    has_header: true,
    rows: |lines, defaults| lines.through(Reader::new(&KIND, defaults.scope)),
};

const KIND: Kind = Kind {
    needs: &[
        &["process", "name"],
        &["status", "exit"],
        &["realtime", "duration"],
        &["peak_rss"],
    ],
    remedy: "add it to trace.fields in nextflow.config",
    read,
};

fn is_header(line: &str) -> bool {
    is_header_with(
        line,
        &[
            "hash",
            "native_id",
            "realtime",
            "peak_rss",
            "%cpu",
            "process",
        ],
    )
}

fn read(cells: &Cells<'_>, scope: Option<&str>) -> Result<Option<Profile>, String> {
    let name = cells.text("name");
    let process = cells
        .text("process")
        .or(name.and_then(|name| name.split(" (").next()));
    let workload = Workload::named(scope, process.ok_or("it names no process")?);
    let size = |title| {
        Ok::<_, String>(
            cells
                .parsed(title, |text| size(cells, text))?
                .filter(|&size| size > Bytes(0)),
        )
    };
    let time = |title| cells.parsed(title, |text| duration(cells, text));
    let (peak, request) = (size("peak_rss")?, size("memory")?);
    let exit_code = cells
        .parsed("exit", |text| text.parse().ok())?
        .filter(|&code| code != i32::MAX);
    let status = cells.text("status").map(str::to_uppercase);
    // A killed task mostly leaves no peak. One that does, far below its request, had another cause.
    let was_full = peak
        .zip(request)
        .is_none_or(|(peak, request)| peak >= request.scaled(0.8));
    let outcome = match (status.as_deref(), exit_code) {
        (Some("NEW" | "SUBMITTED" | "RUNNING"), _) => return Ok(None),
        (Some("ABORTED"), _) => Outcome::Preempted,
        (Some("COMPLETED" | "CACHED") | None, Some(0)) | (Some("COMPLETED" | "CACHED"), None) => {
            Outcome::Succeeded
        }
        (_, Some(code)) if KILLED.contains(&code) && was_full => Outcome::OutOfMemory,
        (Some("FAILED" | "COMPLETED" | "CACHED") | None, _) => Outcome::Failed,
        (Some(other), _) => return Err(crate::import::unreadable("a status", other)),
    };
    let (total, real) = (time("duration")?, time("realtime")?);
    // `duration` runs from the submission, and so includes the wait.
    let wait = total
        .zip(real)
        .map(|(total, real)| Duration::from_millis((total - real).0));
    let after_wait = cells
        .time("submit")?
        .and_then(|submit| submit.checked_add(wait.unwrap_or_default()).ok());
    let started_at = cells.time("start")?.or(after_wait).unwrap_or_default();
    // A resumed run repeats a cached task's row, under the same hash.
    let id = cells.text("hash").map(|hash| {
        let task = format!(
            "{}\0{}\0{hash}\0{}",
            workload.scope,
            workload.name,
            name.unwrap_or_default()
        );
        format!("{PLATFORM}/{}", digest(&task).simple())
    });
    let mut run = Profile {
        id: Name::fit(&id.unwrap_or_default()),
        source: Source::Import,
        revision: u32::from(status.as_deref() != Some("CACHED")),
        workload,
        platform: Name::fit(PLATFORM),
        task_id: name.map(Name::fit),
        attempt: cells.parsed("attempt", |text| text.parse().ok())?,
        started_at,
        updated_at: started_at,
        duration: real.or(total).unwrap_or_default(),
        outcome,
        exit_code,
        memory: MemoryUse {
            peak,
            peak_basis: PeakBasis::SummedRss,
            ..MemoryUse::default()
        },
        ..Profile::default()
    };
    let percent = cells.parsed("%cpu", |text| cells.decimal(text.trim_end_matches('%')))?;
    run.cpu.mean = percent.map(|percent| (percent / 100.0).into());
    run.allowance.requested_memory = request;
    run.allowance.requested_cpus = cells.number("cpus")?.map(Into::into);
    Ok(Some(run))
}

/// Bytes, or as in `1.3 GB`, in powers of 1024.
fn size(cells: &Cells<'_>, text: &str) -> Option<Bytes> {
    let count = text.trim_end_matches(char::is_alphabetic);
    let unit = text[count.len()..].to_uppercase();
    let power = ["", "K", "M", "G", "T", "P"]
        .iter()
        .position(|own| *own == unit.trim_end_matches('B'))?;
    Some(Bytes(1 << (10 * power)).scaled(cells.decimal(count)?))
}

/// Milliseconds, or as in `1h 2m 3s`.
fn duration(cells: &Cells<'_>, text: &str) -> Option<Millis> {
    let part = |part: &str| {
        let count = part.trim_end_matches(char::is_alphabetic);
        let units = [
            ("", 0.001),
            ("ms", 0.001),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
            ("d", 86_400.0),
        ];
        let (_, seconds) = units
            .into_iter()
            .find(|(unit, _)| unit.eq_ignore_ascii_case(&part[count.len()..]))?;
        Some(Millis::from(cells.decimal(count)? * seconds))
    };
    text.split_whitespace().map(part).sum()
}
