//! `snugfit-agent watch`, which sees the whole machine, and so other tests' tasks too.

use std::fs::{self, File};

use serde_json::Value;

use super::{Running, Sandbox, eventually, json_lines};

impl Sandbox {
    /// Its log is `watch.log`. It takes the folder `dmi` for the firmware, so it asks no real cloud.
    pub(crate) fn watch(&self, flags: &str) -> Running {
        let mut command = self.agent(&format!("watch --dmi dmi {flags}"));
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

    /// Waits for the workload's one run to be as `wanted`.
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
    /// A number from its `/proc/PID/status`.
    pub(crate) fn status(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}
