//! This module describes Grid Engine's syntax and habits to the code that all schedulers share.

use std::sync::LazyLock;

use regex_lite::Regex;
use snugfit_engine::{
    finding::{Code, Finding},
    resource::MemoryFloor,
};
use snugfit_proto::{Bytes, Scheduler};

use super::directives::{self, ARRAY, PREFIX, SCOPE, TIME_LIMITS};
use crate::platform::{
    cluster::{self, BareNumber, Dialect, Directives, NewDirective, TimeSyntax},
    slurm,
};

static SLOT_COUNT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bNSLOTS\b").expect("the pattern is valid"));
static HOST_LIST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bPE_HOSTFILE\b").expect("the pattern is valid"));

/// The dialect of `qsub`. A script is often written for Slurm as well, so Slurm's variables and
/// steps count in its commands too.
pub(super) struct Qsub;

impl Dialect for Qsub {
    fn platform(&self) -> &'static str {
        Scheduler::GridEngine.platform()
    }

    fn submit_command(&self) -> &'static str {
        "qsub"
    }

    fn is_script(&self, text: &str) -> bool {
        directives::occur_in(text)
    }

    fn read_directives(&self, text: &str) -> Directives {
        directives::read(text)
    }

    fn unsized_kind(&self, directives: &Directives) -> Option<Finding> {
        let option = directives.get(SCOPE)?;
        let message = "-scope gives the tasks of one job different requests, which snugfit does not \
                       size; `recommend show` gives the use of the job's runs";
        Some(Finding::new(Code::Uneditable, message).at(option.line))
    }

    fn array_tasks(&self, directives: &Directives) -> Option<u32> {
        cluster::count_array_tasks(&directives.get(ARRAY)?.text)
    }

    fn time_syntax(&self) -> TimeSyntax {
        TimeSyntax {
            options: &TIME_LIMITS,
            new_directive: format!("{PREFIX} -l {}=", TIME_LIMITS[0]),
            bare_number: BareNumber::Seconds,
            has_days: false,
            step_limit: |_| None,
        }
    }

    fn format_size(&self, size: Bytes, old_unit: &str) -> String {
        cluster::size_with_unit(size, old_unit)
    }

    fn variable_directive(&self, _directives: &Directives) -> NewDirective {
        NewDirective::StartsWith(format!("{PREFIX} -v "))
    }

    fn thread_count_variable(&self) -> &'static str {
        "$NSLOTS"
    }

    fn reads_slot_count(&self, command: &str) -> bool {
        SLOT_COUNT.is_match(command) || slurm::commands::reads_cpu_count(command)
    }

    fn reads_host_list(&self, command: &str) -> bool {
        HOST_LIST.is_match(command)
    }

    fn step_memory(&self, command: &str, line: usize) -> Option<MemoryFloor> {
        slurm::commands::step_memory(command, line)
    }

    fn fate_of_oversized_job(&self) -> &'static str {
        "the job waits for ever, with a reason that never mentions memory"
    }

    fn slots_may_exceed_cpus(&self) -> bool {
        true
    }
}
