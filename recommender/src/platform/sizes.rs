//! This module parses sizes as Docker, Java and databases write them inside a job.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use super::field::Field;

/// This pattern matches `-Xmx` or `-Xms`. It captures the size, unless a variable stands there.
static HEAP_OPTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-Xm[xs](\d+[kKmMgGtT]?\b)?").expect("the pattern is valid"));

/// Returns the largest Java heap that the texts of `fields` set. Comment lines do not count.
pub(super) fn java_heap<'a>(fields: impl Iterator<Item = Field<'a>>) -> Option<MemoryFloor> {
    let mut heaps = Vec::new();
    for field in fields {
        for line in field.texts().into_iter().flat_map(str::lines) {
            if !line.trim_start().starts_with('#') {
                heaps.extend(java_heaps(line, field.line));
            }
        }
    }
    MemoryFloor::largest(heaps)
}

/// Returns every Java heap that `command` sets. `line` is the command's place in the job file.
pub(super) fn java_heaps(command: &str, line: usize) -> impl Iterator<Item = MemoryFloor> {
    HEAP_OPTION
        .captures_iter(command)
        .map(move |captures| MemoryFloor {
            size: captures.get(1).and_then(|size| docker_size(size.as_str())),
            settings: "-Xmx".into(),
            line,
        })
}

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
