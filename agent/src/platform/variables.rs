//! The environment variables that the agent keeps from a task.
//!
//! An environment may hold secrets, so only variables that are listed by name are ever kept.

use std::{collections::BTreeMap, env, str::FromStr};

use nix::unistd::Pid;
use snugfit_proto::Workload;

use crate::kernel::{Kernel, file::name_as_text};

/// runc sets this variable only in its own process, before that process becomes the container's.
const RUNC_VARIABLE: &str = "_LIBCONTAINER_INITPIPE";

/// The variables that are kept on every platform.
pub(super) const COMMON_VARIABLES: [&str; 2] = [Workload::VARIABLE, RUNC_VARIABLE];

/// The listed variables of one environment. A variable with an empty value counts as unset.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(BTreeMap<&'static str, String>);

impl Variables {
    /// Keeps those entries of the form `NAME=VALUE` whose name is one of `names`.
    pub(super) fn from_entries<'a>(
        entries: impl IntoIterator<Item = &'a str>,
        names: &[&'static str],
    ) -> Self {
        let mut variables = Self::default();
        for entry in entries {
            if let Some((name, value)) = entry.split_once('=')
                && let Some(listed) = names.iter().find(|&&listed| listed == name)
            {
                variables.set(listed, value);
            }
        }
        variables
    }

    /// Reads `names` from another process, or returns `None` if its environment cannot be read.
    pub(super) fn from_process(kernel: &Kernel, pid: Pid, names: &[&'static str]) -> Option<Self> {
        let environment = kernel.process(pid).environment()?;
        Some(Self::from_entries(environment.split('\0'), names))
    }

    /// Reads `names` from the agent's own environment.
    pub(super) fn from_env(names: &[&'static str]) -> Self {
        let mut variables = Self::default();
        for name in names {
            if let Some(value) = env::var_os(name) {
                variables.set(name, &name_as_text(&value));
            }
        }
        variables
    }

    /// Sets a variable, unless `value` is empty.
    pub(super) fn set(&mut self, name: &'static str, value: &str) {
        if !value.is_empty() {
            self.0.insert(name, value.into());
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Returns a variable's parsed value, or `None` if it is unset or malformed.
    pub(super) fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns the workload name that the user has given the task.
    pub(crate) fn workload_name(&self) -> Option<&str> {
        self.get(Workload::VARIABLE)
    }

    /// Returns whether the process is still runc, which has yet to start the container's program.
    pub(crate) fn belong_to_runc(&self) -> bool {
        self.contains(RUNC_VARIABLE)
    }
}
