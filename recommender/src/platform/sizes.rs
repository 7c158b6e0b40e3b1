//! Sizes as Docker, Java and databases write them inside a job.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use super::field::Field;

static HEAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-Xm[xs](\d+[kKmMgGtT]?\b)?").expect("the pattern is valid"));

/// The largest that any of these texts sets.
pub(super) fn java_heap<'a>(texts: impl Iterator<Item = Field<'a>>) -> Option<MemoryFloor> {
    let in_field = |field: Field<'a>| {
        let lines = field
            .texts()
            .into_iter()
            .flat_map(str::lines)
            .filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(move |line| java_heaps(line, field.line))
    };
    texts
        .flat_map(in_field)
        .max_by_key(|floor| (floor.size.is_none(), floor.needed()))
}

pub(super) fn java_heaps(command: &str, line: usize) -> impl Iterator<Item = MemoryFloor> {
    let sizes = HEAP
        .captures_iter(command)
        .map(|found| docker_size(found.get(1)?.as_str()));
    sizes.map(move |size| MemoryFloor {
        size,
        settings: "-Xmx".into(),
        line,
    })
}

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
