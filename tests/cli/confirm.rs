//! These tests run `recommend --confirm` against a folder that stands in for the cgroup files, and
//! a script that stands in for `systemd-run`. No real limit is set; the system tests cover those.

use std::{
    fs::File,
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;

use crate::support::{
    CommandExt, Ran, Running, Sandbox, eventually,
    jobs::{assert_finding, memory_mib},
};

const JOB: &str = "#!/bin/sh\n#SBATCH --job-name=w\n#SBATCH --mem=8G\n#SBATCH -c 1\nwork\n";
/// This script writes the limits where the worker looks for them, and tells the command its memory
/// limit in `$LIMIT`.
const SYSTEMD_RUN: &str = r#"
    echo "$*" >>systemd-calls
    while [ "$1" != -- ]; do
        value=${1##*=}
        case $1 in
            *=MemoryMax=*) echo "$value" >root/cgroup/memory.max; export LIMIT=$value ;;
            *=MemorySwapMax=*) echo "$value" >root/cgroup/memory.swap.max ;;
            *=CPUQuota=*) echo "${value%?}000 100000" >root/cgroup/cpu.max ;;
        esac
        shift
    done
    shift"#;
pub(crate) const FAILS_BELOW_300_MIB: &str = r#"[ "${LIMIT:-314572800}" -ge 314572800 ]"#;
pub(crate) const FAILS_UNDER_ANY_LIMIT: &str = r#"[ -z "$LIMIT" ]"#;

/// A machine with cgroup v2, on which the user may not create cgroups.
pub(crate) struct Host(Sandbox);

impl Host {
    pub(crate) fn new() -> Self {
        Self::with_systemd("")
    }

    /// Makes a host whose `systemd-run` runs `script` just before it starts its command.
    pub(crate) fn with_systemd(script: &str) -> Self {
        let mount = "30 25 0:26 / /cgroup rw - cgroup2 cgroup2 rw\n";
        let sandbox = Sandbox::new()
            .with("job.sh", JOB)
            .with("root/proc/self/cgroup", "0::/\n")
            .with("root/proc/self/mountinfo", mount)
            .with("root/cgroup/cgroup.subtree_control", "")
            .with(
                "stand-in",
                format!("#!/bin/sh\n{SYSTEMD_RUN}\n{script}\nexec \"$@\"\n"),
            );
        sandbox
            .shell("install -D stand-in bin/systemd-run")
            .exits(0);
        Self(sandbox)
    }

    /// Returns a call whose command runs `script`, after it has added a line to the file `runs`.
    fn command(&self, flags: &str, script: &str) -> Command {
        let words = format!("job.sh --confirm --cpus 1 --write --format json {flags} -- sh -c");
        let mut command = self.0.recommend_command(&words);
        command
            .env("SNUGFIT_TEST_CGROUP_ROOT", self.0.path("root"))
            .env_remove("LIMIT")
            .arg(format!("echo \"${{LIMIT:-none}}\" >>runs; {script}"));
        command
    }

    pub(crate) fn confirm(&self, flags: &str, script: &str) -> Ran {
        self.command(flags, script).ran()
    }

    /// Returns the memory limit in MiB of each run of the command.
    fn limits(&self) -> Vec<Option<u64>> {
        let limit = |line: &str| Some(line.parse::<u64>().ok()? >> 20);
        self.0.read("runs").lines().map(limit).collect()
    }

    /// Returns the outcomes of the recorded runs, oldest first.
    fn outcomes(&self) -> Vec<String> {
        let mut runs = self.0.export("");
        runs.sort_by_key(|run| run["attempt"].as_u64());
        let outcomes = runs.iter().map(|run| run["outcome"].as_str().unwrap());
        outcomes.map(String::from).collect()
    }
}

#[test]
fn confirming_needs_a_command_that_can_be_run() {
    let host = Host::new();
    host.0
        .recommend("job.sh --confirm")
        .exits(2)
        .says("<COMMAND>");
    host.0.recommend("job.sh --confirm --").exits(2);
    host.0
        .recommend_command("job.sh --confirm --write -- ./missing")
        .env("SNUGFIT_TEST_CGROUP_ROOT", host.0.path("root"))
        .ran()
        .exits(2)
        .says("cannot run \"./missing\"");
    assert_eq!(host.0.read("job.sh"), JOB);
}

#[test]
fn without_a_limit_that_is_in_force_the_command_runs_once() {
    let cases = [
        (
            "echo Failed to connect to bus >&2; exit 1",
            "Failed to connect to bus",
        ),
        (
            "echo max >root/cgroup/memory.max",
            "the memory limit is not in force",
        ),
        ("rm root/cgroup/cpu.max", "the CPU limit is not in force"),
    ];
    for (systemd, reason) in cases {
        let host = Host::with_systemd(systemd);
        let ran = host.confirm("", "true").exits(0).says("will run only once");
        assert_finding(&ran.result(), "not-confirmed", reason);
        assert!(!ran.stdout.contains("\"confirmed\""), "{ran:?}");
        assert_eq!(host.limits(), [None]);
    }
}

