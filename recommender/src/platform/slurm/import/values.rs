//! This module parses the sizes, durations and exit codes that sacct prints.

use snugfit_proto::Bytes;

/// Parses a size such as `344.50M`, whose units are powers of 1024. A number without a letter is in
/// units of `default_unit`.
pub(super) fn parse_size(text: &str, default_unit: Bytes) -> Option<Bytes> {
    let last = text.chars().last()?.to_ascii_uppercase();
    let (count, unit) = match "KMGTP".find(last) {
        Some(power) => (&text[..text.len() - 1], Bytes(1024 << (10 * power))),
        None => (text, default_unit),
    };
    let count: f64 = count.parse().ok()?;
    (count.is_finite() && count >= 0.0).then(|| unit.scaled(count))
}

/// Parses a count. A large count is printed like a size, as in `1K`.
pub(super) fn parse_count(text: &str) -> Option<u32> {
    parse_size(text, Bytes(1))?.0.try_into().ok()
}

/// Parses a duration of the form `[DAYS-][HH:]MM:SS[.mmm]` into seconds.
pub(super) fn parse_seconds(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let mut seconds = 0.0;
    for part in clock.split(':') {
        seconds = seconds * 60.0 + part.parse::<f64>().ok()?;
    }
    seconds += days.parse::<f64>().ok()? * 86_400.0;
    (seconds.is_finite() && seconds >= 0.0).then_some(seconds)
}

/// Parses `STATUS:SIGNAL` into the exit code that a shell would report.
pub(super) fn parse_exit_code(text: &str) -> Option<i32> {
    let (status, signal) = text.split_once(':')?;
    let status: u8 = status.parse().ok()?;
    match signal.parse::<u8>().ok()? {
        0 => Some(status.into()),
        signal => Some(128 + i32::from(signal)),
    }
}
