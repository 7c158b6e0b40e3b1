//! These tests cover job files in the ways that people write, save and break them.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::json;

use crate::support::{Ran, Sandbox, run_of};

const ADVISE: &str = "--memory 60GiB --cpus 2 --write --format json";

fn rewrite(job: impl AsRef<[u8]>) -> (Ran, Vec<u8>) {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", job);
    (
        sandbox.recommend(&format!("job.yaml {ADVISE}")),
        fs::read(sandbox.path("job.yaml")).unwrap(),
    )
}

#[track_caller]
fn assert_rewrites(before: &str, after: &str) {
    let (ran, written) = rewrite(before);
    ran.exits(0);
    assert_eq!(String::from_utf8(written).unwrap(), after);
}

#[test]
fn a_file_keeps_the_way_it_was_saved() {
    let before = "# Größe\ntaskGroups:\n  - taskSpec:\n      computeResource:\n        \
        memoryMib: 9\n\nallocationPolicy:\n  instances:\n    \
        - policy: {machineType: 'e2-small'}\n";
    let after = before
        .replace("9\n", "61440\n    taskCountPerNode: 1\n")
        .replace("e2-small", "e2-highmem-8");
    let ways: [fn(&str) -> String; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.replace('\n', "\r"),
        |text| text.trim_end().into(),
        |text| format!("\n---\n{text}...\n\n"),
    ];
    for saved in ways {
        assert_rewrites(&saved(before), &saved(&after));
    }
}

#[test]
fn loose_json_stays_as_loose_as_it_was() {
    assert_rewrites(
        "{\n\t\"task_groups\": [{\n\t\t\"task_count\": \"1\",\n\
         \t\t\"task_spec\": {\"compute_resource\": {\"memoryMib\": \"9\"}},\n\t}],\n\
         \t\"labels\": {\"a\": \"<YOUR BUCKET>\", \"a\": ${B}}}",
        "{\n\t\"task_groups\": [{\n\t\t\"task_count\": \"1\",\n\
         \t\t\"task_spec\": {\"compute_resource\": {\"memoryMib\": \"61440\"}},\n\
         \t\t\"task_count_per_node\": 1,\n\t}],\n\
         \t\"labels\": {\"a\": \"<YOUR BUCKET>\", \"a\": ${B}},\n\t\"allocation_policy\": {\n\
         \t\t\"instances\": [\n\t\t\t{\n\t\t\t\t\"policy\": {\n\
         \t\t\t\t\t\"machine_type\": \"e2-highmem-8\"\n\t\t\t\t}\n\t\t\t}\n\t\t]\n\t}}",
    );
}

#[test]
fn missing_parts_go_after_a_script_and_leave_it_whole() {
    let job = "taskGroups:\n- taskSpec:\n    runnables:\n    - script:\n        text: |\n          \
        #!/bin/sh\n          run ${BATCH_TASK_INDEX}\n";
    let added = "    computeResource:\n      memoryMib: 61440\n  taskCountPerNode: 1\n\
        allocationPolicy:\n  instances:\n    - policy:\n        machineType: e2-highmem-8\n";
    assert_rewrites(job, &format!("{job}{added}"));
}

