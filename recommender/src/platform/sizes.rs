//! Sizes as Docker, Java and databases write them inside a job.

use snugfit_proto::Bytes;

/// Bytes, or a number with a binary unit such as `2g` or `512MB`. Less than zero reads as zero.
pub(super) fn docker_size(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match text[number.len()..].split_at_checked(1) {
        None => 0,
        Some((prefix, "" | "b" | "i" | "ib")) => "bkmgt".find(prefix)?,
        Some(_) => return None,
    };
    Some(Bytes(1 << (10 * power)).scaled(number.parse().ok()?))
}
