//! This module reads and writes the kinds of value that schedulers spell alike.

use snugfit_proto::{Bytes, Millis};

const DAY_S: f64 = 86_400.0;
const HOUR_S: f64 = 3600.0;
const MINUTE_S: f64 = 60.0;

/// Counts the indexes in a list such as `1-100:2,200%10`. A number after `:` is a range's step. A
/// number after `%` only limits how many tasks run at once.
pub(crate) fn count_array_tasks(list: &str) -> Option<u32> {
    let (ranges, _) = list.split_once('%').unwrap_or((list, ""));
    let mut tasks: u32 = 0;
    for item in ranges.split(',') {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.parse().ok()?;
        let last: u32 = last.parse().ok()?;
        let steps = last.checked_sub(first)?.checked_div(step.parse().ok()?)?;
        tasks = tasks.saturating_add(steps).saturating_add(1);
    }
    Some(tasks)
}

/// The unit of a duration that is written as a single number.
#[derive(Clone, Copy)]
pub(crate) enum BareNumber {
    Seconds,
    Minutes,
}

/// Parses `DAYS-HOURS[:MINUTES[:SECONDS]]`, `[HOURS:]MINUTES:SECONDS` or a single number. An empty
/// part counts as zero. Returns `None` for a duration of zero, which sets no limit.
pub(crate) fn parse_duration(text: &str, bare_number: BareNumber) -> Option<Millis> {
    // Slurm takes -1 for no limit.
    if text.starts_with('-') {
        return None;
    }
    let parts: Vec<_> = text.split(['-', ':']).collect();
    let units: &[f64] = match (parts.len(), bare_number) {
        _ if text.contains('-') => &[DAY_S, HOUR_S, MINUTE_S, 1.0],
        (1, BareNumber::Seconds) => &[1.0],
        (1, BareNumber::Minutes) => &[MINUTE_S],
        (2, _) => &[MINUTE_S, 1.0],
        _ => &[HOUR_S, MINUTE_S, 1.0],
    };
    let mut seconds = 0.0;
    for (part, unit) in parts.into_iter().zip(units) {
        if !part.is_empty() {
            seconds += part.parse::<f64>().ok()? * unit;
        }
    }
    (seconds > 0.0 && seconds.is_finite()).then(|| Millis::from(seconds))
}

/// Writes a size such as `8G` or `1536M`. It is in GiB only if `old_unit`, the unit of the value
/// that it replaces, is GiB too and the number comes out whole.
pub(crate) fn size_with_unit(size: Bytes, old_unit: &str) -> String {
    let mib = size.whole_mib();
    if old_unit.starts_with(['g', 'G']) && mib.is_multiple_of(1024) {
        format!("{}G", mib / 1024)
    } else {
        format!("{mib}M")
    }
}
