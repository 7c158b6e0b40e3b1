//! These tests cover checkpoints, the profiles that remain when a task's agent dies.

use std::{fs, net::TcpListener, process::Stdio};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Running, Sandbox, eventually, jobs::gcp_job, mib, run_of};

/// Starts a task under the agent that holds 100 MiB until the FIFO `gate` is written to.
fn start(sandbox: &Sandbox, flags: &str) -> Running {
    sandbox.shell("mkfifo gate").exits(0);
    let script = "dd if=/dev/zero bs=100M count=1 | (read -r _ <gate; cat >/dev/null)";
    Running::start(
        sandbox
            .agent(&format!("run --workload w {flags} -- sh -c"))
            .arg(script)
            .stdout(Stdio::null())
            .stderr(Stdio::null()),
    )
}

fn wait_for_the_peak(sandbox: &Sandbox, flags: &str) {
    let has_peak = || {
        sandbox
            .export(flags)
            .first()
            .is_some_and(|run| mib(&run["peak_memory_bytes"]) >= 90.0)
    };
    eventually("a checkpoint has the peak", has_peak);
}

#[test]
fn the_final_profile_replaces_the_checkpoints() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let mut agent = start(&sandbox, &collector.flag());
    wait_for_the_peak(&sandbox, &collector.flag());
    let outcome_summary = || {
        let runs = sandbox.export(&collector.flag());
        json!([
            runs.len(),
            runs[0]["outcome"],
            runs[0]["peak_is_lower_bound"]
        ])
    };
    assert_eq!(outcome_summary(), json!([1, "running", true]));
    sandbox.write("gate", "\n");
    assert!(agent.wait().success());
    assert_eq!(
        (outcome_summary(), sandbox.spooled()),
        (json!([1, "succeeded", false]), 0)
    );
}

#[test]
fn a_collector_that_comes_back_gets_the_checkpoint_without_a_new_one() {
    let sandbox = Sandbox::new();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let flag = format!("--collector {address}");
    let mut agent = start(&sandbox, &flag);
    wait_for_the_peak(&sandbox, "");
    let _collector = sandbox.collector_at(&address, "store");
    wait_for_the_peak(&sandbox, &flag);
    sandbox.write("gate", "\n");
    assert!(agent.wait().success());
}

#[test]
fn a_killed_agent_leaves_a_lost_task_that_raises_a_request_and_never_lowers_one() {
    let sandbox = Sandbox::new();
    let mut agent = start(&sandbox, "");
    wait_for_the_peak(&sandbox, "");
    agent.signal(Signal::SIGKILL);
    agent.wait();
    fs::write(sandbox.path("gate"), "\n").unwrap();

    let mut left = sandbox.export("").remove(0);
    left["updated_at"] = "2020-01-01T00:00:00Z".into();
    let later = Sandbox::new()
        .with("left.jsonl", left)
        .with_runs(vec![run_of("w", 10, 1)]);
    later.recommend("import left.jsonl").exits(0);
    assert!(later.export("").iter().any(|run| run["outcome"] == "lost"));
    for (before, least) in [(9000, 9000), (50, 100)] {
        later.write("job.yaml", gcp_job(&format!("memoryMib: {before}"), "", ""));
        assert!(
            later.advise("job.yaml --workload w")["recommended"]["memory_mib"]
                .as_u64()
                .unwrap()
                >= least
        );
    }
}

#[test]
fn the_spool_drops_only_the_oldest_outbound_profiles_past_its_cap() {
    const CAP: usize = 20_000;
    let sandbox = Sandbox::new();
    let absent = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    assert!(sandbox.agent("run -- true").status().unwrap().success());
    let spool = sandbox.path("home/spool");
    let mut files = fs::read_dir(&spool)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let local = files.find(|path| path.is_file()).unwrap();
    let outbound = |age: usize| spool.join(format!("{:09}.outbound.json", 2 * CAP - age));
    for age in 0..CAP + 2 {
        fs::hard_link(&local, outbound(age)).unwrap();
    }
    assert!(
        !sandbox
            .agent(&format!("flush --collector {absent}"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(sandbox.spooled(), CAP + 1);
    assert!(local.exists() && outbound(CAP - 1).exists() && !outbound(CAP).exists());
}
