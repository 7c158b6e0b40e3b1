//! These helpers run the real binaries in a scratch folder. The tests and the benchmarks share
//! them, and each uses only some.
#![allow(dead_code, clippy::unwrap_used)]

pub(crate) mod cell;
mod collector;
pub(crate) mod conformance;
pub(crate) mod docker;
pub(crate) mod jobs;
pub(crate) mod load;
pub(crate) mod manual;
pub(crate) mod postgres;
pub(crate) mod schemas;
pub(crate) mod shapes;
mod signals;
pub(crate) mod specimens;
pub(crate) mod terraform;
mod watching;

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use snugfit_proto::{
    Bytes, CpuLevel, MilliCpu, Millis, Outcome, PeakBasis, Profile, ProfileId, Source, Workload,
};
use tempfile::TempDir;

#[allow(unused_imports)]
pub(crate) use self::collector::Collector;

pub(crate) const AGENT: &str = env!("CARGO_BIN_EXE_snugfit-agent");
pub(crate) const COLLECTOR: &str = env!("CARGO_BIN_EXE_snugfit-collector");
pub(crate) const RECOMMEND: &str = env!("CARGO_BIN_EXE_recommend");

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns the folder of the test's own memory cgroup, below which it may create others.
pub(crate) fn current_v1_cgroup() -> String {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap();
    let (_, path) = cgroups
        .lines()
        .find_map(|line| line.split_once(":memory:"))
        .expect("a v1 memory cgroup");
    format!("/sys/fs/cgroup/memory{path}")
}

/// A temporary working folder on a real disk, with its own `SNUGFIT_HOME`.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self::in_folder(env!("CARGO_TARGET_TMPDIR"))
    }

    /// Creates a sandbox in `parent`. A test picks a folder outside the checkout when another user
    /// needs access.
    pub(crate) fn in_folder(parent: &str) -> Self {
        signals::stop_passing_on_ignored_signals();
        Self(tempfile::tempdir_in(parent).unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Returns a command that runs in the sandbox. It inherits none of the variables that snugfit
    /// reads, so that the environment of the test run cannot change a result.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if [
                "SNUGFIT_",
                "BATCH_",
                "AWS_BATCH_",
                "SGE_",
                "SLURM_",
                "SBATCH_",
            ]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env("SNUGFIT_HOME", self.path("home"))
            .env("AGENT", AGENT);
        command
    }

    /// Returns a `snugfit-agent` command whose arguments are `words`, split at spaces.
    pub(crate) fn agent(&self, words: &str) -> Command {
        let mut command = self.command(AGENT);
        command.args(words.split_whitespace());
        command
    }

    /// Runs `recommend`, and checks any JSON that it prints against the published schema.
    #[track_caller]
    pub(crate) fn recommend(&self, words: &str) -> Ran {
        let ran = self.recommend_command(words).ran();
        schemas::assert_output_matches(words, &ran.stdout);
        ran
    }

    /// Returns a `recommend` command whose arguments are `words`, split at spaces. Its PATH starts
    /// with the sandbox's `bin` folder and then a folder of stubs, so that it queries no real
    /// scheduler.
    pub(crate) fn recommend_command(&self, words: &str) -> Command {
        let mut command = self.command(RECOMMEND);
        let folders = [self.path("bin"), in_repository("tests/tools/no-scheduler")];
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited)));
        command
            .env("PATH", path.unwrap())
            .env("USER", "alice")
            .env("TZ", "UTC");
        command.args(words.split_whitespace());
        command
    }

    /// Runs a shell script, in which `$AGENT` is the path of `snugfit-agent`.
    pub(crate) fn shell(&self, script: &str) -> Ran {
        self.command("sh").args(["-c", script]).ran()
    }

    /// Runs a shell script under the agent, and returns its profile.
    pub(crate) fn measure(&self, flags: &str, script: &str) -> Value {
        self.agent(&format!("run --json profile.json {flags} -- sh -c"))
            .arg(script)
            .ran();
        self.json("profile.json")
    }

    /// Writes profiles to the spool, as an agent would.
    pub(crate) fn spool(&self, profiles: impl IntoIterator<Item = Profile>) {
        for profile in profiles {
            self.write(
                &format!("home/spool/{}.json", profile.id.as_str().replace('/', "_")),
                profile.to_json_line(),
            );
        }
    }

    /// Counts the files in the spool.
    pub(crate) fn spooled(&self) -> usize {
        let entries = fs::read_dir(self.path("home/spool")).into_iter().flatten();
        entries
            .filter(|entry| entry.as_ref().unwrap().path().is_file())
            .count()
    }

    /// Returns the profiles that `recommend export` prints.
    pub(crate) fn export(&self, flags: &str) -> Vec<Value> {
        json_lines(&self.recommend(&format!("export {flags}")).exits(0).stdout)
    }
}

