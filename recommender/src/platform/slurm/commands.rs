//! This module recognises Slurm's variables and job steps in a script's commands. A step is a part
//! of a job that the script starts with `srun`.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::resource::MemoryFloor;
use snugfit_proto::Bytes;

use crate::platform::sizes;

static STEP_MEMORY: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"\bsrun\b.*?--mem(-per-\w+)?[= ]+["']?(\d*)(\w*)"#));
static STEP_TIME: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^[^#]*\bsrun\b.*? (?:--time[= ]|-t) *([\d:-]+)"));
static SIZED_STEP: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\bsrun\b.*? (-[cn]|--ntasks|--cpus-per-t|--exact|--exclusive)"));
static CPU_COUNT: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\b(SLURM_(JOB_)?CPUS_\w+|SLURM_NTASKS|SLURM_NPROCS)\b"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Returns the memory that the command requests for a step. The size is unknown if it is given for
/// each CPU or GPU, because the step's number of those is not known.
pub(crate) fn step_memory(command: &str, line: usize) -> Option<MemoryFloor> {
    let captures = STEP_MEMORY.captures(command)?;
    let is_for_each_device = captures.get(1).is_some();
    let number = &captures[2];
    let unit = &captures[3];
    let size = if is_for_each_device {
        None
    } else if unit.is_empty() {
        number.parse().ok().map(Bytes::mib)
    } else {
        sizes::docker_size(&format!("{number}{unit}"))
    };
    Some(MemoryFloor {
        size,
        settings: "srun --mem".into(),
        line,
    })
}

/// Returns the time limit that the command gives to a step.
pub(super) fn step_time_limit(command: &str) -> Option<&str> {
    Some(STEP_TIME.captures(command)?.get(1)?.as_str())
}

/// Returns whether the command starts a step with its own number of tasks or CPUs.
pub(super) fn starts_sized_step(command: &str) -> bool {
    SIZED_STEP.is_match(command)
}

/// Returns whether the command reads the job's number of CPUs or tasks from one of Slurm's
/// variables.
pub(crate) fn reads_cpu_count(command: &str) -> bool {
    CPU_COUNT.is_match(command)
}
