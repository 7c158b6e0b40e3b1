//! These tests cover jobs that people have reported in public as wrongly sized. The name of each
//! test starts with the project that had the report.

use serde_json::json;
use snugfit_proto::{Bytes, Outcome, Profile};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition, environment, faults, gcp_job, plan, runs},
    run_of,
};

fn gcp(resource: &str, policy: &str) -> Sandbox {
    Sandbox::new().with("job.yaml", gcp_job(resource, "", policy))
}

const AWS: &str = "job.json env.json";

fn aws(vcpus: u32, mib: u64, types: &str) -> Sandbox {
    Sandbox::new()
        .with("job.json", definition(vcpus.into(), mib))
        .with("env.json", environment("BEST_FIT", types))
}

#[test]
fn dsub_a_request_that_never_arrived_gave_a_2_gib_machine() {
    let sandbox = gcp("", "");
    assert_eq!(
        sandbox.check("job.yaml")["current"]["machine"],
        "e2-highcpu-2"
    );
    let result = sandbox.advise("job.yaml --memory 80GiB --cpus 8");
    assert_eq!(plan(&result), json!([81920, 8000, "e2-custom-12-84224", 1]));
    assert!(result["recommended"]["usd_per_task_hour"].as_f64().unwrap() < 0.723);
}

#[test]
fn dsub_the_right_vm_had_the_default_request() {
    let sandbox = gcp("", "machineType: n1-highmem-2");
    assert_finding(&sandbox.check("job.yaml"), "strands-memory", "2000 of its");
    sandbox.advise("job.yaml --memory 10GB");
    assert!(sandbox.read("job.yaml").contains("memoryMib: 10240"));
}

#[test]
fn cromwell_and_pudl_work_is_not_moved_to_e2_on_hourly_price() {
    for (policy, family) in [
        ("machineType: n2-standard-16", "n2"),
        (
            "machineType: c4d-highmem-16, bootDisk: {type: hyperdisk-balanced}",
            "c4",
        ),
    ] {
        let result = gcp("cpuMilli: 16000", policy).advise("job.yaml --memory 60G");
        assert!(
            result["recommended"]["machine"]
                .as_str()
                .unwrap()
                .starts_with(family),
            "{result}"
        );
    }
    assert_finding(
        &gcp("cpuMilli: 16000", "").advise("job.yaml --memory 60G"),
        "slow-processor",
        "E2 is the slowest",
    );
}

#[test]
fn dsub_the_family_changed_and_the_disk_did_not() {
    for (machine, disk) in [
        ("n4-standard-2", "hyperdisk-balanced"),
        ("c3-standard-8", "pd-balanced"),
    ] {
        let result = gcp(
            "",
            &format!("machineType: {machine}, bootDisk: {{type: pd-standard}}"),
        )
        .check("job.yaml");
        assert!(faults(&result).starts_with("error:illegal-shape"));
        assert_finding(&result, "illegal-shape", disk);
    }
    let old_disk = gcp(
        "",
        "machineType: n2-standard-2, bootDisk: {type: pd-standard}",
    );
    assert_eq!(
        old_disk.advise("job.yaml --memory 4G --families n4,c3")["status"],
        "no_advice"
    );
}

#[test]
fn cromwell_memory_dragged_the_cpus_up() {
    let machine = |flags| {
        let result = gcp("", "").advise(&format!("job.yaml --memory 19342M --cpus 1 {flags}"));
        result["recommended"]["machine"].clone()
    };
    assert_eq!(machine("--families n1"), "custom-1-20480-ext");
    assert_eq!(machine("--families n1,e2"), "e2-custom-4-20480");
}

#[test]
fn theiagen_a_task_asked_for_eight_times_its_need() {
    let result = gcp("cpuMilli: 8000, memoryMib: 16384", "")
        .with_runs(runs(1600, 1))
        .advise("job.yaml --workload w");
    assert_eq!(plan(&result), json!([3254, 1000, "t2d-standard-1", 1]));
}

#[test]
fn ray_a_head_was_too_small_and_a_node_ran_too_many_tasks() {
    let cluster = "cluster_name: c\nmax_workers: 25\nprovider: {type: aws}\n\
        available_node_types:\n  ray.head.default: {resources: {}, node_config: {InstanceType: \
        m5.large}}\n  worker: {resources: {CPU: 12}, node_config: {InstanceType: c5.4xlarge}}\n";
    let result = Sandbox::new().with("c.yaml", cluster).check("c.yaml");
    assert_finding(&result, "head-too-small", "8 CPUs and 32 GiB, with CPU: 0");
    assert_finding(
        &result,
        "per-task-total",
        "for each of 12 tasks at once\nif tasks need more, declare fewer CPUs",
    );
}

