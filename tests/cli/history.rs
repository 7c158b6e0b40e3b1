//! These tests cover `recommend list`, `show` and `export`, and the local store behind them.

use std::{fs, thread};

use serde_json::json;
use snugfit_proto::{Name, Outcome, Profile, Workload};

use crate::support::{CommandExt, RECOMMEND, Sandbox, in_repository, json_lines, run_of};

fn with_history() -> Sandbox {
    let sandbox = Sandbox::new();
    let at = |time: &str, run| Profile {
        started_at: format!("2026-03-01T{time}:00Z").parse().unwrap(),
        ..run
    };
    let mut oversized = run_of("etl", 900, 1);
    oversized.allowance.requested_memory = Some(snugfit_proto::Bytes::mib(900 + 3072));
    let job_id = Some(Name::fit("nightly"));
    let task_id = Some(Name::fit("3"));
    sandbox.spool([
        at("01:00", oversized),
        at(
            "02:00",
            Profile {
                outcome: Outcome::OutOfMemory,
                job_id,
                task_id,
                ..run_of("etl", 2048, 2)
            },
        ),
        at(
            "03:00",
            Profile {
                workload: Workload::named(Some("genomics"), "align"),
                ..run_of("", 30000, 8)
            },
        ),
    ]);
    sandbox
}

#[test]
fn list_gives_a_line_for_each_workload() {
    let sandbox = with_history();
    let expected = "\
WORKLOAD  GIB-H  CPU-H  RUNS  KILLED  MEMORY     CPUS  SCOPE
etl       3.0    -      2     1       2048 MiB   1.50
align     -      -      1     0       30000 MiB  8.00  genomics

GIB-H and CPU-H are the GiB-hours and the CPU-hours that were requested and not
used. MEMORY is the highest peak and CPUS is the mean use, each followed by the
request of the last run.
";
    assert_eq!(sandbox.recommend("list").exits(0).stdout, expected);
    let orders = [
        ("--sort peak", "align etl"),
        ("--sort recent --limit 1", "align"),
        ("--killed", "etl"),
        ("--match LIG", "align"),
        ("--since 2026-03-01T02:30Z", "align"),
    ];
    for (flags, names) in orders {
        let listed = sandbox
            .recommend(&format!("list {flags} --format json"))
            .json();
        let listed = listed["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["workload"].as_str().unwrap());
        assert_eq!(listed.collect::<Vec<_>>().join(" "), names, "{flags}");
    }
    let scoped = sandbox
        .recommend("--scope genomics list --format json")
        .json();
    assert_eq!(scoped["workloads"].as_array().unwrap().len(), 1);
    assert_eq!(scoped["workloads"][0]["cpu_cores_mean"], 8.0);
}

#[test]
fn show_gives_the_runs_or_the_nearest_names() {
    let sandbox = with_history();
    let expected = "\
Workload \"etl\": 2 runs, 1 killed for memory, highest peak 2048 MiB

Peaks  ▄x  oldest first; x is a kill

STARTED (UTC)     TOOK   OUTCOME        PEAK/REQUEST  CPUS/REQUEST  JOB
2026-03-01 02:00  1h00m  out_of_memory  >=2048 MiB    2.00          nightly[3]
2026-03-01 01:00  1h00m  succeeded      900/3972 MiB  1.00          -
";
    let shown = sandbox.recommend("show etl").exits(0).stdout;
    let (runs, advice) = shown
        .split_once("\nFor each task of the next job, ask for ")
        .unwrap();
    assert_eq!(runs, expected);
    assert!(advice.split(' ').next().unwrap().parse::<u64>().unwrap() > 2048);
    assert_eq!(
        sandbox.recommend("show align --format json").json()["scope"],
        "genomics"
    );
    sandbox
        .recommend("show elt")
        .exits(1)
        .says("nearest: \"etl\", \"align\" with --scope genomics");
}

#[test]
fn a_machine_with_no_history_says_so_and_stays_clean() {
    let sandbox = Sandbox::new();
    sandbox.recommend("list").exits(0).says("snugfit-agent run");
    assert!(sandbox.export("").is_empty() && !sandbox.path("home").exists());
}

#[test]
fn export_gives_back_what_the_agent_wrote() {
    let sandbox = with_history();
    let written = sandbox.measure("--workload real", "sleep 0.3");
    assert_eq!(sandbox.export("--workload real"), [written]);
    assert_eq!(
        (
            sandbox.export("").len(),
            sandbox.export("--workload align").len()
        ),
        (4, 1)
    );
}

#[test]
fn export_pages_through_a_local_store_and_is_quiet_on_a_closed_pipe() {
    let sandbox = Sandbox::new();
    sandbox.spool((0..1100).map(|_| run_of("etl", 1, 1)));
    assert_eq!(sandbox.export("").len(), 1100);
    let ran = sandbox
        .command("sh")
        .args(["-c", "\"$0\" export | head -n1", RECOMMEND])
        .ran();
    assert_eq!((ran.stdout.lines().count(), &*ran.stderr), (1, ""));
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.spool([Profile {
        id: Name::fit("one"),
        ..run_of("=SUM(1,2)", 1, 1)
    }]);
    let csv = sandbox.recommend("export --format csv").stdout;
    let row = "\"'=SUM(1,2)\",,1970-01-01T00:00:00Z,3600.0,,1048576,1.0,,,succeeded,,,one,,,need,\
        false,false";
    assert_eq!(csv.lines().nth(1), Some(row));

    let hostile = "\x1b[2Jwipe\n".repeat(100);
    sandbox
        .agent("run -- true")
        .env("SNUGFIT_WORKLOAD", &hostile)
        .ran()
        .exits(0);
    let shown = sandbox
        .command(RECOMMEND)
        .args(["show", &hostile])
        .ran()
        .exits(0)
        .stdout;
    assert!(shown.contains("?[2Jwipe?") && !shown.contains('\x1b'));
}

#[test]
fn several_at_once_wait_their_turn_and_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", "taskGroups: [{taskSpec: {}}]");
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                sandbox
                    .recommend("job.yaml --workload etl -- true")
                    .exits(0)
            });
        }
    });
    assert_eq!((sandbox.export("").len(), sandbox.spooled()), (8, 0));
}

