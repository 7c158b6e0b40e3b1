//! This module holds what is known of EC2's types besides their shapes and prices.

use std::{collections::HashMap, sync::LazyLock};

use snugfit_engine::catalog::{Shape, SpeedClass};
use snugfit_proto::Bytes;

use super::tables;

/// The memory that the ECS agent holds back on Batch's images.
pub(crate) const ECS_RESERVE: Bytes = Bytes::mib(32);
/// The margin by which the table lies below the lowest measurement, since new images change memory.
const DRIFT_MARGIN: Bytes = Bytes::mib(128);
/// The memory that an unmeasured type is taken to lose in addition to its family's share. The
/// figure includes [`ECS_RESERVE`].
const FIXED_LOSS: Bytes = Bytes::mib(350);
/// The share of memory that every type loses to the kernel's bookkeeping.
const MIN_LOSS_SHARE: f64 = 0.0156;
/// The families in which instances of one type come with two sizes of memory. The table has the
/// smaller size.
const FAMILIES_WITH_TWO_SIZES: [&str; 5] = ["c5", "c5d", "m5", "m5d", "x2iedn"];
/// The score at which each speed class above the slowest starts, in CoreMark per vCPU relative to
/// m6i.
const CLASS_STARTS: [f64; 7] = [0.82, 0.92, 1.12, 1.30, 1.70, 2.05, 2.40];

static SPEEDS: LazyLock<HashMap<String, f64>> =
    LazyLock::new(|| tables::parse_rows(include_str!("../../data/aws-cpu-speed.csv")).collect());

/// The parts of a family's name. The name `m6idn` has the parts `m`, `6` and `idn`.
struct FamilyName<'a> {
    series: &'a str,
    generation: &'a str,
    options: &'a str,
}

impl<'a> FamilyName<'a> {
    fn parse(family: &'a str) -> Self {
        let rest = family.trim_start_matches(|c: char| !c.is_ascii_digit());
        let options = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        Self {
            series: &family[..family.len() - rest.len()],
            generation: &rest[..rest.len() - options.len()],
            options,
        }
    }
}

/// Returns the `MemTotal` that an instance is expected to report. It comes from measurements where
/// the table has any, and otherwise from the share that the family is known to lose.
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

/// Returns the most memory that any instance of the type is expected to register with Batch.
pub(super) fn max_registered_memory(shape: &Shape) -> Bytes {
    let has_one_size = !FAMILIES_WITH_TWO_SIZES.contains(&shape.family.as_str());
    match shape.usable_mib {
        Some(usable) if has_one_size => Bytes::mib(usable) + DRIFT_MARGIN,
        _ => {
            (shape.memory() - shape.memory().scaled(MIN_LOSS_SHARE) - ECS_RESERVE).floored_to_mib()
        }
    }
}

/// Returns whether a family has GPUs, or other accelerators that a job cannot ask for by number.
pub(crate) fn has_accelerators(family: &str) -> bool {
    matches!(
        FamilyName::parse(family).series,
        "g" | "gr" | "p" | "inf" | "trn" | "dl" | "f" | "vt"
    )
}

/// Returns whether a family is a benchmarked one of the C, M or R series from the fifth generation
/// on. Flex families do not count, because they are throttled when they are busy.
pub(crate) fn is_general_purpose(family: &str) -> bool {
    let FamilyName {
        series,
        generation,
        options,
    } = FamilyName::parse(family);
    matches!(series, "c" | "m" | "r")
        && generation
            .parse()
            .is_ok_and(|generation: u32| generation >= 5)
        && !options.contains("flex")
        && benchmark(family).is_some()
}

/// Returns a family's speed. The burstable T series counts as the slowest. A family with no
/// benchmark counts as the fastest, so that no job is moved away from it.
pub(super) fn speed(family: &str) -> SpeedClass {
    if FamilyName::parse(family).series == "t" {
        return SpeedClass(0);
    }
    let class = match benchmark(family) {
        Some(score) => CLASS_STARTS.partition_point(|&start| start <= score),
        None => CLASS_STARTS.len(),
    };
    SpeedClass(class as u8)
}

/// Returns a family's CoreMark per vCPU relative to m6i. A variant with more disk or network has
/// the processor of the plain family, so that family's score stands in for a missing one.
fn benchmark(family: &str) -> Option<f64> {
    if let Some(&score) = SPEEDS.get(family) {
        return Some(score);
    }
    let FamilyName {
        series,
        generation,
        options,
    } = FamilyName::parse(family);
    // The first option names the processor if that is AMD's, Graviton or Intel's.
    let processor = if options.starts_with(['a', 'g', 'i']) {
        &options[..1]
    } else {
        ""
    };
    SPEEDS
        .get(&format!("{series}{generation}{processor}"))
        .copied()
}
