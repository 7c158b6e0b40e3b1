//! These helpers start `snugfit-agent watch` and wait for its profiles. It sees the whole machine,
//! so it also records other tests' tasks.

use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::Value;

use super::{Running, Sandbox, eventually, json_lines};

impl Sandbox {
    /// Starts the watching agent, which logs to `watch.log`. It reads the firmware data from the
    /// sandbox's folder `dmi`, so that it contacts no real cloud.
    pub(crate) fn watch(&self, flags: &str) -> Running {
        self.watch_with(flags, &[])
    }

    /// Does the same as [`Self::watch`], with further variables that hold paths.
    pub(crate) fn watch_with(&self, flags: &str, variables: &[(&str, PathBuf)]) -> Running {
        let mut command = self.agent(&format!("watch --dmi dmi {flags}"));
        command.envs(variables.iter().cloned());
        let agent = Running::start(command.stderr(File::create(self.path("watch.log")).unwrap()));
        eventually("the agent watches", || {
            self.read("watch.log").contains("watching;")
        });
        agent
    }

    pub(crate) fn runs_of(&self, workload: &str, flags: &str) -> Vec<Value> {
        json_lines(
            &self
                .recommend(&format!("export --workload {workload} {flags}"))
                .stdout,
        )
    }

    /// Waits until a run of the workload satisfies `wanted`, asserts that it is the only run, and
    /// returns it.
    #[track_caller]
    pub(crate) fn run_where(
        &self,
        workload: &str,
        flags: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Value {
        let mut runs = Vec::new();
        eventually(&format!("{workload} has such a run"), || {
            runs = self.runs_of(workload, flags);
            runs.iter().any(&wanted)
        });
        assert_eq!(runs.len(), 1, "{runs:?}");
        runs.remove(0)
    }

    #[track_caller]
    pub(crate) fn finished(&self, workload: &str, flags: &str) -> Value {
        self.run_where(workload, flags, |run| run["outcome"] != "running")
    }
}

impl Running {
    /// Returns the number on the line of the process's `/proc/PID/status` that starts with `key`.
    pub(crate) fn status(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}
