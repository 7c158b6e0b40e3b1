//! These tests cover what a GCP Batch job's new machine must keep: hardware, templates and
//! reservations.

use serde_json::{Value, json};
use snugfit_proto::Name;

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, gcp_job, plan, runs},
};

fn with_policy(policy: &str) -> Sandbox {
    Sandbox::new().with(
        "job.yaml",
        gcp_job("cpuMilli: 8000, memoryMib: 20000", "", policy),
    )
}

fn machine(policy: &str, flags: &str) -> Value {
    with_policy(policy).advise(&format!("job.yaml {flags}"))["recommended"]["machine"].clone()
}

const V100: &str = "accelerators: [{type: nvidia-tesla-v100, count: 1}]";
const ONE_SSD: &str = "disks: [{newDisk: {type: local-ssd, sizeGb: 375}}]";

#[test]
fn a_new_machine_keeps_the_hardware() {
    for (policy, flags, expected) in [
        (
            &*format!("machineType: n1-standard-8, {V100}"),
            "--memory 70G",
            json!("custom-8-73984-ext"),
        ),
        (
            &format!("machineType: n1-standard-8, {V100}"),
            "--memory 80G --families any",
            Value::Null,
        ),
        (
            &format!("machineType: n2-standard-8, {ONE_SSD}"),
            "--memory 60G --cpus 16",
            json!("n2d-standard-16"),
        ),
        (
            &format!("machineType: n2-standard-8, {ONE_SSD}"),
            "--cpus 16 --families n2",
            Value::Null,
        ),
        (
            "machineType: g2-standard-8",
            "--memory 70G",
            json!("g2-standard-32"),
        ),
        (
            "machineType: c3-standard-8-lssd",
            "--memory 4G --cpus 2 --families c3",
            json!("c3-standard-8-lssd"),
        ),
        (
            "machineType: n2-standard-8, minCpuPlatform: Intel Ice Lake",
            "--memory 7G --cpus 2",
            json!("n2-standard-2"),
        ),
        (
            "machineType: n2-standard-8, disks: [{existingDisk: data}]",
            "--memory 7G --cpus 2",
            json!("n2-standard-2"),
        ),
        (
            "machineType: n2-standard-8, reservation: paid",
            "--memory 7G --cpus 2",
            json!("n2-standard-8"),
        ),
        ("machineType: n2-standard-8", "--memory 3T", Value::Null),
        (
            "machineType: n2-standard-8",
            "--memory 100G --cpus 2 --families n2",
            json!("n2-custom-12-105216-ext"),
        ),
        (
            "machineType: n2-standard-8",
            "--memory 20G --cpus 2 --families n2",
            json!("n2-custom-2-21760-ext"),
        ),
    ] {
        assert_eq!(machine(policy, flags), expected, "{policy} {flags}");
    }
    let refused = with_policy(&format!("machineType: n1-standard-8, {V100}"))
        .advise("job.yaml --machine n2-standard-8");
    assert_finding(&refused, "machine-refused", "only to N1");
}

#[test]
fn check_knows_what_compute_engine_refuses() {
    for policy in [
        format!("machineType: n1-standard-16, {V100}"),
        format!("machineType: n2-standard-8, {V100}"),
        format!(
            "machineType: n1-standard-8, {}",
            V100.replace("count: 1", "count: 3")
        ),
        format!("machineType: n2-standard-16, {ONE_SSD}"),
        format!("machineType: e2-standard-8, {ONE_SSD}"),
        "machineType: n4-custom-16-24576".into(),
        "machineType: c3-custom-8-32768".into(),
        "machineType: n1-standard-8, accelerators: [{type: nvidia-l4, count: 1}]".into(),
    ] {
        assert!(
            faults(&with_policy(&policy).check("job.yaml")).starts_with("error:illegal-shape"),
            "{policy}"
        );
    }
    assert_eq!(
        faults(&with_policy("machineType: g2-standard-8").check("job.yaml")),
        ""
    );
}

