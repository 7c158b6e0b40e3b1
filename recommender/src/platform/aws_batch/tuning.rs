//! Settings in a container that count on memory, and that a lower limit would break.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_proto::Bytes;

use crate::platform::{Floor, field::Field, sizes::docker_size};

static HEAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-Xmx(\d+[kKmMgGtT]?)").expect("the pattern is valid"));
static SIZED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)mem|heap|buffer|cache|(^|_)ram(_|$)").expect("the pattern is valid")
});

/// The name and the value of each environment variable.
pub(super) fn variables<'a>(container: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    let entries = ["environment", "env"].into_iter().flat_map(|key| container.peek(key).items());
    entries.filter_map(|entry| Some((entry.peek("name").text()?, entry.peek("value")))).collect()
}

pub(super) fn floor(container: &Field<'_>) -> Option<Floor> {
    let linux = container.peek("linuxParameters");
    let in_mib = |name: &str, field: Field<'_>| {
        Some((name.to_owned(), Bytes::mib(field.whole_number()?), field.line))
    };
    let shared = in_mib("sharedMemorySize", linux.peek("sharedMemorySize"));
    let tmpfs = linux
        .peek("tmpfs")
        .items()
        .into_iter()
        .filter_map(|mount| in_mib("tmpfs", mount.peek("size")));

    let variables = variables(container);
    let sized =
        variables.iter().filter(|(name, _)| SIZED.is_match(name)).filter_map(|(name, value)| {
            let unit = ["MB", "MIB", "GB", "GIB"]
                .into_iter()
                .find(|unit| name.to_uppercase().ends_with(unit));
            let text = value.text()?.replace(' ', "");
            let size = docker_size(&text).filter(|_| text.ends_with(char::is_alphabetic));
            Some(((*name).to_owned(), size.or_else(|| docker_size(&(text + unit?)))?, value.line))
        });
    let words = ["command", "args"].into_iter().flat_map(|key| container.peek(key).items());
    let heaps = words.chain(variables.iter().map(|(_, value)| value.clone())).filter_map(|field| {
        let sizes = HEAP.captures_iter(field.text()?).filter_map(|found| docker_size(&found[1]));
        Some(("-Xmx".to_owned(), sizes.max()?, field.line))
    });
    let heap = heaps.max_by_key(|&(_, size, _)| size);

    let settings: Vec<_> = shared.into_iter().chain(tmpfs).chain(sized).chain(heap).collect();
    Some(Floor {
        line: settings.first()?.2,
        size: settings.iter().map(|&(_, size, _)| size).sum(),
        settings: settings.into_iter().map(|(name, ..)| name).collect::<Vec<_>>().join(", "),
    })
}
