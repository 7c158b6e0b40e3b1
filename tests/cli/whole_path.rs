//! These tests cover the whole path from a real command to a corrected file.

use std::{fs, os::unix::process::ExitStatusExt};

use serde_json::json;

use crate::support::{CommandExt, Sandbox, in_repository, run_of};

fn with_example(name: &str, copy: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        copy,
        fs::read(in_repository("examples/gcp-batch").join(name)).unwrap(),
    );
    sandbox
}

#[test]
fn a_request_that_was_meant_for_two_tasks_is_halved() {
    let sandbox = with_example("etl.yaml", "job.yaml");
    let before = sandbox.read("job.yaml");
    let shown = sandbox
        .recommend("job.yaml --memory 60GiB --region us-central1")
        .exits(0);
    assert_eq!(shown.stdout, include_str!("../fixtures/etl-60gib.txt"));
    assert_eq!(sandbox.read("job.yaml"), before);

    let advise = || {
        sandbox
            .recommend("job.yaml --memory 60GiB --region us-central1 --write --format json")
            .exits(0)
            .result()
    };
    let result = advise();
    let plan = |mib, machine, cost| {
        json!({
            "memory_mib": mib,
            "cpu_milli": 2000,
            "time_limit_s": null,
            "machine": machine,
            "tasks_per_machine": 1,
            "usd_per_task_hour": cost,
            "reservation": null,
            "disk_mib": 500_000,
            "disk_usd_per_task_hour": 0.068_356,
            "gpus": null,
            "gpu_model": null,
            "gpu_memory_mib": null,
            "extra_usd_per_task_hour": cost,
        })
    };
    assert_eq!(result["current"], plan(120_000, "e2-highmem-16", 0.791_553));
    assert_eq!(
        result["recommended"],
        plan(61440, "e2-highmem-8", 0.429_955)
    );
    let path = "taskGroups.taskSpec.compute_resource.memory_mib";
    assert_eq!(
        result["edits"][0],
        json!({"file": "job.yaml", "path": path, "from": 120_000, "to": 61440})
    );
    let added = "  taskCountPerNode: 1\nallocationPolicy:\n  instances:\n    - policy:\n        \
        machineType: e2-highmem-8\n";
    assert_eq!(
        sandbox.read("job.yaml"),
        before.replace("120000", "61440") + added
    );

    let again = advise();
    assert_eq!(
        json!([result["written"], again["status"], again["written"]]),
        json!([true, "keep", false])
    );
}

#[test]
fn three_runs_through_a_collector_correct_the_file_once() {
    let sandbox = with_example("etl.yaml", "job.yaml");
    let collector = sandbox.collector("store");
    for _ in 0..3 {
        let words = format!(
            "run --workload etl {} -- dd if=/dev/zero of=/dev/null bs=100M count=1",
            collector.flag()
        );
        sandbox.agent(&words).ran().exits(0);
    }
    let words = format!(
        "{} job.yaml --workload etl --write --format json",
        collector.flag()
    );
    let result = sandbox.recommend(&words).exits(0).result();
    let memory = result["recommended"]["memory_mib"].as_u64().unwrap();
    assert!((100..140).contains(&result["evidence"]["peak_memory_mib"].as_u64().unwrap()));
    assert!((185..1024).contains(&memory), "{result}");
    assert_eq!(result["evidence"]["runs"], 3);
    assert!(
        sandbox
            .read("job.yaml")
            .contains(&format!("memory_mib: {memory}  # meant"))
    );
    assert_eq!(
        sandbox.recommend(&words).exits(0).result()["status"],
        "keep"
    );
    assert!(!sandbox.path("home/store").exists());
}

#[test]
fn a_command_is_measured_and_its_output_kept_off_stdout() {
    let sandbox = with_example("shuffle.json", "shuffle.json");
    let ran = sandbox
        .recommend("shuffle.json --format json --output fixed.json -- seq 3")
        .exits(0)
        .says("1\n2\n3\n");
    assert_eq!(ran.result()["evidence"]["runs"], 1);
    let memory =
        &sandbox.json("fixed.json")["taskGroups"][0]["taskSpec"]["computeResource"]["memoryMib"];
    assert_eq!(memory, &ran.result()["recommended"]["memory_mib"]);
}

#[test]
fn a_command_that_fails_or_is_missing_changes_nothing() {
    let sandbox = with_example("shuffle.json", "shuffle.json");
    let before = sandbox.read("shuffle.json");
    sandbox
        .recommend("shuffle.json --write -- false")
        .exits(1)
        .says("only a lower bound");
    sandbox
        .recommend("shuffle.json --write -- ./missing")
        .exits(2)
        .says("cannot run");
    assert_eq!(sandbox.read("shuffle.json"), before);
}

#[test]
fn an_edit_made_while_the_command_ran_is_kept() {
    let sandbox = with_example("shuffle.json", "shuffle.json");
    sandbox
        .recommend("shuffle.json --write -- sed -i s/20000000/777/ shuffle.json")
        .exits(0);
    let after = sandbox.read("shuffle.json");
    assert!(
        after.contains("1-777") && !after.contains("16000"),
        "{after}"
    );
}

#[test]
fn an_interrupted_command_cancels_the_write() {
    let sandbox = with_example("shuffle.json", "shuffle.json");
    sandbox.spool([run_of("w", 100, 1)]);
    sandbox.write("interrupted", "kill -TERM $$");
    let before = sandbox.read("shuffle.json");
    let ran = sandbox.recommend("shuffle.json --workload w --write -- sh interrupted");
    assert_eq!(
        (ran.status.signal(), sandbox.read("shuffle.json")),
        (Some(15), before)
    );
}

#[test]
fn work_left_in_the_background_is_pointed_out() {
    let sandbox = with_example("shuffle.json", "shuffle.json");
    sandbox.write("hasty", "mkfifo gate; cat gate >/dev/null 2>&1 &");
    let ran = sandbox.recommend("shuffle.json -- sh hasty");
    sandbox.write("gate", "");
    ran.exits(0).says("left processes running");
}
