//! This module names the options of `sbatch` that snugfit uses, and parses their values.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_proto::Bytes;

pub(super) const MEM: &str = "--mem";
pub(super) const MEM_PER_CPU: &str = "--mem-per-cpu";
pub(super) const MEM_PER_GPU: &str = "--mem-per-gpu";
pub(super) const CPUS_PER_TASK: &str = "--cpus-per-task";
pub(super) const CPUS_PER_GPU: &str = "--cpus-per-gpu";
pub(super) const NTASKS: &str = "--ntasks";
pub(super) const NTASKS_PER_NODE: &str = "--ntasks-per-node";
pub(super) const NTASKS_PER_GPU: &str = "--ntasks-per-gpu";
pub(super) const NODES: &str = "--nodes";
pub(super) const JOB_NAME: &str = "--job-name";
pub(super) const EXPORT: &str = "--export";
pub(super) const TIME: &str = "--time";
pub(super) const TIME_MIN: &str = "--time-min";
pub(super) const ARRAY: &str = "--array";
pub(super) const EXCLUSIVE: &str = "--exclusive";
pub(super) const MIN_CPUS: &str = "--mincpus";
pub(super) const OVERCOMMIT: &str = "--overcommit";
pub(super) const PARTITION: &str = "--partition";
pub(super) const CLUSTERS: &str = "--clusters";
pub(super) const QOS: &str = "--qos";
pub(super) const RESERVATION: &str = "--reservation";
pub(super) const GPUS: &str = "--gpus";
pub(super) const GPUS_PER_NODE: &str = "--gpus-per-node";
pub(super) const GPUS_PER_TASK: &str = "--gpus-per-task";
pub(super) const GRES: &str = "--gres";

static TIME_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(?i)^(unlimited|infinite|-1|\d+-|(\d+-)?\d+(:\d+){0,2})$";
    Regex::new(forms).expect("the pattern is valid")
});

/// Returns whether `sbatch` accepts the text as a time limit.
pub(super) fn is_time_limit(text: &str) -> bool {
    TIME_LIMIT.is_match(text)
}

/// Parses a whole number with a unit of K, M, G or T, in either case and with or without a B. A
/// number without a unit is in MiB. The size is rounded up to whole MiB.
pub(super) fn parse_size(text: &str) -> Option<Bytes> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let bytes_per_unit: u64 = match unit.to_ascii_lowercase().as_str() {
        "k" | "kb" => 1 << 10,
        "" | "m" | "mb" => 1 << 20,
        "g" | "gb" => 1 << 30,
        "t" | "tb" => 1 << 40,
        _ => return None,
    };
    let size = Bytes(number.saturating_mul(bytes_per_unit));
    Some(Bytes::mib(size.whole_mib()))
}

/// Parses a whole number above zero.
pub(super) fn parse_count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&count| count > 0)
}