#[test]
fn the_store_is_free_while_a_command_runs() {
    let sandbox = with_history();
    sandbox.write("job.yaml", "taskGroups: [{taskSpec: {}}]");
    let ran = sandbox
        .command(RECOMMEND)
        .args(["job.yaml", "--format", "json", "--", RECOMMEND, "list"])
        .ran();
    assert_eq!(
        ran.exits(0).says("genomics").result()["evidence"]["succeeded"],
        1
    );
}

#[test]
fn a_collector_that_is_down_is_exit_3() {
    Sandbox::new()
        .recommend("list --collector 127.0.0.1:0")
        .exits(3)
        .says("Connection refused");
}

/// The fixture was written by the release that brought format 1. It is never regenerated.
#[test]
fn format_1_of_the_store_and_the_spool_opens_whole() {
    let sandbox = Sandbox::new();
    let fixture = in_repository("tests/fixtures/format-1");
    sandbox
        .command("cp")
        .arg("-r")
        .arg(fixture.join("home"))
        .arg(".")
        .ran()
        .exits(0);
    let expected = json_lines(&fs::read_to_string(fixture.join("export.jsonl")).unwrap());
    let exported = sandbox.export("");
    assert_eq!((exported.len(), expected.len()), (3, 3));
    for (now, then) in exported.iter().zip(&expected) {
        for (field, value) in then.as_object().unwrap() {
            assert_eq!(&now[field], value, "{field}");
        }
    }
    assert_eq!(
        sandbox.recommend("show etl --format json").json()["runs"],
        json!(2)
    );
}