/// A child process that is killed when this value is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Sends a signal to those of the process's children that still exist.
    pub(crate) fn signal_children(&self, signal: Signal) {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid()));
        for child in children.unwrap_or_default().split_whitespace() {
            let _ = kill(Pid::from_raw(child.parse().unwrap()), signal);
        }
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The exit status and the output of a command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    /// Asserts that the command exited with `code`.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.status.code(),
            Some(code),
            "{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that the standard error contains `words`.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words),
            "no {words:?} in: {}",
            self.stderr
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Returns the first result in the output of `recommend advise --format json`.
    pub(crate) fn result(&self) -> Value {
        self.json()["results"][0].clone()
    }
}

pub(crate) trait CommandExt {
    /// Runs the command to its end, and captures its output.
    fn ran(&mut self) -> Ran;
}

impl CommandExt for Command {
    fn ran(&mut self) -> Ran {
        let output = self
            .output()
            .unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// Polls until `holds` returns true. The time limit only keeps a broken test from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let started = Instant::now();
        if holds() {
            return;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        // A check that starts a program is costly, so it gets a longer pause. That leaves the CPU
        // to the processes that the test is waiting for.
        let pause = started.elapsed() * 2;
        thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}

/// Runs `test` on all cases at once, so that their waits overlap, and returns the results in order.
pub(crate) fn in_parallel<Case: Send, Output: Send>(
    cases: impl IntoIterator<Item = Case>,
    test: impl Fn(Case) -> Output + Sync,
) -> Vec<Output> {
    let test = &test;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for case in cases {
            threads.push(scope.spawn(move || test(case)));
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// Removes the warning that appears once the built-in prices have aged, so that a test does not
/// depend on the date.
pub(crate) fn without_price_warning(output: &str) -> String {
    let lines = output.split_inclusive('\n');
    lines
        .filter(|line| !line.contains("is over six months old"))
        .collect()
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{text}")))
        .collect()
}

/// Converts a JSON number of bytes to MiB.
pub(crate) fn mib(bytes: &Value) -> f64 {
    bytes.as_f64().unwrap() / f64::from(1 << 20)
}

/// Returns the profile of a successful run that took an hour on a machine with 64 CPUs.
pub(crate) fn run_of(workload: &str, peak_mib: u64, cpus: u32) -> Profile {
    let duration = Millis(3_600_000);
    let cores = MilliCpu::cpus(cpus);
    let mut run = Profile {
        id: ProfileId::unscheduled(),
        source: Source::Run,
        workload: Workload::named(None, workload),
        outcome: Outcome::Succeeded,
        duration,
        ..Profile::default()
    };
    run.memory.peak = Some(Bytes::mib(peak_mib));
    run.memory.peak_basis = PeakBasis::Need;
    run.cpu.mean = Some(cores);
    run.cpu.levels = vec![CpuLevel { cores, duration }];
    run.allowance.limit_cpus = Some(MilliCpu::cpus(64));
    run
}

/// Returns a successful run of the workload `w`, which started `hour` hours into its history and
/// had a memory limit.
pub(crate) fn limited_run(hour: u64, peak_mib: u64, limit_mib: u64) -> Profile {
    let mut run = run_of("w", peak_mib, 1);
    run.started_at += Duration::from_hours(hour + 1);
    run.allowance.limit_memory = Some(Bytes::mib(limit_mib));
    run.allowance.requested_memory = run.allowance.limit_memory;
    run
}

/// Returns a number that looks random, and is always the same for one seed. This is SplitMix64.
pub(crate) fn noise(seed: u64) -> u64 {
    let mut bits = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Returns whether the tests of durability are to make their long runs, which CI has no time for.
pub(crate) fn is_thorough() -> bool {
    std::env::var_os("SNUGFIT_TEST_THOROUGH").is_some()
}
