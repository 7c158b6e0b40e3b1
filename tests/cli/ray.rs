//! These tests cover Ray node types: the machine, and the resources that are declared for it.

use serde_json::json;
use snugfit_proto::MilliCpu;

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, plan, runs, sized_mib},
};

fn cluster(resources: &str, config: &str) -> Sandbox {
    let text = format!(
        "cluster_name: c\nprovider: {{type: gcp, region: us-central1}}\navailable_node_types:\n  \
         ray_head_default:\n    {resources}\n    node_config: {{{config}}}\n"
    );
    Sandbox::new().with("c.yaml", text)
}

#[test]
fn the_declared_cpus_follow_only_when_that_is_safe() {
    for (before, flags, machine, after) in [
        (
            "resources: {CPU: 4}",
            "--memory 28G --cpus 8",
            "n2-standard-8",
            "resources: {CPU: 8}",
        ),
        (
            "resources: {CPU: 0}",
            "--memory 28G --cpus 8",
            "n2-standard-8",
            "resources: {CPU: 0}",
        ),
        (
            "resources: {CPU: 2}",
            "--memory 28G --cpus 8",
            "n2-standard-8",
            "resources: {CPU: 2}",
        ),
        (
            "resources: {}",
            "--memory 28G --cpus 8",
            "n2-standard-8",
            "resources: {}",
        ),
        (
            "resources: {}",
            "--memory 59G",
            "n2-highmem-8",
            "resources: {CPU: 4}",
        ),
        (
            "max_workers: 0",
            "--memory 59G",
            "n2-highmem-8",
            "resources:\n      CPU: 4",
        ),
        (
            "resources: {}",
            "--memory 59G --fill",
            "n2-highmem-8",
            "resources: {CPU: 4}",
        ),
        (
            "resources: {CPU: 32}",
            "--memory 28G --cpus 4",
            "n2-highmem-4",
            "resources: {CPU: 4}",
        ),
        (
            "resources: {CPU: 4}",
            "--cpus 8",
            "n2-standard-8",
            "resources: {CPU: 8}",
        ),
    ] {
        let sandbox = cluster(before, "machineType: zones/z/machineTypes/n2-standard-4");
        sandbox.advise(&format!("c.yaml --families n2 {flags}"));
        let text = sandbox.read("c.yaml");
        assert!(
            text.contains(after) && text.contains(&format!("machineTypes/{machine}}}")),
            "{before} {flags}: {text}"
        );
    }
}

#[test]
fn declared_memory_moves_with_the_machine_and_more_tasks_are_pointed_out() {
    let sandbox = cluster(
        "resources: {CPU: 8, memory: 16000000000}",
        "machineType: n2-standard-8",
    );
    sandbox.advise("c.yaml --machine n2-standard-4");
    assert!(
        sandbox
            .read("c.yaml")
            .contains("{CPU: 4, memory: 7935623168}"),
        "{}",
        sandbox.read("c.yaml")
    );
    assert_finding(
        &sandbox.advise("c.yaml --memory 14G --cpus 16"),
        "more-tasks-at-once",
        "16 tasks at once instead of 4",
    );
}

#[test]
fn history_is_scaled_to_the_tasks_that_will_run_at_once() {
    let node = || cluster("resources: {CPU: 4}", "machineType: n2-highmem-4");
    let stated =
        |mib| plan(&node().advise(&format!("c.yaml --families n2 --memory {mib}M --cpus 4")));
    assert_eq!(stated(10064), json!([10064, 4000, "n2-custom-4-11264", 1]));

    let mut on_four = runs(8000, 1);
    for run in &mut on_four {
        run.allowance.limit_cpus = Some(MilliCpu::cpus(4));
    }
    let sandbox = node().with_runs(on_four);
    let sized = sized_mib(8000);
    assert_eq!(
        plan(&sandbox.advise("c.yaml --workload w --families n2")),
        stated(sized)
    );
    assert_eq!(
        sandbox.advise("c.yaml --workload w --families n2 --cpus 8")["recommended"]["memory_mib"],
        2 * sized
    );
}

#[test]
fn spot_is_read_from_a_list_or_a_map() {
    let cost = |scheduling| {
        let sandbox = cluster(
            "resources: {}",
            &format!("machineType: n2-standard-2, {scheduling}"),
        );
        sandbox.check("c.yaml")["current"]["usd_per_task_hour"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        cost("scheduling: [{preemptible: true}]"),
        cost("scheduling: {provisioningModel: SPOT}")
    );
    assert!(cost("scheduling: [{preemptible: true}]") < cost("scheduling: [{preemptible: false}]"));
}

#[test]
fn check_compares_what_is_declared_with_the_machine() {
    for (resources, expected) in [
        ("{CPU: 32}", "warning:resources-mismatch"),
        ("{CPU: 0}", ""),
        ("{GPU: 1}", "warning:resources-mismatch"),
        ("{CPU: 0.5}", "error:illegal-shape"),
        ("{memory: 4Gi}", "error:illegal-shape"),
        ("{memory: 4096}", "warning:unit-mistake"),
        ("{object_store_memory: 9000000000}", "error:never-scheduled"),
    ] {
        assert_eq!(
            faults(
                &cluster(
                    &format!("resources: {resources}"),
                    "machineType: n1-standard-2"
                )
                .check("c.yaml")
            ),
            expected,
            "{resources}"
        );
    }
    let sandbox = cluster("resources: {}", "machineType: n1-standard-2");
    sandbox.write("c.yaml", sandbox.read("c.yaml") + "head_node_type: other\n");
    assert_finding(&sandbox.check("c.yaml"), "illegal-shape", "head_node_type");
}

#[test]
fn a_tpu_gets_no_advice() {
    let sandbox = cluster("resources: {TPU: 4}", "acceleratorType: v4-8");
    assert_eq!(faults(&sandbox.check("c.yaml")), "warning:machine-unknown");
    assert_finding(
        &sandbox.advise("c.yaml --memory 8G --cpus 2"),
        "machine-unknown",
        "TPU",
    );
}

#[test]
fn the_start_commands_options_count_as_declared() {
    let advised = |rest: &str, flags: &str| {
        let sandbox =
            cluster("resources: {}", "machineType: n2-highmem-8").with_runs(runs(2000, 1));
        sandbox.write("c.yaml", sandbox.read("c.yaml") + rest);
        (
            sandbox.advise(&format!("c.yaml --workload w {flags}")),
            sandbox.read("c.yaml"),
        )
    };
    let start = |options| format!("head_start_ray_commands: [ray start --head {options}]");
    assert!(
        advised(&start("--num-cpus=0"), "--memory 100G")
            .1
            .contains("resources: {}")
    );
    assert!(
        advised(&start("--num-cpus=8"), "--memory 6G --cpus 2")
            .1
            .contains("resources: {CPU: 2}")
    );
    assert_eq!(
        advised(&start("--object-store-memory=$STORE"), "--families n2").0["status"],
        "keep"
    );
    let large = advised(&format!("max_workers: 200\n{}", start("--num-cpus=0")), "").0;
    assert!(
        large["recommended"]["memory_mib"].as_u64().unwrap() > 16384
            && large["recommended"]["cpu_milli"] == 8000
    );
    assert_finding(
        &advised("docker: {run_options: [--memory=14g]}", "").0,
        "container-limit",
        "not edited",
    );
}
