//! What tells EC2's types apart, besides their shape and price.

use std::{collections::HashMap, sync::LazyLock};

use snugfit_engine::catalog::{Shape, SpeedClass};
use snugfit_proto::Bytes;

use super::tables;

/// What the ECS agent holds back on Batch's images.
pub(crate) const ECS_RESERVE: Bytes = Bytes::mib(32);
/// The measured table lies this far below the lowest reading, because image updates move it.
const DRIFT_MARGIN: Bytes = Bytes::mib(128);
/// For a type that was never measured, beside its family's share. Includes [`ECS_RESERVE`].
const FIXED_LOSS: Bytes = Bytes::mib(350);
/// The kernel's own bookkeeping, which no type escapes.
const LEAST_LOSS: f64 = 0.0156;
/// One type of these comes in two sizes, and the table has the smaller.
const TWO_SIZES: [&str; 5] = ["c5", "c5d", "m5", "m5d", "x2iedn"];
/// Where each speed class above the slowest starts, in CoreMark per vCPU relative to m6i.
const CLASS_STARTS: [f64; 7] = [0.82, 0.92, 1.12, 1.30, 1.70, 2.05, 2.40];

static SPEEDS: LazyLock<HashMap<String, f64>> =
    LazyLock::new(|| tables::rows(include_str!("../../data/aws-cpu-speed.csv")).collect());

/// A family's name in its parts: `m6idn` is `m`, `6` and `idn`.
fn parts(family: &str) -> (&str, &str, &str) {
    let (series, rest) = family.split_at(
        family
            .find(|c: char| c.is_ascii_digit())
            .unwrap_or(family.len()),
    );
    let (generation, options) = rest.split_at(
        rest.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(rest.len()),
    );
    (series, generation, options)
}

pub(super) fn memory_total(shape: &Shape) -> Bytes {
    let share = match shape.family.as_str() {
        "a1" | "c5" | "c5d" => 0.045,
        "vt1" => 0.072,
        family if has_accelerators(family) => 0.055,
        _ => 0.037,
    };
    let by_formula =
        shape.memory() - Bytes::mib(shape.memory().scaled(share).whole_mib()) - FIXED_LOSS;
    shape.usable_mib.map_or(by_formula, Bytes::mib) + ECS_RESERVE
}

/// No instance of this type is expected to register more memory with Batch.
pub(super) fn most_registered(shape: &Shape) -> Bytes {
    match shape
        .usable_mib
        .filter(|_| !TWO_SIZES.contains(&shape.family.as_str()))
    {
        Some(usable) => Bytes::mib(usable) + DRIFT_MARGIN,
        None => (shape.memory() - shape.memory().scaled(LEAST_LOSS) - ECS_RESERVE).floored_to_mib(),
    }
}

/// GPUs, and other chips that a job cannot ask for by number.
pub(crate) fn has_accelerators(family: &str) -> bool {
    matches!(
        parts(family).0,
        "g" | "gr" | "p" | "inf" | "trn" | "dl" | "f" | "vt"
    )
}

/// The C, M and R series from the fifth generation on. Flex types are throttled when they are busy.
pub(crate) fn is_general_purpose(family: &str) -> bool {
    let (series, generation, options) = parts(family);
    matches!(series, "c" | "m" | "r")
        && generation
            .parse()
            .is_ok_and(|generation: u32| generation >= 5)
        && !options.contains("flex")
        && benchmark(family).is_some()
}

/// A family with no benchmark is taken as the fastest, which keeps a job where it is.
pub(super) fn speed(family: &str) -> SpeedClass {
    let speed = if parts(family).0 == "t" {
        0.0
    } else {
        benchmark(family).unwrap_or(f64::MAX)
    };
    SpeedClass(CLASS_STARTS.iter().filter(|&&start| speed >= start).count() as u8)
}

/// More disk or network leaves the processor as it is in the plain family.
fn benchmark(family: &str) -> Option<f64> {
    SPEEDS.get(family).copied().or_else(|| {
        let (series, generation, options) = parts(family);
        let maker = options
            .get(..1)
            .filter(|letter| "agi".contains(letter))
            .unwrap_or_default();
        SPEEDS.get(&format!("{series}{generation}{maker}")).copied()
    })
}