#[test]
fn check_admits_by_nominal_size_and_warns_within_the_margin() {
    for (resource, group, machine, expected) in [
        ("memoryMib: 2048", "", "e2-micro", "error:never-scheduled"),
        (
            "memoryMib: 8193",
            "",
            "n2-standard-2",
            "error:never-scheduled",
        ),
        (
            "memoryMib: 7000, cpuMilli: 4000",
            "",
            "n2-standard-2",
            "error:never-scheduled",
        ),
        ("memoryMib: 40000000", "", "''", "error:never-scheduled"),
        ("memoryMib: 8192", "", "n2-standard-2", "warning:tight-fit"),
        ("memoryMib: 7000", "", "n2-standard-2", ""),
        (
            "memoryMib: 7000",
            "taskCount: 4, taskCountPerNode: 2",
            "n2-standard-2",
            "warning:overpacked",
        ),
        (
            "memoryMib: 7000",
            "",
            "n2-highcpu-64",
            "warning:strands-cpu",
        ),
        (
            "memoryMib: 2000",
            "",
            "n2-highmem-2",
            "warning:strands-memory",
        ),
        ("memoryMib: 16", "", "e2-highcpu-2", "warning:unit-mistake"),
        (
            "memoryMib: 7000",
            "parallelism: 2, schedulingPolicy: IN_ORDER",
            "n2-standard-2",
            "error:illegal-shape",
        ),
    ] {
        let sandbox = Sandbox::new().with(
            "job.yaml",
            gcp_job(resource, group, &format!("machineType: {machine}")),
        );
        assert_eq!(
            faults(&sandbox.check("job.yaml")),
            expected,
            "{resource} {group} {machine}"
        );
    }
}

#[test]
fn a_job_is_not_moved_to_a_slower_class_than_it_was_measured_on() {
    let mut measured = runs(5000, 2);
    measured[0].machine.machine_type = Some(Name::fit("n2-standard-8"));
    let result = with_policy("")
        .with_runs(measured)
        .advise("job.yaml --workload w --memory 6300M --cpus 2");
    assert_eq!(result["recommended"]["machine"], "n2d-standard-2");
    assert_finding(
        &result,
        "cheaper-elsewhere",
        "with --families any, e2-standard-2 would cost 21% less an hour, on a slower",
    );
    assert_eq!(result["alternatives"][0]["machine"], "t2d-standard-2");
}

#[test]
fn a_template_is_told_what_its_successor_needs() {
    let template = json!({"name": "t1", "properties": {
        "machineType": "n1-standard-8", "scheduling": {"provisioningModel": "SPOT"},
        "guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}],
    }});
    let job = gcp_job("cpuMilli: 8000, memoryMib: 20000", "", "").replace(
        "policy: {}",
        "instanceTemplate: global/instanceTemplates/t1",
    );
    let sandbox = Sandbox::new()
        .with("job.yaml", job)
        .with("t.json", template);
    let advise = |flags| sandbox.advise(&format!("job.yaml --context t.json {flags}"));
    assert_finding(
        &advise("--memory 50000M"),
        "no-machine-fits",
        "n1-highmem-8 does, with a copy of instance template t1",
    );
    assert_finding(
        &advise("--memory 50000M --machine n1-highmem-8"),
        "template-needed",
        "memoryMib to 50000",
    );
    let smaller = advise("--memory 6500M --cpus 2");
    assert_eq!(plan(&smaller), json!([6500, 2000, "n1-standard-8", 1]));
    assert_finding(&smaller, "cheaper-elsewhere", "n1-standard-2");
    assert!(!sandbox.read("job.yaml").contains("policy:"));
}

fn reservation(must_be_named: bool, free: u32, properties: Value) -> Value {
    json!([{
        "name": "paid",
        "zone": "projects/p/zones/us-central1-f",
        "status": "READY",
        "specificReservationRequired": must_be_named,
        "specificReservation": {
            "count": "9",
            "inUseCount": (9 - free).to_string(),
            "instanceProperties": properties,
        },
    }])
}

#[test]
fn check_lists_each_property_in_which_a_job_differs_from_its_reservation() {
    let properties = json!({
        "machineType": "n1-standard-16",
        "minCpuPlatform": "Intel Skylake",
        "localSsds": [{"interface": "NVME"}],
        "guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}],
    });
    let sandbox =
        with_policy("machineType: n1-standard-8, reservation: paid, provisioningModel: SPOT")
            .with("r.json", reservation(true, 0, properties));
    let result = sandbox.check("job.yaml --context r.json --region europe-west4");
    for words in [
        "machine type is n1-standard-16",
        "Intel Skylake",
        "nvidia-tesla-t4",
        "local SSDs is 1",
        "us-central1-f",
        "Spot",
        "0 free",
    ] {
        assert_finding(&result, "reservation-mismatch", words);
    }
    assert_eq!(
        faults(&result)
            .matches("error:reservation-mismatch")
            .count(),
        7
    );
}

