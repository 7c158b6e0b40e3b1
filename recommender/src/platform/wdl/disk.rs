//! This module reads the `disks` of a task, in the forms that name one working disk.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;
use snugfit_engine::{
    request::{Disk, DiskClass},
    resource::{Setting, Value},
};
use snugfit_proto::Bytes;

use super::{
    amount::{Literal, Place},
    syntax::Task,
};
use crate::document::lines;

/// Cromwell gives a task this many GiB of SSD by default, and Compute Engine has no smaller disk.
const SMALLEST_GIB: u64 = 10;
const LARGEST_GIB: u64 = 65_536;

/// This pattern matches Cromwell's form and the specification's, with nothing else in the value.
static DISKS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\bdisks\s*:\s*(?:["']local-disk +(\d+) +(SSD|HDD)["']|["'](\d+)(?: *GiB)?["']|(\d+))\s*(?:$|#|,|\}|\w+\s*:)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns the task's disk, and the place of its number of GiB.
pub(super) fn read(task: &Task<'_>, text: &str) -> (Disk, Place) {
    let attribute = task.attributes.iter().find(|it| it.name.text == "disks");
    let line = attribute.map_or(task.line, |it| it.name.line);
    let (value, class, place) = match attribute.map(|_| literal(text, line)) {
        None => (
            Value::Default(Bytes::mib(SMALLEST_GIB << 10)),
            "pd-ssd",
            Place::Missing,
        ),
        Some(Some((gib, class, range))) => {
            let literal = Literal::whole_number("disks", line, range, gib);
            (
                Value::Written(Bytes::mib(u64::from(gib) << 10)),
                class,
                Place::Literal(literal),
            )
        }
        Some(None) => (
            Value::Placeholder,
            "",
            Place::Elsewhere("disks is computed, or is no single persistent disk".into()),
        ),
    };
    let disk = Disk::shared(
        Setting { value, line },
        SMALLEST_GIB..=LARGEST_GIB,
        DiskClass::named(class),
    );
    (
        Disk {
            holds_inputs: true,
            ..disk
        },
        place,
    )
}

fn literal(text: &str, line: usize) -> Option<(u32, &'static str, Range<usize>)> {
    let (_, text) = lines::numbered(text).nth(line - 1)?;
    let found = DISKS.captures(text)?;
    let number = found.get(1).or(found.get(3)).or(found.get(4))?;
    let is_hard_disk = found.get(2).is_some_and(|kind| kind.as_str() == "HDD");
    Some((
        number.as_str().parse().ok()?,
        if is_hard_disk {
            "pd-standard"
        } else {
            "pd-ssd"
        },
        number.range(),
    ))
}
