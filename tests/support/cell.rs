//! These helpers start a real scheduler, and run scripts beside it one after another.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::ExitStatusExt,
    process::{Child, ChildStdout, ExitStatus, Stdio},
};

use serde_json::Value;

use super::{AGENT, CommandExt, RECOMMEND, Ran, Sandbox, eventually, in_repository, json_lines};

/// A temporary Grid Engine or Slurm cluster. Every user can write to its sandbox, which holds
/// snugfit's programs and the test program `hold`.
pub(crate) struct Cell {
    pub(crate) sandbox: Sandbox,
    server: Child,
    statuses: BufReader<ChildStdout>,
}

impl Cell {
    const SERVER: &str = r#"PATH=$PWD:$PATH
        while read -r user; do
            as-user "$user" sh -e .script </dev/null >.out 2>.err; echo $?
        done"#;

    pub(crate) fn grid_engine(consumable: &str) -> Self {
        Self::start("gridengine", consumable)
    }

    pub(crate) fn slurm() -> Self {
        Self::start("slurm", "")
    }

    fn start(scheduler: &str, consumable: &str) -> Self {
        let sandbox = Sandbox::in_folder("/var/tmp");
        let source = in_repository("tests/tools/hold.c");
        sandbox
            .command("cc")
            .args(["-O2", "-o", "hold"])
            .arg(source)
            .ran()
            .exits(0);
        fs::copy(AGENT, sandbox.path("snugfit-agent")).unwrap();
        fs::copy(RECOMMEND, sandbox.path("recommend")).unwrap();
        sandbox.shell("chmod 777 .").exits(0);
        let mut command = sandbox.command(in_repository("tests/tools/with-scheduler"));
        command
            .args([scheduler, "sh", "-c", Self::SERVER])
            .env("GE_CONSUMABLE", consumable);
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            statuses: BufReader::new(server.stdout.take().unwrap()),
            server,
            sandbox,
        }
    }

    pub(crate) fn run(&mut self, user: &str, script: &str) -> Ran {
        self.sandbox.write(".script", script);
        writeln!(self.server.stdin.as_ref().unwrap(), "{user}").unwrap();
        let mut status = String::new();
        self.statuses.read_line(&mut status).unwrap();
        let code: i32 = status.trim().parse().expect("the cluster has started");
        let [stdout, stderr] = [".out", ".err"].map(|name| self.sandbox.read(name));
        Ran {
            status: ExitStatus::from_raw(code << 8),
            stdout,
            stderr,
        }
    }

    /// Runs a script, asserts that it succeeds, and returns its output.
    #[track_caller]
    pub(crate) fn output(&mut self, user: &str, script: &str) -> String {
        self.run(user, script).exits(0).stdout
    }

    /// Runs the submit command `times` times at once, and waits for all the jobs to succeed.
    #[track_caller]
    pub(crate) fn submit(&mut self, times: usize, command: &str) {
        let each = format!("{command} & all=\"$all $!\"\n");
        self.output(
            "alice",
            &format!("{}for job in $all; do wait $job; done", each.repeat(times)),
        );
    }

    pub(crate) fn watch(&mut self) {
        self.output("root", "snugfit-agent watch --dmi dmi >watch.log 2>&1 &");
        let log = self.sandbox.path("watch.log");
        eventually("the agent watches", || {
            fs::read_to_string(&log).is_ok_and(|log| log.contains("watching;"))
        });
    }

    /// Waits until `count` runs of the workload have ended, and returns them, newest first.
    #[track_caller]
    pub(crate) fn runs(&mut self, user: &str, workload: &str, count: usize) -> Vec<Value> {
        let mut runs = Vec::new();
        eventually(&format!("{workload} has {count} runs"), || {
            runs = json_lines(
                &self
                    .run(user, &format!("recommend export --workload {workload}"))
                    .stdout,
            );
            runs.iter()
                .filter(|run| run["outcome"] != "running")
                .count()
                >= count
        });
        assert_eq!(runs.len(), count, "{runs:?}");
        runs
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}