#[test]
fn a_reservation_that_must_be_named_is_used_only_if_it_holds_the_whole_job() {
    let properties = json!({"machineType": "n2-standard-16", "minCpuPlatform": "Intel Ice Lake"});
    let advised = |free, policy, flags: &str| {
        let job = gcp_job("cpuMilli: 8000, memoryMib: 30000", "taskCount: 4", policy);
        let sandbox = Sandbox::new()
            .with("job.yaml", job)
            .with("r.json", reservation(true, free, properties.clone()));
        let result = sandbox.advise(&format!(
            "job.yaml --context r.json --memory 30000M {flags}"
        ));
        assert_eq!(faults(&sandbox.check("job.yaml --context r.json")), "");
        (
            result["recommended"]["reservation"].clone(),
            sandbox.read("job.yaml"),
        )
    };
    let (used, job) = advised(2, "", "--region us-central1");
    assert!(
        used == "paid" && job.contains("minCpuPlatform: \"Intel Ice Lake\", reservation: paid"),
        "{job}"
    );
    assert_eq!(advised(1, "", "--region us-central1").0, Value::Null);
    assert_eq!(advised(2, "", "").0, Value::Null);
    assert_eq!(
        advised(2, "provisioningModel: SPOT", "--region us-central1").0,
        Value::Null
    );
    assert_eq!(
        advised(2, "reservation: NO_RESERVATION", "--region us-central1").0,
        Value::Null
    );
}

#[test]
fn a_described_job_is_told_why_it_failed() {
    let plain = |code| {
        format!(
            "Task state is updated from RUNNING to FAILED on zones/z/instances/1 with exit code \
             {code}."
        )
    };
    for (event, words) in [
        (plain(137), "lack of memory"),
        (
            "Job failed due to Spot Preemption".into(),
            "50001: a Spot VM was preempted",
        ),
        (plain(50002), "use up its memory"),
        (plain(50003), "rebooted"),
        (plain(50004), "stopped responding"),
        (plain(50005), "maxRunDuration"),
        (plain(50006), "recreated"),
        (plain(3), "own program"),
        (
            "code - CODE_GCE_QUOTA_EXCEEDED, description - CPUS".into(),
            "more quota",
        ),
        (
            "Job state is set from RUNNING to FAILED".into(),
            "no event says why",
        ),
    ] {
        let job = json!({
            "name": "projects/p/locations/europe-west4/jobs/j",
            "taskGroups": [{"taskCount": "4", "taskSpec": {}}],
            "status": {
                "state": "FAILED",
                "statusEvents": [{"description": event}],
                "taskGroups": {
                    "group0": {
                        "instances": [{"machineType": "e2-standard-4", "taskPack": "2"}],
                    },
                },
            },
        });
        let result = Sandbox::new().with("job.json", job).check("job.json");
        assert_finding(&result, "job-failed", words);
        assert_eq!(
            json!([
                result["current"]["machine"],
                result["current"]["tasks_per_machine"]
            ]),
            json!(["e2-standard-4", 2])
        );
    }
}

#[test]
fn a_job_inside_a_terraform_template_is_refused() {
    let sandbox = Sandbox::new().with(
        "job.json",
        "{\"taskGroups\": [{\n%{ if big }\n\"taskCount\": 2\n%{ endif }\n}]}",
    );
    sandbox
        .recommend("check job.json")
        .exits(2)
        .says("job.json:2: this is a template");
}

