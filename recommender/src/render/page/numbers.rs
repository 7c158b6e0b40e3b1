//! This module formats the sizes and the amounts of money on the page.

use snugfit_proto::Bytes;

/// The page shows this dash in place of a value that is unknown.
pub(super) const UNKNOWN: &str = "–";

/// An amount of dollars that is closer to zero than this is shown as zero.
pub(super) const HALF_CENT: f64 = 0.005;

pub(super) fn size(size: Bytes) -> String {
    if size.gib() >= 1.0 {
        format!("{:.1} GiB", size.gib())
    } else {
        size.to_string()
    }
}

pub(super) fn size_or_dash(bytes: Option<Bytes>) -> String {
    match bytes {
        Some(bytes) => size(bytes),
        None => UNKNOWN.into(),
    }
}

/// Formats an amount of dollars, with cents only if it is below $100.
pub(in crate::render) fn usd(amount: f64) -> String {
    let sign = if amount <= -HALF_CENT { "−" } else { "" };
    if amount.abs() < 100.0 {
        format!("{sign}${:.2}", amount.abs())
    } else {
        format!("{sign}${}", rounded(amount.abs()))
    }
}

/// Formats a number below ten with one decimal, and any other as a whole number with commas.
pub(super) fn rounded(number: f64) -> String {
    if number < 10.0 {
        format!("{number:.1}")
    } else {
        indicatif::HumanCount(number.round() as u64).to_string()
    }
}
