//! These tests check that `--write` changes nothing but its own values, whatever happens meanwhile.

use std::{
    fs::{self, File},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    time::Duration,
};

use nix::sys::signal::Signal;
use snugfit_collector::SledStore;

use crate::support::{Running, Sandbox, eventually, in_parallel, run_of};

const SIZE: &str = "--memory 3000MiB --cpus 2";

/// Returns a CloudFormation template with job definitions called `J0`, `J1` and so on.
fn stack(jobs: usize) -> String {
    let job = |number| {
        format!(
            "  J{number}:\n    Type: AWS::Batch::JobDefinition\n    Properties:\n      \
             Type: container\n      ContainerProperties:\n        Vcpus: 16\n        \
             Memory: 64000\n"
        )
    };
    format!("Resources:\n{}", String::from_iter((0..jobs).map(job)))
}

fn has_open(process: &Running, name: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.pid())).unwrap();
    let mut files = descriptors
        .flatten()
        .flat_map(|entry| fs::read_link(entry.path()));
    files.any(|file| file.ends_with(name))
}

#[test]
fn calls_that_edit_different_units_at_once_all_keep_their_edits() {
    let sandbox = Sandbox::new().with("stack.yaml", stack(12));
    in_parallel(0..12, |number| {
        sandbox
            .recommend(&format!("stack.yaml --unit J{number} {SIZE} --write"))
            .exits(0);
    });
    assert_eq!(
        sandbox.read("stack.yaml").matches("Memory: 3000").count(),
        12
    );
}

#[test]
fn an_edit_that_is_made_while_a_call_waits_for_the_store_is_kept() {
    let sandbox = Sandbox::new().with("stack.yaml", stack(1));
    sandbox.spool([run_of("w", 100, 1)]);
    let store = SledStore::open(&sandbox.path("home/store"), Duration::ZERO).unwrap();
    let mut command = sandbox.recommend_command(&format!("stack.yaml {SIZE} --write"));
    let mut call = Running::start(command.stdout(Stdio::null()));
    eventually("the call waits", || has_open(&call, "store/lock"));
    sandbox.write("stack.yaml", format!("# edited\n{}", stack(1)));
    drop(store);
    assert!(call.wait().success());
    let text = sandbox.read("stack.yaml");
    assert!(
        text.starts_with("# edited\n") && text.contains("Memory: 3000"),
        "{text}"
    );
}

#[test]
fn a_call_waits_for_whoever_has_locked_the_file() {
    let sandbox = Sandbox::new().with("stack.yaml", stack(1));
    let held = File::open(sandbox.path("stack.yaml")).unwrap();
    held.lock().unwrap();
    let ran = sandbox.recommend(&format!("stack.yaml {SIZE} --write"));
    assert!(
        !ran.status.success() && ran.stdout.contains("keeps it locked"),
        "{ran:?}"
    );
    assert_eq!(sandbox.read("stack.yaml"), stack(1));
}

#[test]
fn a_read_only_file_is_refused_and_a_hard_link_is_kept() {
    let sandbox = Sandbox::new().with("stack.yaml", stack(1));
    sandbox
        .shell("ln stack.yaml twin; chmod 444 stack.yaml")
        .exits(0);
    let write = || sandbox.recommend(&format!("stack.yaml {SIZE} --write"));
    assert!(write().stdout.contains("it is read-only"));
    assert_eq!(sandbox.read("stack.yaml"), stack(1));
    sandbox.shell("chmod 644 stack.yaml").exits(0);
    write().exits(0);
    assert_eq!(
        sandbox.read("twin"),
        stack(1).replace("64000", "3000").replace("16", "2")
    );
}

#[test]
fn a_signal_during_a_write_leaves_no_temporary_file() {
    let sandbox = Sandbox::new();
    let has_temporary_file = || {
        let mut entries = fs::read_dir(sandbox.path("")).unwrap().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().starts_with(".snugfit-"))
    };
    eventually("a signal arrives while the temporary file exists", || {
        sandbox.write("stack.yaml", stack(1) + &"# padding\n".repeat(50_000));
        let mut command = sandbox.recommend_command(&format!("stack.yaml {SIZE} --write"));
        let mut call = Running::start(command.stdout(Stdio::null()));
        while !has_temporary_file() {
            if call.0.try_wait().unwrap().is_some() {
                return false;
            }
        }
        call.signal(Signal::SIGTERM);
        let was_ended = call.wait().signal() == Some(Signal::SIGTERM as i32);
        assert!(!has_temporary_file());
        was_ended
    });
}

#[test]
fn many_units_get_the_same_edits_and_diffs_at_once_as_one_by_one() {
    // The fourth unit cannot be edited, and must not disturb the others.
    let mut text = stack(7);
    let (fourth, _) = text.match_indices("64000").nth(3).unwrap();
    text.insert_str(fourth, "&shared ");
    for text in [
        text.clone(),
        format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
    ] {
        for words in ["instrument stack.yaml", "stack.yaml"] {
            let sandbox = Sandbox::new().with("stack.yaml", &text);
            sandbox.spool((0..28).map(|run| run_of(&format!("J{}", run % 7), 1000, 1)));
            let write = |flags: &str| {
                sandbox
                    .recommend(&format!("{words} {flags} --write"))
                    .stdout
            };
            let diff_lines = |output: &str| {
                let lines = output
                    .lines()
                    .filter(|line| line.starts_with(['@', '+', '-']));
                Vec::from_iter(lines.map(String::from))
            };
            let together = (diff_lines(&write("")), sandbox.read("stack.yaml"));
            sandbox.write("stack.yaml", &text);
            let output =
                String::from_iter((0..7).map(|number| write(&format!("--unit J{number}"))));
            assert_eq!(together, (diff_lines(&output), sandbox.read("stack.yaml")));
            assert!(together.0.len() > 20, "{output}");
        }
    }
}