#[test]
fn a_new_machine_keeps_what_the_runnables_count_on() {
    let advised = |runnable: &str, runs, flags: &str| {
        let job = gcp_job(
            "cpuMilli: 4000, memoryMib: 8000",
            "taskCount: 20, taskCountPerNode: 1",
            "machineType: n2-standard-8",
        );
        let job = job.replace(
            "{computeResource",
            &format!("{{runnables: [{{{runnable}}}], computeResource"),
        );
        plan(
            &Sandbox::new()
                .with("job.yaml", job)
                .with_runs(runs)
                .advise(&format!("job.yaml --workload w --families n2 {flags}")),
        )
    };
    assert_eq!(
        advised(
            "container: {options: -p 1:1 --memory 28g}",
            vec![],
            "--cpus 2"
        )[2],
        "n2-highmem-4"
    );
    assert_eq!(
        advised("container: {options: -p 80:80}", vec![], "--memory 8000M")[3],
        1
    );
    assert_eq!(
        advised(
            "container: {options: -p 1:1 --cpuset-cpus=0-7}",
            runs(500, 1),
            ""
        )[2],
        "n2-highcpu-8"
    );
    assert_eq!(
        advised(
            "container: {options: -p 1:1 --cpus 8}, background: true",
            runs(500, 1),
            ""
        )[2],
        "n2-highcpu-8"
    );
    let heap = advised("script: {text: java -Xmx20g}", runs(500, 1), "");
    assert!(heap[0].as_u64().unwrap() > 22528);
    assert_eq!(
        advised(
            "container: {options: -p 1:1 -e OPTS=-Xmx$HEAP}",
            vec![],
            "--cpus 2"
        )[2],
        "n2-highmem-4"
    );
    assert_eq!(
        advised(
            "container: {options: -m 4000m -e OPTS=-Xmx20g}",
            runs(500, 0),
            "--cpus 0.1"
        )[0],
        4000
    );
    assert!(
        advised(
            "script: {text: '# java -Xmx20g'}",
            runs(500, 0),
            "--cpus 0.1"
        )[0]
        .as_u64()
        .unwrap()
            < 2000
    );
    assert!(
        advised(
            "container: {options: -m 9g --shm-size 8g}",
            runs(500, 1),
            ""
        )[0]
        .as_u64()
        .unwrap()
            >= 9216
    );
}

#[test]
fn a_named_reservation_is_never_asked_for_more_vms_than_it_is_known_to_have() {
    let job = gcp_job(
        "cpuMilli: 4000, memoryMib: 8000",
        "taskCount: 4",
        "machineType: n2-standard-8, reservation: paid",
    );
    let advised = |free, flags: &str| {
        let sandbox = Sandbox::new().with("job.yaml", &job).with(
            "r.json",
            reservation(true, free, json!({"machineType": "n2-standard-8"})),
        );
        sandbox.advise(&format!("job.yaml --memory 20G {flags}"))
    };
    assert_finding(&advised(4, ""), "no-machine-fits", "--context");
    assert_finding(
        &advised(3, "--context r.json"),
        "no-machine-fits",
        "take 4 VMs, and reservation paid has 3",
    );
    assert_eq!(
        plan(&advised(4, "--context r.json")),
        json!([20480, 4000, "n2-standard-8", 1])
    );
}

#[test]
fn a_shared_reservation_is_named_in_full_and_none_moves_a_job_out_of_its_region() {
    let mut shared = reservation(true, 9, json!({"machineType": "n2-standard-8"}));
    shared[0]["shareSettings"] = json!({"shareType": "ORGANIZATION"});
    let words = "job.yaml --context r.json --memory 20000M --region us-central1";
    let sandbox = with_policy("").with("r.json", shared);
    let dutch = sandbox.read("job.yaml").replace(
        "{instances",
        "{location: {allowedLocations: [regions/europe-west4]}, instances",
    );
    sandbox.advise(words);
    assert!(
        sandbox
            .read("job.yaml")
            .contains("reservation: projects/p/reservations/paid")
    );
    assert_finding(
        &sandbox.with("job.yaml", dutch).advise(words),
        "reservation-unused",
        "may not run",
    );
}

#[test]
fn an_mpi_job_whose_packing_is_open_is_not_given_one() {
    let job = gcp_job(
        "cpuMilli: 1000, memoryMib: 8000",
        "taskCount: 32, permissiveSsh: true",
        "machineType: n2-standard-8",
    );
    let result = Sandbox::new()
        .with("job.yaml", job)
        .advise("job.yaml --memory 3000M");
    assert_eq!(plan(&result), json!([3000, 1000, "n2-standard-8", null]));
}
