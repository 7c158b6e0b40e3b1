//! This module parses sizes as Docker, Java and databases write them inside a job.

use snugfit_proto::Bytes;

/// Parses a number of bytes, or a number with a binary unit such as `2g` or `512MB`. A negative
/// number gives zero.
pub(super) fn docker_size(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let power_of_1024 = match unit.split_at_checked(1) {
        None => 0,
        Some((letter, "" | "b" | "i" | "ib")) => "bkmgt".find(letter)?,
        Some(_) => return None,
    };
    Some(Bytes(1 << (10 * power_of_1024)).scaled(number.parse().ok()?))
}
