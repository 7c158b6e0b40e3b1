//! These tests cover `recommend instrument`.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, in_repository, jobs::definition, specimens::SPECIMENS};

/// Instruments a file, checks that a second run leaves it alone, and returns its new text.
#[track_caller]
fn instrumented(name: &str, text: &str, flags: &str) -> String {
    let sandbox = Sandbox::new().with(name, text);
    let run = || {
        sandbox
            .recommend(&format!("instrument {name} --write --format json {flags}"))
            .exits(0)
            .result()
    };
    assert_eq!(
        json!([run()["written"], run()["status"]]),
        json!([true, "keep"]),
        "{name}"
    );
    sandbox.read(name)
}

#[test]
fn every_batch_file_gets_the_name_that_recommend_looks_for() {
    for specimen in SPECIMENS
        .iter()
        .filter(|specimen| !specimen.path.contains("ray"))
    {
        let workloads = |text: &str| {
            let output = Sandbox::new()
                .with(specimen.name(), text)
                .recommend(&format!("{} --format json", specimen.name()))
                .json();
            output["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|result| result["workload"].clone())
                .collect::<Vec<_>>()
        };
        let after = instrumented(specimen.name(), &specimen.text(), "");
        assert_eq!(
            after.matches("SNUGFIT_WORKLOAD").count(),
            workloads(&after).len(),
            "{after}"
        );
        assert_eq!(workloads(&after), workloads(&specimen.text()));
    }
}

#[test]
fn a_gcp_container_gets_the_agent_for_its_entry_point() {
    let before = fs::read_to_string(in_repository("examples/gcp-batch/etl.yaml")).unwrap();
    let before = before.replace(
        "    runnables:",
        "    volumes: [{gcs: {remotePath: b}, mountPath: /mnt/disks/b}]\n    runnables:",
    );
    let variables = "\n    environment:\n      variables:\n        SNUGFIT_WORKLOAD: etl\n        \
        SNUGFIT_HOME: \"/mnt/disks/b/snugfit\"";
    let after = before
        .replace("'python3'", "'/usr/local/bin/snugfit-agent'")
        .replace(
            "'jobs/load.py'",
            &format!("['run', '--', 'python3', 'jobs/load.py']{variables}"),
        );
    assert_eq!(instrumented("etl.yaml", &before, "--wrap"), after);

    let listed = "taskGroups:\n- taskSpec:\n    runnables:\n    - container:\n        \
        commands:\n        - sort\n        - ${X}\n";
    assert!(
        instrumented("j.yaml", listed, "--wrap --agent agent").contains(
            "        - agent\n        - run\n        - \"--\"\n        - sort\n        - ${X}\n"
        )
    );
}

#[test]
fn an_aws_command_is_wrapped_or_refused_with_the_reason() {
    let mut job = definition(1.0, 1000);
    let refused = Sandbox::new()
        .with("job.json", &job)
        .recommend("instrument job.json --wrap --write")
        .exits(1);
    assert!(
        refused.stdout.contains("only its image knows"),
        "{refused:?}"
    );

    job["containerProperties"]["command"] = json!(["align", "Ref::x"]);
    assert!(
        Sandbox::new()
            .with("job.json", &job)
            .recommend("instrument job.json --wrap")
            .exits(0)
            .stdout
            .contains("will vanish")
    );
    let after = instrumented(
        "job.json",
        &format!("{job:#}"),
        "--wrap --workload a\"b --collector http://c:1",
    );
    job["containerProperties"]["command"] = json!([
        "/usr/local/bin/snugfit-agent",
        "run",
        "--",
        "align",
        "Ref::x"
    ]);
    job["containerProperties"]["environment"] = json!([
        {"name": "SNUGFIT_WORKLOAD", "value": "a\"b"},
        {"name": "SNUGFIT_COLLECTOR", "value": "http://c:1"},
    ]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&after).unwrap(),
        job
    );
}

#[test]
fn ray_nodes_are_named_in_their_start_commands() {
    let cluster = fs::read_to_string(in_repository("tests/fixtures/jobs/ray-aws.yaml")).unwrap()
        + "head_start_ray_commands: [ulimit -n 9; /opt/bin/ray start --head]\n";
    let after = cluster
        .replace(
            "/opt/bin/ray",
            "env SNUGFIT_WORKLOAD=search/ray.head.default /opt/bin/ray",
        )
        .replace(
            "ray start --address",
            "env SNUGFIT_WORKLOAD=search/ray.worker.default ray start --address",
        );
    assert_eq!(instrumented("c.yaml", &cluster, ""), after);
    Sandbox::new()
        .with("c.yaml", cluster.replace("search", "a;b"))
        .recommend("instrument c.yaml --write")
        .exits(1);
}

#[test]
fn a_command_that_is_only_arguments_is_not_wrapped_nor_a_read_only_bucket_chosen() {
    let wrap = |container: &str| {
        let volumes = "[{gcs: {}, mountPath: /b, mountOptions: [-o ro]}]";
        let job = format!(
            "taskGroups: {{taskSpec: {{volumes: {volumes}, runnables: [{{container: \
             {{{container}}}}}]}}}}"
        );
        Sandbox::new()
            .with("j.yaml", job)
            .recommend("instrument j.yaml --wrap")
    };
    wrap("options: --entrypoint sh, commands: [run.sh]").exits(1);
    wrap("commands: [-c, date]").exits(1);
    assert!(
        wrap("commands: [date]")
            .exits(0)
            .stdout
            .contains("no writable bucket")
    );
}