#[test]
fn the_runs_are_announced_and_the_trial_has_the_size_that_is_written() {
    let host = Host::new();
    let ran = host.confirm("", "echo output").exits(0);
    let (before_output, _) = ran.stderr.split_once("output").unwrap();
    assert!(before_output.contains("may run more than once, and at most 5 times"));
    let mib = memory_mib(&ran.result());
    assert_eq!(host.limits(), [None, Some(mib)]);
    assert_eq!(host.0.read("job.sh"), JOB.replace("8G", &format!("{mib}M")));
    let calls = host.0.read("systemd-calls");
    let properties = format!(
        "--property=MemoryMax={} --property=MemorySwapMax=0 --property=CPUQuota=100% --",
        mib << 20
    );
    assert!(
        calls.starts_with("--user --scope") && calls.contains(&properties),
        "{calls}"
    );
}

#[test]
fn a_harmed_size_gives_way_to_one_that_passed_and_is_not_advised_again() {
    let host = Host::new();
    let result = host
        .confirm("--memory 100MiB", FAILS_BELOW_300_MIB)
        .exits(0)
        .result();
    assert_eq!(host.limits(), [None, Some(100), Some(200), Some(400)]);
    assert_finding(&result, "confirmed", "under 400 MiB");
    assert_eq!(host.0.read("job.sh"), JOB.replace("8G", "400M"));
    assert_eq!(
        host.outcomes(),
        ["succeeded", "failed", "failed", "succeeded"]
    );
    let next = host.0.recommend("job.sh --cpus 1 --format json").result();
    assert_eq!(next["status"], "keep", "{next}");
}

#[test]
fn if_no_size_passes_nothing_changes_and_no_failure_is_recorded() {
    let host = Host::new();
    let result = host
        .confirm("--memory 100MiB", FAILS_UNDER_ANY_LIMIT)
        .exits(1)
        .result();
    assert_eq!(
        host.limits(),
        [None, Some(100), Some(200), Some(400), Some(800)]
    );
    assert!(result["recommended"].is_null(), "{result}");
    assert_eq!(host.0.read("job.sh"), JOB);
    assert_eq!(host.outcomes(), ["succeeded"]);
}

#[test]
fn a_failed_first_run_confirms_nothing_and_writes_nothing() {
    let host = Host::new();
    let result = host.confirm("--memory 100MiB", "exit 3").exits(1).result();
    assert_finding(&result, "not-confirmed", "the first run failed");
    assert_eq!(host.limits(), [None]);
    assert_eq!(host.0.read("job.sh"), JOB);
}

#[test]
fn a_size_beyond_this_machine_is_not_tried() {
    let host = Host::new();
    let result = host.confirm("--memory 30000GiB", "true").result();
    assert_finding(
        &result,
        "not-confirmed",
        "this machine gives a run less than",
    );
    assert_eq!(host.limits(), [None]);
}

#[test]
fn every_run_reads_the_whole_of_a_file_on_the_standard_input() {
    let host = Host::new();
    host.0.write("input", "data\n");
    let input = File::open(host.0.path("input")).unwrap();
    host.command("", "cat >>seen").stdin(input).ran().exits(0);
    assert_eq!(host.0.read("seen"), "data\ndata\n");
}

#[test]
fn a_pipe_prevents_trials_only_if_it_holds_data() {
    let host = Host::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"data\n").unwrap();
    drop(writer);
    let result = host.command("", "cat >>seen").stdin(reader).ran().result();
    assert_finding(&result, "not-confirmed", "cannot be read again");
    assert_eq!(host.0.read("seen"), "data\n");

    let (reader, _unused_writer) = std::io::pipe().unwrap();
    let result = Host::new().command("", "true").stdin(reader).ran().result();
    assert_finding(&result, "confirmed", "succeeded");
}

#[test]
fn an_edit_of_the_file_during_a_trial_is_kept() {
    let host = Host::new();
    let script = r#"[ -z "$LIMIT" ] || echo more work >>job.sh"#;
    host.confirm("--memory 400MiB", script).exits(0);
    assert_eq!(
        host.0.read("job.sh"),
        JOB.replace("8G", "400M") + "more work\n"
    );
}

#[test]
fn an_interrupt_writes_nothing_even_if_the_command_then_succeeds() {
    let wait = "trap 'exit 0' TERM; touch waiting; while sleep 0.05; do :; done";
    let only_in_trial = format!("{FAILS_UNDER_ANY_LIMIT} && exit; {wait}");
    for (script, recorded) in [(wait, 0), (only_in_trial.as_str(), 1)] {
        let host = Host::new();
        let mut running = Running::start(host.command("", script).stderr(Stdio::null()));
        eventually("the command waits", || host.0.path("waiting").exists());
        running.signal(Signal::SIGTERM);
        assert_eq!(running.wait().signal(), Some(Signal::SIGTERM as i32));
        assert_eq!(host.0.read("job.sh"), JOB);
        assert_eq!(host.outcomes().len(), recorded);
    }
}
