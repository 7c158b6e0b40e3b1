//! This module describes Slurm's syntax and habits to the code that all schedulers share.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    finding::{Code, Finding},
    resource::MemoryFloor,
};
use snugfit_proto::{Bytes, Scheduler};

use super::{
    arguments::HETEROGENEOUS_JOB,
    commands,
    directives::{self, PREFIX},
    gpus, nodes,
    options::{ARRAY, EXPORT, TIME},
};
use crate::platform::cluster::{
    self, BareNumber, Dialect, Directives, Host, NewDirective, TimeSyntax,
};

static GRID_ENGINE_SLOT_COUNT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bNSLOTS\b").expect("the pattern is valid"));
static GRID_ENGINE_HOST_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bPE_HOSTFILE\b").expect("the pattern is valid"));

/// The dialect of `sbatch`. A script that was ported from Grid Engine, or that is written for both
/// schedulers, keeps Grid Engine's variables, so those count in its commands too.
pub(super) struct Sbatch;

impl Dialect for Sbatch {
    fn platform(&self) -> &'static str {
        Scheduler::Slurm.platform()
    }

    fn submit_command(&self) -> &'static str {
        "sbatch"
    }

    fn is_script(&self, text: &str) -> bool {
        directives::occur_in(text)
    }

    fn read_directives(&self, text: &str) -> Directives {
        directives::read(text)
    }

    fn unsized_kind(&self, directives: &Directives) -> Option<Finding> {
        let separator = directives.get(HETEROGENEOUS_JOB)?;
        let message = "a heterogeneous job is not sized; `recommend show` gives the job's peak";
        Some(Finding::new(Code::Uneditable, message).at(separator.line))
    }

    fn gpus(&self, directives: &Directives) -> Option<u32> {
        gpus::stated_count(directives, 1)
    }

    fn array_tasks(&self, directives: &Directives) -> Option<u32> {
        cluster::count_array_tasks(&directives.get(ARRAY)?.text)
    }

    fn time_syntax(&self) -> TimeSyntax {
        TimeSyntax {
            options: &[TIME],
            new_directive: format!("{PREFIX} {TIME}="),
            bare_number: BareNumber::Minutes,
            has_days: true,
            step_limit: commands::step_time_limit,
        }
    }

    fn format_size(&self, size: Bytes, old_unit: &str) -> String {
        let with_unit = cluster::size_with_unit(size, old_unit);
        match old_unit.as_bytes() {
            // A size without a unit is in MiB.
            [] => size.whole_mib().to_string(),
            [_, b'B'] => format!("{with_unit}B"),
            [_, b'b'] => format!("{}b", with_unit.to_ascii_lowercase()),
            _ => with_unit,
        }
    }

    fn variable_directive(&self, directives: &Directives) -> NewDirective {
        // A second `--export` would replace the script's own list.
        if directives.contains(EXPORT) {
            return NewDirective::Impossible {
                reason: "the script has its own --export".into(),
            };
        }
        NewDirective::StartsWith(format!("{PREFIX} {EXPORT}=ALL,"))
    }

    fn thread_count_variable(&self) -> &'static str {
        "$SLURM_CPUS_PER_TASK"
    }

    fn reads_slot_count(&self, command: &str) -> bool {
        commands::reads_cpu_count(command) || GRID_ENGINE_SLOT_COUNT.is_match(command)
    }

    fn reads_host_list(&self, command: &str) -> bool {
        GRID_ENGINE_HOST_LIST.is_match(command)
    }

    fn step_memory(&self, command: &str, line: usize) -> Option<MemoryFloor> {
        commands::step_memory(command, line)
    }

    fn fate_of_oversized_job(&self) -> &'static str {
        "sbatch refuses the job"
    }

    fn fix_for_misconfigured(&self, host: &Host) -> Option<&'static str> {
        (host.memory == nodes::UNSET_MEMORY).then_some(
            "the node's RealMemory is unset, so ask the administrator to set it in slurm.conf, or \
             request no memory",
        )
    }

    fn slots_may_exceed_cpus(&self) -> bool {
        false
    }
}
