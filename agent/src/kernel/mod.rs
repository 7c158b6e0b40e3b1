//! Everything that the agent reads from Linux or asks of it: /proc, /sys, cgroups, process events
//! and the system calls that need `unsafe`.
//!
//! Files are reached through a [`Kernel`], whose root folder a test can replace. Processes and
//! cgroups can vanish at any moment, so a file that cannot be read gives `None`, not an error.

pub(crate) mod cgroup;
pub(crate) mod exits;
#[cfg(test)]
pub(crate) mod fake;
pub(crate) mod file;
pub(crate) mod file_systems;
pub(crate) mod machine;
pub(crate) mod output_log;
mod own_process;
pub(crate) mod process;
pub(crate) mod process_files;
pub(crate) mod process_usage;
mod root;
pub(crate) mod scanner;
pub(crate) mod sys;
pub(crate) mod task_files;

pub(crate) use self::root::Kernel;
