//! This module formats the single values that several kinds of output have in common.

use std::fmt::Display;

use jiff::Timestamp;
use serde::Serialize;
use snugfit_proto::{MilliCpu, Name};

/// Formats a value, or gives a dash if the value is unknown.
pub(super) fn or_dash(value: Option<impl Display>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".into(),
    }
}

/// Formats a measured use of CPUs with two decimals.
pub(super) fn cores(cpu: Option<MilliCpu>) -> String {
    or_dash(cpu.map(|cpu| format!("{:.2}", f64::from(cpu))))
}

/// Returns `used` as a percentage of `requested`, to one decimal.
pub(super) fn percent(used: f64, requested: f64) -> Option<f64> {
    (requested > 0.0).then(|| (used / requested * 1000.0).round() / 10.0)
}

/// Formats the day on which a run started, or returns `None` if the run has no date.
pub(super) fn start_day(started_at: Timestamp) -> Option<String> {
    format_start(started_at, "%Y-%m-%d")
}

/// Formats the minute in which a run started, or returns `None` if the run has no date.
pub(super) fn start_minute(started_at: Timestamp) -> Option<String> {
    format_start(started_at, "%Y-%m-%d %H:%M")
}

fn format_start(started_at: Timestamp, format: &str) -> Option<String> {
    // A run without a date is stored as starting at the Unix epoch.
    if started_at == Timestamp::UNIX_EPOCH {
        return None;
    }
    Some(started_at.strftime(format).to_string())
}

/// Formats a value as indented JSON that ends with a newline.
pub(super) fn json_document(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our results have only string keys") + "\n"
}

/// Returns the name that an enum's variant has in JSON, so that every output spells it alike.
pub(super) fn variant_name(variant: impl Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Formats a name for a CSV file. A name that a spreadsheet would run as a formula gets a leading
/// apostrophe. So does a name that starts with an apostrophe, so that a reader of the file can
/// always remove the first one.
pub(super) fn csv_cell<const MAX: usize>(name: &Name<MAX>) -> String {
    if name
        .as_str()
        .trim_start()
        .starts_with(['=', '+', '-', '@', '\''])
    {
        format!("'{name}")
    } else {
        name.to_string()
    }
}