#[test]
fn a_placeholder_is_left_and_its_value_printed() {
    for placeholder in [
        "${MEMORY}",
        "\"{{ memory }}\"",
        "MEMORY_MIB",
        "{memory}",
        "<%= memory %>",
        "!Ref Memory",
    ] {
        let job = format!(
            "taskGroups:\n  taskSpec:\n    computeResource:\n      memoryMib: {placeholder}\n"
        );
        let (ran, written) = rewrite(&job);
        let result = ran.exits(1).result();
        assert_eq!(written, job.as_bytes());
        assert_eq!(
            json!([result["recommended"]["memory_mib"], result["written"]]),
            json!([61440, false])
        );
        let finding = result["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|f| f["code"] == "placeholder")
            .unwrap();
        assert!(
            finding["line"] == 4
                && finding["message"]
                    .as_str()
                    .unwrap()
                    .contains("memoryMib to 61440")
        );
    }
}

#[test]
fn a_broken_file_gets_its_line_and_is_not_touched() {
    let resource = |lines: &str| {
        format!("taskGroups:\n  taskSpec:\n    computeResource:\n      {lines}\n").into_bytes()
    };
    let cases = [
        (
            resource("memoryMib: 4GB"),
            "4: taskGroups.taskSpec.computeResource.memoryMib should hold a whole number",
        ),
        (
            resource("{resources}"),
            "4: taskGroups.taskSpec.computeResource should hold keys and values, not a placeholder",
        ),
        (
            resource("{cpuMilli: 1, ${MORE}}"),
            "4: taskGroups.taskSpec.computeResource should hold keys",
        ),
        (
            resource("{}\n  computeResource: {}"),
            "5: computeResource belongs in taskSpec",
        ),
        (
            resource("memoryMib: -1"),
            "4: taskGroups.taskSpec.computeResource.memoryMib should",
        ),
        (
            resource("cpuMilli: 1.5"),
            "4: taskGroups.taskSpec.computeResource.cpuMilli should",
        ),
        (
            resource("memoryMiB: 1"),
            "4: memoryMiB is not a known key; write memoryMib",
        ),
        (
            resource("memoryMib: 1\n      memory_mib: 2"),
            "4: both memoryMib and memory_mib",
        ),
        (
            resource("memoryMib: &size 1"),
            "4: cannot set taskGroups.taskSpec.computeResource.memoryMib: an anchor",
        ),
        (
            resource("memoryMib: 1\n     cpuMilli: 1"),
            "5: not valid YAML or JSON",
        ),
        (
            b"{\"taskGroups\": [\n{\"taskSpec\": {}}\n".into(),
            "1: not valid YAML or JSON",
        ),
        (
            b"taskGroups:\n- taskSpec: {}\n- taskSpec: {}\n".into(),
            "3: Batch takes one task group",
        ),
        (
            b"main:\n  body:\n    taskGroups: []\n".into(),
            "3: this job is embedded",
        ),
        (b"name: not a job\n".into(), "1: no job found"),
        (
            b"taskGroups:\n# Gr\xf6\xdfe\n".into(),
            "2: this is not UTF-8",
        ),
        (vec![b' '; 5 << 20], " it is over 4 MiB"),
    ];
    for (job, complaint) in cases {
        let (ran, written) = rewrite(&job);
        let ran = ran.exits(2).says(&format!("job.yaml:{complaint}"));
        assert!(
            written == job && ran.result()["written"] == false,
            "{complaint}"
        );
    }
}

#[test]
fn writing_follows_links_and_keeps_the_mode() {
    let sandbox = Sandbox::new();
    sandbox.write("real/job.yaml", "taskGroups: {taskSpec: {}}\n");
    fs::set_permissions(sandbox.path("real/job.yaml"), Permissions::from_mode(0o660)).unwrap();
    symlink("real/job.yaml", sandbox.path("link.yaml")).unwrap();
    sandbox.recommend(&format!("link.yaml {ADVISE}")).exits(0);
    assert!(
        sandbox.path("link.yaml").is_symlink() && sandbox.read("real/job.yaml").contains("61440")
    );
    assert_eq!(
        fs::metadata(sandbox.path("link.yaml"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o660
    );

    sandbox
        .recommend("link.yaml --memory 60GiB --output copy.yaml")
        .exits(0);
    assert_eq!(sandbox.read("copy.yaml"), sandbox.read("link.yaml"));
}

#[test]
fn a_write_that_fails_leaves_the_file_and_no_litter() {
    let sandbox = Sandbox::new();
    let job = "taskGroups: {taskSpec: {}}\n";
    sandbox.write("job.yaml", job);
    let script = format!(
        "trap '' XFSZ; ulimit -f 0; '{}' job.yaml {ADVISE}",
        crate::support::RECOMMEND
    );
    sandbox
        .shell(&script)
        .exits(2)
        .says("cannot write job.yaml");
    assert_eq!(
        (&*sandbox.read("job.yaml"), &*sandbox.shell("ls -A").stdout),
        (job, "job.yaml\n")
    );
}

#[test]
fn each_file_finds_its_own_workload_and_a_broken_one_stops_nothing() {
    let sandbox = Sandbox::new();
    sandbox.spool([run_of("etl", 1000, 1), run_of("nightly", 2000, 1)]);
    sandbox.write(
        "a.yaml",
        "taskGroups: {taskSpec: {environment: {variables: {SNUGFIT_WORKLOAD: etl}}}}",
    );
    sandbox.write(
        "b.json",
        r#"{"name": "projects/p/locations/l/jobs/nightly", "taskGroups": [{"taskSpec": {}}]}"#,
    );
    sandbox.write("etl.yaml", "taskGroups: {taskSpec: {}}");
    let output = sandbox
        .recommend("--format json a.yaml missing.yaml b.json etl.yaml")
        .exits(2)
        .json();
    let results = output["results"].as_array().unwrap().iter();
    let seen: Vec<_> = results
        .map(|result| json!([result["workload"], result["evidence"]["runs"]]))
        .collect();
    // A workload name that is guessed from a file name is scoped to that folder, so the last file
    // does not get the runs of the unrelated workload "etl".
    assert_eq!(
        json!(seen),
        json!([["etl", 1], [null, 0], ["nightly", 1], ["etl", 0]])
    );
}

#[test]
fn wrong_usage_is_exit_2_with_the_accepted_form() {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", "taskGroups: {taskSpec: {}}");
    sandbox
        .recommend("job.yaml --memory 4000")
        .exits(2)
        .says("such as 512MiB");
    sandbox
        .recommend("job.yaml --cpus 0")
        .exits(2)
        .says("such as 4");
    sandbox
        .recommend("job.yaml --region us-central1-a")
        .exits(2)
        .says("not a zone");
    sandbox
        .recommend("job.yaml --unit other")
        .exits(2)
        .says("taskGroups[0]");
    sandbox
        .recommend("job.yaml job.yaml --memory 1G")
        .exits(2)
        .says("give one file");
    sandbox
        .recommend("job.yaml python3 load.py")
        .exits(2)
        .says("put -- before it");
    sandbox
        .recommend("jobfile")
        .exits(2)
        .says("unrecognized subcommand");
}

#[test]
fn a_diff_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("\x1b[2J.yaml", "taskGroups: {taskSpec: {}}\n");
    let shown = sandbox
        .recommend("\x1b[2J.yaml --memory 1G")
        .exits(0)
        .stdout;
    assert!(shown.contains("--- \\u001b[2J.yaml") && !shown.contains('\x1b'));
}

#[test]
fn a_task_is_never_sized_from_one_of_its_steps_or_a_part_of_its_name() {
    let sandbox = Sandbox::new();
    sandbox.spool([run_of("load", 1, 1)]);
    let step = |name| format!("{{environment: {{variables: {{SNUGFIT_WORKLOAD: {name}}}}}}}");
    for runnables in [
        format!("{}, {}", step("load"), step("align")),
        step("etl/jobs/load"),
    ] {
        sandbox.write(
            "job.yaml",
            format!("taskGroups: {{taskSpec: {{runnables: [{runnables}]}}}}"),
        );
        assert_eq!(
            sandbox
                .recommend("job.yaml --format json")
                .exits(1)
                .result()["evidence"]["runs"],
            0
        );
    }
}

#[test]
fn streams_and_links_to_nothing_are_written_through() {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", "taskGroups: {taskSpec: {}}\n");
    let recommend = format!("'{}' --memory 1G", crate::support::RECOMMEND);
    sandbox
        .shell(&format!(
            "echo earlier >log; {recommend} job.yaml --output /dev/stdout >>log"
        ))
        .exits(0);
    assert!(sandbox.read("log").starts_with("earlier\ntaskGroups"));
    sandbox
        .shell(&format!(
            "ln -s real link; {recommend} job.yaml --output link"
        ))
        .exits(0);
    assert!(sandbox.read("real").contains("1024"));
    sandbox
        .shell(&format!("cat job.yaml | {recommend} /dev/stdin --write"))
        .exits(2)
        .says("use --output");
}
