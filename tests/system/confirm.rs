//! These tests run `recommend --confirm` with real cgroups and real programs.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{
    CommandExt, RECOMMEND, Running, Sandbox, eventually, in_repository,
    jobs::{assert_finding, memory_mib},
    json_lines,
};

const JOB: &str = "#!/bin/sh\n#SBATCH --job-name=w\n#SBATCH --mem=8G\n#SBATCH -c 1\nwork\n";
/// This shell condition holds in a trial, and not in the first run.
const IN_TRIAL: &str = "grep -q snugfit-confirm /proc/self/cgroup";
/// This program keeps about 100 MiB alive, and prints the largest heap that it may have.
const JAVA_PROGRAM: &str = r#"
    public class Keep {
        public static void main(String[] arguments) {
            System.out.println("heap " + (Runtime.getRuntime().maxMemory() >> 20));
            long[][] kept = new long[100_000][];
            for (int row = 0; row < kept.length; row++) kept[row] = new long[128];
        }
    }"#;

/// Returns a sandbox with a job file and the test program `hold`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::in_folder("/var/tmp").with("job.sh", JOB);
    let mut compiler = sandbox.command("cc");
    compiler
        .args(["-O2", "-o", "hold"])
        .arg(in_repository("tests/tools/hold.c"));
    compiler.ran().exits(0);
    sandbox
}

/// Returns a call whose command runs `script`, after it has noted its cgroups in a file.
fn command(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    let words = format!("job.sh --confirm --write --format json {flags} -- sh -c");
    let mut command = sandbox.recommend_command(&words);
    command.arg(format!("cat /proc/self/cgroup >>cgroups; {script}"));
    command
}

#[track_caller]
fn confirm(sandbox: &Sandbox, flags: &str, script: &str) -> Value {
    let result = command(sandbox, flags, script).ran().exits(0).result();
    assert_finding(&result, "confirmed", "succeeded");
    assert_no_cgroup_is_left(sandbox);
    result
}

#[track_caller]
fn assert_no_cgroup_is_left(sandbox: &Sandbox) {
    let cgroups = sandbox.read("cgroups");
    let mut names = cgroups.split(['/', '\n']);
    let name = names
        .find(|name| name.starts_with("snugfit-confirm-"))
        .unwrap();
    let search = format!("find /sys/fs/cgroup -ignore_readdir_race -name {name}");
    assert_eq!(sandbox.shell(&search).stdout, "");
}

fn next_advice(sandbox: &Sandbox) -> Value {
    sandbox.recommend("job.sh --cpus 1 --format json").result()
}

#[test]
#[ignore = "system test"]
fn a_program_passes_under_the_advised_limits_and_its_daemon_is_ended() {
    let sandbox = sandbox();
    let script = format!("./hold 100 1; if {IN_TRIAL}; then sleep 600 & fi");
    let mib = memory_mib(&confirm(&sandbox, "--cpus 1", &script));
    assert_eq!(
        sandbox.read("job.sh"),
        JOB.replace("8G", &format!("{mib}M"))
    );
    let runs = sandbox.export("");
    let trial = runs.iter().find(|run| run["attempt"] == 1).unwrap();
    assert_eq!(trial["limit_memory_bytes"], mib << 20);
    assert_eq!(trial["limit_cpus"].as_f64(), Some(1.0));
    assert_ne!(trial["method"], "proc");
}

#[test]
#[ignore = "system test"]
fn a_kill_is_seen_behind_exit_code_0_and_a_larger_size_is_written() {
    let sandbox = sandbox();
    let result = confirm(&sandbox, "--memory 60MiB --cpus 1", "./hold 100 1; exit 0");
    assert_finding(
        &result,
        "trial-harmed",
        "under 60 MiB and 1 CPU, the command was killed",
    );
    let mib = memory_mib(&result);
    assert!(mib > 100, "{result}");
    assert_eq!(
        sandbox.read("job.sh"),
        JOB.replace("8G", &format!("{mib}M"))
    );
    assert!(memory_mib(&next_advice(&sandbox)) > 100);
}

#[test]
#[ignore = "system test"]
fn a_jvm_sizes_its_heap_from_the_trial_and_gets_a_limit_that_holds_its_data() {
    let sandbox = sandbox().with("Keep.java", JAVA_PROGRAM);
    sandbox.shell("javac Keep.java").exits(0);
    let result = confirm(
        &sandbox,
        "--memory 150MiB --cpus 1",
        "java -cp . Keep >>heaps",
    );
    assert_finding(&result, "trial-harmed", "under 150 MiB");
    let heaps = sandbox.read("heaps");
    let first_trial = heaps.lines().nth(1).unwrap().strip_prefix("heap ").unwrap();
    assert!(first_trial.parse::<u64>().unwrap() < 100, "{heaps}");
    assert!(memory_mib(&next_advice(&sandbox)) > 150);
}

#[test]
#[ignore = "system test"]
fn a_trial_that_does_not_end_is_stopped_and_counts_as_harm() {
    let sandbox = sandbox();
    let script = format!("if {IN_TRIAL} && mkdir stalled; then sleep 600; fi");
    let result = confirm(&sandbox, "--memory 100MiB --cpus 1", &script);
    assert_finding(&result, "trial-harmed", "was stopped after");
    assert_eq!(memory_mib(&result), 200);
    assert_eq!(next_advice(&sandbox)["status"], "keep");
}

#[test]
#[ignore = "system test"]
fn the_files_of_the_first_run_are_out_of_the_cache_when_a_trial_starts() {
    let sandbox = sandbox();
    sandbox.shell("head -c 20M /dev/zero >index").exits(0);
    let script = "fincore -nbo RES index >>cached; { cat >/dev/null; sleep 1; } <index";
    confirm(&sandbox, "--cpus 1", script);
    let cached = sandbox.read("cached");
    let sizes: Vec<_> = cached.split_whitespace().collect();
    assert_eq!(sizes, ["20971520", "0"]);
}

#[test]
#[ignore = "system test"]
fn an_interrupted_trial_leaves_no_cgroup_and_no_edit() {
    let sandbox = sandbox();
    let script = format!("if {IN_TRIAL}; then touch waiting; sleep 600; fi");
    let mut call = command(&sandbox, "--cpus 1", &script);
    let mut running = Running::start(call.stderr(Stdio::null()));
    eventually("the trial waits", || sandbox.path("waiting").exists());
    running.signal(Signal::SIGTERM);
    assert_eq!(running.wait().signal(), Some(Signal::SIGTERM as i32));
    assert_no_cgroup_is_left(&sandbox);
    assert_eq!(sandbox.read("job.sh"), JOB);
}

#[test]
#[ignore = "system test"]
fn trials_are_limited_and_removed_with_cgroup_v2() {
    let sandbox = sandbox();
    fs::copy(RECOMMEND, sandbox.path("recommend")).unwrap();
    let script = r#"export SNUGFIT_HOME=/disk/home
        ./recommend job.sh --confirm --memory 60MiB --cpus 1 --format json \
            -- sh -c './hold 100 1; exit 0' 2>/dev/null | tr -d '\n'
        echo; find /sys/fs/cgroup -name 'snugfit*'"#;
    let mut vm = sandbox.command(in_repository("tests/tools/in-cgroup2-vm"));
    let output = vm.args([".", "sh", "-c", script]).ran().exits(0).stdout;
    let [advice] = &json_lines(&output)[..] else {
        panic!("{output}")
    };
    assert_finding(
        &advice["results"][0],
        "trial-harmed",
        "was killed for memory",
    );
    assert_finding(&advice["results"][0], "confirmed", "succeeded");
}