#[test]
fn openneuro_no_8_gib_type_offers_8000_mib() {
    assert_finding(
        &aws(2, 8000, "m4.large").check(AWS),
        "never-scheduled",
        "at most 7766 MiB",
    );
    assert_finding(
        &aws(2, 8000, "m6i.large").check(AWS),
        "never-scheduled",
        "at most 7611 MiB",
    );
    for exact in [4096, 16384] {
        assert_eq!(
            faults(&aws(2, exact, "optimal").check(AWS)),
            "warning:spills-to-larger"
        );
    }
}

#[test]
fn people_for_bikes_half_the_memory_was_idle_but_the_disk_was_not() {
    let sandbox = aws(8, 30720, "i3.2xlarge");
    assert_finding(&sandbox.check(AWS), "strands-memory", "30720 of its");
    assert_eq!(
        sandbox.advise(&format!("{AWS} --memory 30720M"))["status"],
        "keep"
    );
    let moved = sandbox.advise(&format!("{AWS} --machine m6id.2xlarge"));
    assert_finding(
        &moved,
        "weaker-machine",
        "441 GiB of local SSD, and the job has 1769",
    );
    assert_eq!(
        aws(8, 30720, "i3").with_runs(runs(2000, 2)).advise(AWS)["status"],
        "keep"
    );
}

#[test]
fn nextflow_a_legacy_override_lost_to_the_definition() {
    let submission =
        json!({"jobDefinition": "w", "containerOverrides": {"vcpus": 2, "memory": 8192}});
    let sandbox = aws(1, 1024, "m6a").with("submit.json", submission);
    let words = "submit.json --context job.json --context env.json";
    let result = sandbox.check(words);
    assert_eq!(result["current"]["memory_mib"], 1024);
    assert_finding(&result, "override-ignored", "resourceRequirements");
    sandbox.advise(&format!("{words} --memory 8G --cpus 2"));
    let requirements = |job: &serde_json::Value| job["resourceRequirements"].clone();
    assert_eq!(
        requirements(&sandbox.json("submit.json")["containerOverrides"]),
        requirements(&definition(2.0, 8192)["containerProperties"])
    );
}

#[test]
fn amazon_genomics_a_kill_is_only_a_lower_bound() {
    let mut killed = Profile {
        outcome: Outcome::OutOfMemory,
        ..run_of("w", 1024, 1)
    };
    killed.allowance.limit_memory = Some(Bytes::mib(1024));
    let sandbox = aws(1, 1024, "m6a").with_runs(vec![killed]);
    assert_finding(
        &sandbox.advise(AWS),
        "out-of-memory",
        "true need is unknown",
    );
    assert_eq!(
        plan(&sandbox.advise(&format!("{AWS} --memory 16G --cpus 8"))),
        json!([16384, 8000, "m6a.2xlarge", 1])
    );
}

#[test]
fn aws_genomics_8192_vcpus_were_ecs_units() {
    let result = Sandbox::new()
        .with("job.json", definition(8192.0, 65536))
        .check("job.json");
    assert_eq!(
        faults(&result),
        "error:never-scheduled warning:unit-mistake"
    );
    assert_finding(&result, "unit-mistake", "means 8 vCPUs");
}

#[test]
fn batch_guide_a_job_over_64_vcpus_outgrew_the_old_optimal() {
    assert_eq!(
        faults(&aws(96, 300_000, "c4 m4 r4").check(AWS)),
        "error:never-scheduled"
    );
    assert_eq!(
        aws(96, 300_000, "optimal").check(AWS)["current"]["machine"],
        "m6i.24xlarge"
    );
}

#[test]
fn miniwdl_and_ecs_the_overhead_scales_and_a_margin_is_left() {
    let filled = |machine| {
        let submission = json!({"jobDefinition": "w", "arrayProperties": {"size": 2}});
        let sandbox = aws(1, 3000, machine).with("submit.json", submission);
        plan(&sandbox.advise(&format!(
            "{AWS} --context submit.json --machine {machine} --fill"
        )))
    };
    assert_eq!(filled("m6i.large"), json!([3805, 1000, "m6i.large", 2]));
    assert_eq!(
        filled("m6a.8xlarge"),
        json!([62989, 16000, "m6a.8xlarge", 2])
    );
}
