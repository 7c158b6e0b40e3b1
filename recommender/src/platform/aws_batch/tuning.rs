//! What a container sets besides its request: what counts on memory, and how it starts.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use crate::platform::{
    field::Field,
    launch::{Command, Launch},
    sizes::{docker_size, java_heap},
};

static SIZED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)mem|heap|buffer|cache|(^|_)ram(_|$)").expect("the pattern is valid")
});

/// The name and the value of each environment variable.
pub(super) fn variables<'a>(container: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    let entries = ["environment", "env"]
        .into_iter()
        .flat_map(|key| container.peek(key).items());
    entries
        .filter_map(|entry| Some((entry.peek("name").text()?, entry.peek("value"))))
        .collect()
}

pub(super) fn floor(container: &Field<'_>) -> Option<MemoryFloor> {
    let linux = container.peek("linuxParameters");
    let in_mib = |name: &str, field: Field<'_>| {
        field.is_set().then(|| {
            (
                name.to_owned(),
                field.whole_number().map(Bytes::mib),
                field.line,
            )
        })
    };

    let shared = in_mib(
        "sharedMemorySize",
        if linux.is_placeholder() {
            linux.clone()
        } else {
            linux.peek("sharedMemorySize")
        },
    );
    let tmpfs = linux
        .peek("tmpfs")
        .items()
        .into_iter()
        .filter_map(|mount| in_mib("tmpfs", mount.peek("size")));

    let variables = variables(container);
    let sized = variables
        .iter()
        .filter(|(name, _)| SIZED.is_match(name))
        .filter_map(|(name, value)| {
            let unit = ["MB", "MIB", "GB", "GIB"]
                .into_iter()
                .find(|unit| name.to_uppercase().ends_with(unit));
            let text = value.text()?.replace(' ', "");
            let size = docker_size(&text).filter(|_| text.ends_with(char::is_alphabetic));
            Some((
                (*name).to_owned(),
                Some(size.or_else(|| docker_size(&(text + unit?)))?),
                value.line,
            ))
        });

    let heap = java_heap(
        ["command", "args"]
            .map(|key| container.peek(key))
            .into_iter()
            .chain(variables.iter().map(|(_, value)| value.clone())),
    );
    let heap = heap.map(|heap| (heap.settings, heap.size, heap.line));

    let settings: Vec<_> = shared
        .into_iter()
        .chain(tmpfs)
        .chain(sized)
        .chain(heap)
        .collect();
    Some(MemoryFloor {
        line: settings.first()?.2,
        size: settings.iter().map(|&(_, size, _)| size).sum(),
        settings: settings
            .into_iter()
            .map(|(name, ..)| name)
            .collect::<Vec<_>>()
            .join(", "),
    })
}

pub(super) fn not_for_fargate(container: &Field<'_>) -> Vec<(usize, &'static str)> {
    let keys = [
        "linuxParameters.sharedMemorySize",
        "linuxParameters.maxSwap",
        "instanceType",
        "vcpus",
        "memory",
    ];
    let set = keys
        .into_iter()
        .filter_map(|key| Some((container.peek(key).if_set()?.line, key)));
    let storage = container.peek("ephemeralStorage.sizeInGiB");
    let is_out_of_range = storage
        .whole_number()
        .is_some_and(|gib| !(21..=200).contains(&gib));
    set.chain(is_out_of_range.then_some((storage.line, "ephemeralStorage outside 21 to 200 GiB")))
        .collect()
}

pub(super) fn launch(container: &Field<'_>, is_pod: bool) -> Launch {
    let is_efs = |mount: &Field<'_>| {
        let is_its = |volume: &Field<'_>| {
            volume.peek("name").text() == mount.peek("sourceVolume").text()
                && volume.peek("efsVolumeConfiguration").is_set()
        };
        !mount.peek("readOnly").may_be_true()
            && container.peek("volumes").items().iter().any(is_its)
    };
    let mount = container
        .peek("mountPoints")
        .items()
        .into_iter()
        .filter(is_efs)
        .find_map(|mount| mount.peek("containerPath").literal());
    Launch::with_list(
        &container.peek(if is_pod { "env" } else { "environment" }),
        Command::read(None, &container.peek("command")),
        mount,
    )
}
