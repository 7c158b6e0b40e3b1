//! This module defines what a scheduler has to tell about its syntax and its habits.

use snugfit_engine::{finding::Finding, resource::MemoryFloor};
use snugfit_proto::Bytes;

use super::{
    directives::{Directives, NewDirective},
    site::Host,
    time_limit::TimeSyntax,
};

/// The facts about a scheduler that are the same at every site.
pub(crate) trait Dialect {
    /// Returns the scheduler's name in profiles and in JSON output.
    fn platform(&self) -> &'static str;

    /// Returns the command that submits a script. A script's unit is named after it.
    fn submit_command(&self) -> &'static str;

    /// Returns whether the text is a script with directives for this scheduler.
    fn is_script(&self, text: &str) -> bool;

    /// Reads a script's directives as the scheduler would.
    fn read_directives(&self, text: &str) -> Directives;

    /// Returns the reason, if the script can be read and checked but is not to be edited.
    fn unsized_kind(&self, _directives: &Directives) -> Option<Finding> {
        None
    }

    /// Returns the number of GPUs, if the directives state it.
    fn gpus(&self, _directives: &Directives) -> Option<u32> {
        None
    }

    /// Returns the number of tasks, if the directives ask for an array of a known size.
    fn array_tasks(&self, directives: &Directives) -> Option<u32>;

    /// Returns how the scheduler's scripts state a time limit.
    fn time_syntax(&self) -> TimeSyntax;

    /// Writes a size in the style of the value that it replaces, whose digits were followed by
    /// `old_unit`.
    fn format_size(&self, size: Bytes, old_unit: &str) -> String;

    /// Returns how to add a directive whose value, `NAME=VALUE`, sets a variable for the job.
    fn variable_directive(&self, directives: &Directives) -> NewDirective;

    /// Returns the variable, with its `$`, that a command should use as its number of threads.
    fn thread_count_variable(&self) -> &'static str;

    /// Returns whether a command of a script reads the job's number of slots from a variable.
    fn reads_slot_count(&self, command: &str) -> bool;

    /// Returns whether a command of a script reads the list of the job's hosts, as MPI does.
    fn reads_host_list(&self, command: &str) -> bool;

    /// Returns the memory that a command asks the scheduler for, if it starts a step of the job.
    fn step_memory(&self, command: &str, line: usize) -> Option<MemoryFloor>;

    /// Returns a clause that says what happens to a job that asks for more memory than any host
    /// has.
    fn fate_of_oversized_job(&self) -> &'static str;

    /// Returns what to do if the host offers too little memory only because it is set up wrongly.
    fn fix_for_misconfigured(&self, _host: &Host) -> Option<&'static str> {
        None
    }

    /// Returns whether a queue may offer more slots on a host than the host has CPUs.
    fn slots_may_exceed_cpus(&self) -> bool;
}
