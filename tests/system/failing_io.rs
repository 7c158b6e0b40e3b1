//! These tests fail the Nth write or sync of an operation on a sled store, and then fail one again
//! while the store recovers. Afterwards the store must verify, and hold all that was acknowledged.
//!
//! They try a seeded choice of N. With `SNUGFIT_TEST_THOROUGH=1` they try every N.

use std::{
    collections::BTreeSet,
    fs::File,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;
use snugfit_proto::{Client, Outcome, Profile, Receipt, Store, Upkeep};

use crate::support::{
    COLLECTOR, CommandExt, Running, Sandbox, eventually, in_repository, is_thorough,
    load::full_profile, noise,
};

const MODES: [&str; 3] = ["once", "always", "kill"];
/// The short sweep tries about this many values of N in each mode.
const SHORT_SWEEP: u64 = 8;

/// The call that fails, counted from one, and the way in which it fails.
#[derive(Clone, Copy, Debug)]
struct Fault(u64, &'static str);

const NO_FAULT: Fault = Fault(0, "once");

/// What an operation has achieved in spite of its fault.
struct Attempt {
    calls: u64,
    acknowledged: Vec<Profile>,
}

fn under(sandbox: &Sandbox, Fault(call, mode): Fault, words: &str) -> Command {
    let mut command = sandbox.command(sandbox.path("fail-io"));
    command.arg(sandbox.path("store"));
    command.args([&call.to_string(), mode, COLLECTOR]);
    command.args(words.split(' ')).args(["--store", "store"]);
    command
}

fn calls_in(stderr: &str) -> u64 {
    let (_, count) = stderr.rsplit_once("fail-io: ").expect(stderr);
    count.trim_end_matches(" calls\n").parse().unwrap()
}

/// Runs a command of `snugfit-collector`, which acknowledges `profiles` if it succeeds.
fn run(sandbox: &Sandbox, fault: Fault, words: &str, profiles: &[Profile]) -> Attempt {
    let mut command = under(sandbox, fault, words);
    command
        .stdout(Stdio::null())
        .stderr(File::create(sandbox.path("log")).unwrap());
    // This wait has a limit, so a command that hangs after a fault fails the test.
    let has_succeeded = Running::start(&mut command).wait().success();
    assert!(has_succeeded || fault.0 > 0, "{}", sandbox.read("log"));
    Attempt {
        calls: calls_in(&sandbox.read("log")),
        acknowledged: if has_succeeded {
            profiles.into()
        } else {
            Vec::new()
        },
    }
}

/// Starts a collector, sends it checkpoints and final profiles, and stops it.
fn serve_reports(sandbox: &Sandbox, fault: Fault) -> Attempt {
    let mut command = under(sandbox, fault, "serve --listen 127.0.0.1:0");
    let mut wrapper = Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
    let url = || {
        let log = sandbox.read("log");
        Some(
            log.split_once("listening on ")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    };
    let has_ended = || sandbox.read("log").contains("fail-io: ");
    eventually("the collector listens or ends", || {
        url().is_some() || has_ended()
    });
    let mut acknowledged = Vec::new();
    if let Some(url) = url() {
        let client = Client::new(&url).unwrap();
        for job in 100..104 {
            let finals = tasks(job, 5);
            let running = |run: &Profile| Profile {
                outcome: Outcome::Running,
                ..run.clone()
            };
            let _ = client.report(finals.iter().map(running).collect());
            let receipts = client.report(finals.clone()).unwrap_or_default();
            for (run, receipt) in finals.into_iter().zip(receipts) {
                if matches!(
                    receipt,
                    Receipt::Stored | Receipt::Merged | Receipt::Duplicate
                ) {
                    acknowledged.push(run);
                }
            }
        }
        wrapper.signal_children(Signal::SIGTERM);
    }
    wrapper.wait();
    Attempt {
        calls: calls_in(&sandbox.read("log")),
        acknowledged,
    }
}

fn tasks(job: u64, count: u64) -> Vec<Profile> {
    let task = |task| full_profile(&format!("w{}", task % 3), job, task);
    (0..count).map(task).collect()
}

/// Fills the folder `original` with a store whose collector was killed.
fn killed_store(sandbox: &Sandbox, jobs: u64) {
    let collector = sandbox.collector("original");
    for job in 0..jobs {
        collector.client().report(tasks(job, 300)).unwrap();
    }
}

fn stored_lines(sandbox: &Sandbox, fault: Fault) -> BTreeSet<String> {
    let collector = sandbox.collector("store");
    let client = collector.client();
    assert_eq!(client.verify().unwrap().faults, [""; 0], "{fault:?}");
    let profiles = snugfit_proto::read_all(usize::MAX, |cursor| client.dump(cursor)).unwrap();
    profiles.iter().map(Profile::to_json_line).collect()
}

/// Runs `operation` on copies of the store in `original`, each time with another fault. Whatever
/// remains of that store after the operation has run without a fault must always remain.
fn sweep(sandbox: &Sandbox, operation: impl Fn(Fault) -> Attempt) {
    let mut compiler = sandbox.command("cc");
    compiler
        .args(["-O2", "-o", "fail-io"])
        .arg(in_repository("tests/tools/fail-io.c"));
    compiler.ran().exits(0);
    let reset = || {
        sandbox
            .shell("rm -rf store; mkdir -p original; cp -r original store")
            .exits(0)
    };
    reset();
    let before = stored_lines(sandbox, NO_FAULT);
    reset();
    let calls = operation(NO_FAULT).calls;
    let recovery_calls = run(sandbox, NO_FAULT, "verify", &[]).calls;
    let lasting = &before & &stored_lines(sandbox, NO_FAULT);
    assert!(calls > 5 && recovery_calls > 5, "{calls}, {recovery_calls}");

    let step = if is_thorough() {
        1
    } else {
        calls.div_ceil(SHORT_SWEEP)
    };
    for (seed, mode) in (calls..).zip(MODES) {
        for call in (1 + noise(seed) % step..=calls).step_by(step as usize) {
            reset();
            let fault = Fault(call, mode);
            let acknowledged = operation(fault).acknowledged;
            let draw = noise(seed * 1000 + call);
            let again = Fault(1 + draw % recovery_calls, MODES[(draw >> 32) as usize % 3]);
            run(sandbox, again, "verify", &[]);
            let stored = stored_lines(sandbox, fault);
            let is_stored = |run: &Profile| stored.contains(&run.to_json_line());
            assert!(lasting.is_subset(&stored), "{fault:?}, {again:?}");
            assert!(acknowledged.iter().all(is_stored), "{fault:?}, {again:?}");
        }
    }
}

#[test]
#[ignore = "system test"]
fn reports_to_a_new_store() {
    let sandbox = Sandbox::new();
    sweep(&sandbox, |fault| serve_reports(&sandbox, fault));
}

#[test]
#[ignore = "system test"]
fn reports_after_a_reopening() {
    let sandbox = Sandbox::new();
    killed_store(&sandbox, 1);
    sweep(&sandbox, |fault| serve_reports(&sandbox, fault));
}

#[test]
#[ignore = "system test"]
fn a_compaction() {
    let sandbox = Sandbox::new();
    killed_store(&sandbox, 2);
    sweep(&sandbox, |fault| run(&sandbox, fault, "compact", &[]));
}

#[test]
#[ignore = "system test"]
fn a_migration_by_reports_or_by_a_compaction() {
    for fixture in ["format-1/home/store", "format-2/store"] {
        let sandbox = Sandbox::new();
        let fixture = in_repository(&format!("tests/fixtures/{fixture}"));
        sandbox
            .shell(&format!("cp -r '{}' original", fixture.display()))
            .exits(0);
        sweep(&sandbox, |fault| serve_reports(&sandbox, fault));
        sweep(&sandbox, |fault| run(&sandbox, fault, "compact", &[]));
    }
}

#[test]
#[ignore = "system test"]
fn a_restore() {
    let sandbox = Sandbox::new();
    killed_store(&sandbox, 1);
    let profiles = [tasks(0, 400), tasks(1, 400)];
    let source = sandbox.collector("source");
    for batch in &profiles {
        source.client().report(batch.clone()).unwrap();
    }
    sandbox
        .run_collector(&format!("backup copy {}", source.flag()))
        .exits(0);
    sweep(&sandbox, |fault| {
        run(&sandbox, fault, "restore copy", &profiles.concat())
    });
}

#[test]
#[ignore = "system test"]
fn a_removal_that_moves_the_rest_of_a_record_file() {
    let sandbox = Sandbox::new();
    killed_store(&sandbox, 20);
    // Each job's tasks start a second apart from this time on, so the removal takes two thirds.
    let words = "remove --until 2026-09-21T14:16:40Z";
    sweep(&sandbox, |fault| {
        let attempt = run(&sandbox, fault, words, &[]);
        assert!(fault.0 > 0 || !sandbox.path("store/records/00000001").exists());
        attempt
    });
}
