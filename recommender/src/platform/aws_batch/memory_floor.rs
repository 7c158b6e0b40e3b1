//! The settings inside a container that count on having some amount of memory.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use crate::platform::{field::Field, memory_settings, sizes::docker_size};

/// The pattern for the names of variables that are likely to hold an amount of memory.
static MEMORY_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)mem|heap|buffer|cache|(^|_)ram(_|$)").expect("the pattern is valid")
});

/// Adds up the container's shared memory, its tmpfs mounts, the sizes in its `variables` and its
/// largest setting of a known program. Returns `None` if the container sets none of them.
pub(super) fn read<'a>(
    container: &Field<'a>,
    variables: &[(&str, Field<'a>)],
) -> Option<MemoryFloor> {
    let linux = container.peek("linuxParameters");
    // A placeholder for all the Linux parameters may hide any amount of shared memory.
    let shared_memory = if linux.is_placeholder() {
        linux.clone()
    } else {
        linux.peek("sharedMemorySize")
    };
    let mut floors = Vec::new();
    floors.extend(floor_from_mib("sharedMemorySize", &shared_memory));
    for mount in linux.peek("tmpfs").items() {
        floors.extend(floor_from_mib("tmpfs", &mount.peek("size")));
    }
    let command = [container.peek("command"), container.peek("args")];
    let mut program_settings = Vec::from_iter(memory_settings::in_script(&command));
    for (name, value) in variables {
        match memory_settings::in_variable(name, value) {
            Some(floor) => program_settings.push(floor),
            None => floors.extend(floor_from_variable(name, value)),
        }
    }
    floors.extend(MemoryFloor::largest(program_settings));

    let names: Vec<_> = floors.iter().map(|floor| floor.settings.as_str()).collect();
    Some(MemoryFloor {
        line: floors.first()?.line,
        size: floors.iter().map(|floor| floor.size).sum(),
        settings: names.join(", "),
    })
}

fn floor_from_mib(name: &str, field: &Field<'_>) -> Option<MemoryFloor> {
    field.is_set().then(|| MemoryFloor {
        size: field.whole_number().map(Bytes::mib),
        settings: name.into(),
        line: field.line,
    })
}

/// Reads a variable such as `HEAP=4g` or `CACHE_MB=512`. A number counts only if the value or the
/// name gives its unit, because a bare number may not be a size at all.
fn floor_from_variable(name: &str, value: &Field<'_>) -> Option<MemoryFloor> {
    if !MEMORY_VARIABLE.is_match(name) {
        return None;
    }
    let text = value.text()?.replace(' ', "");
    let size = if text.ends_with(char::is_alphabetic)
        && let Some(size) = docker_size(&text)
    {
        size
    } else {
        let upper_case_name = name.to_uppercase();
        let unit = ["MB", "MIB", "GB", "GIB"]
            .into_iter()
            .find(|unit| upper_case_name.ends_with(unit))?;
        docker_size(&(text + unit))?
    };
    Some(MemoryFloor {
        size: Some(size),
        settings: name.into(),
        line: value.line,
    })
}
