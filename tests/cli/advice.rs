//! These tests cover what `recommend` decides for a GCP Batch job.

use serde_json::{Value, json};
use snugfit_proto::{Bytes, MilliCpu, Outcome, Profile};

use crate::support::{
    Sandbox,
    jobs::{finding, gcp_job as job, peak_sized_at, plan, runs, sized_mib},
    run_of,
};

#[track_caller]
fn advise(job: &str, runs: Vec<Profile>, flags: &str) -> Value {
    Sandbox::new()
        .with("job.yaml", job)
        .with_runs(runs)
        .advise(&format!("job.yaml --workload w {flags}"))
}

const LARGE: &str = "cpuMilli: 16000, memoryMib: 60000";

/// Returns runs whose cheapest machine is e2-custom-2-6144, which saves less than 5% on
/// e2-standard-2.
fn runs_just_below_e2_standard_2() -> Vec<Profile> {
    runs(peak_sized_at(5100), 2)
}

#[test]
fn smaller_tasks_are_packed_onto_one_machine() {
    let result = advise(
        &job(LARGE, "taskCount: 30", ""),
        vec![],
        "--memory 11194M --cpus 1",
    );
    assert_eq!(
        plan(&result),
        json!([11194, 1000, "e2-custom-16-114944", 10])
    );
    finding(&result, "denser-packing");
}

#[test]
fn defaults_that_are_too_small_are_raised() {
    let defaults = "taskGroups: [{taskSpec: {}}]";
    let stated = |mib| {
        plan(&advise(
            defaults,
            vec![],
            &format!("--memory {mib}M --cpus 8"),
        ))
    };
    assert_eq!(stated(80064), json!([80064, 8000, "e2-custom-12-82432", 1]));

    let result = advise(defaults, runs(64000, 8), "");
    assert_eq!(
        (
            &result["current"]["memory_mib"],
            &result["current"]["machine"]
        ),
        (&json!(2000), &json!("e2-highcpu-2"))
    );
    assert_eq!(plan(&result), stated(sized_mib(64000)));
}

#[test]
fn a_saving_under_five_percent_is_left_alone_but_a_raise_is_not() {
    let tight = job(
        "cpuMilli: 2000, memoryMib: 7000",
        "",
        "machineType: e2-standard-2",
    );
    assert_eq!(
        advise(&tight, runs_just_below_e2_standard_2(), "")["status"],
        "keep"
    );
    assert_eq!(
        plan(&advise(&tight, runs(6700, 2), "--risk 50%")),
        json!([7276, 2000, "e2-standard-2", 1])
    );
}

#[test]
fn a_machine_that_is_or_may_be_overfilled_is_repaired() {
    let refused = advise(
        &job(LARGE, "", "machineType: e2-standard-2"),
        runs_just_below_e2_standard_2(),
        "",
    );
    assert_eq!(plan(&refused), json!([7276, 2000, "e2-standard-2", 1]));
    finding(&refused, "request-exceeds-machine");
    // By CPU alone, Batch would put two of these on one machine.
    let open = job(
        "cpuMilli: 1000, memoryMib: 15000",
        "taskCount: 2",
        "machineType: e2-highmem-2",
    );
    assert_eq!(
        plan(&advise(&open, vec![], "--memory 15000M")),
        json!([15000, 1000, "e2-highmem-2", 1])
    );
}

#[test]
fn a_kill_raises_a_request_and_never_lowers_one() {
    let mut killed = Profile {
        outcome: Outcome::OutOfMemory,
        ..run_of("w", 4000, 1)
    };
    killed.allowance.limit_memory = Some(Bytes::mib(4000));
    let raised = advise(&job("memoryMib: 4000", "", ""), vec![killed.clone()], "");
    assert_eq!(plan(&raised), json!([8030, 2000, "e2-custom-2-8960", 1]));
    assert!(finding(&raised, "out-of-memory").contains("4000 MiB"));
    finding(
        &advise(&job(LARGE, "", ""), vec![killed], ""),
        "only-lower-bounds",
    );
}

#[test]
fn a_task_that_sat_at_its_limit_keeps_its_cpus() {
    let mut capped = runs(1000, 2);
    for run in &mut capped {
        run.allowance.limit_cpus = Some(MilliCpu::cpus(2));
    }
    let result = advise(&job(LARGE, "", ""), capped, "");
    assert_eq!(plan(&result), json!([7276, 16000, "e2-custom-16-8192", 1]));
    finding(&result, "cpu-at-limit");
}

#[test]
fn a_task_keeps_its_part_of_the_machine_while_its_need_is_unknown() {
    let failed = vec![Profile {
        outcome: Outcome::Failed,
        ..run_of("w", 3000, 1)
    }];
    for resource in ["", "memoryMib: 16"] {
        let alone = job(resource, "", "machineType: e2-highmem-16");
        for runs in [vec![], failed.clone()] {
            let result = advise(&alone, runs, "--cpus 1");
            assert_eq!(result["recommended"]["machine"], "e2-highmem-16");
            finding(&result, "room-kept");
        }
    }
    let trusted = advise(
        &job(LARGE, "", "machineType: e2-highmem-16"),
        vec![],
        "--cpus 1",
    );
    assert_eq!(plan(&trusted), json!([60000, 1000, "e2-highmem-8", 1]));
    finding(&trusted, "memory-unmeasured");
}

#[test]
fn a_new_machine_keeps_what_the_job_depends_on() {
    let machine = |policy, flags| {
        let flags = format!("--memory 5064M --cpus 2 {flags}");
        advise(&job(LARGE, "", policy), vec![], &flags)["recommended"]["machine"].clone()
    };
    assert_eq!(
        machine("machineType: n2-standard-16", ""),
        "n2d-custom-2-6144"
    );
    assert_eq!(
        machine("machineType: n2-standard-16", "--families any"),
        "e2-custom-2-6144"
    );
    assert_eq!(
        machine("machineType: e2-standard-16", "--families N2,c2"),
        "n2-custom-2-6144"
    );
    assert_eq!(
        machine("machineType: t2a-standard-16", ""),
        "t2a-standard-2"
    );
    assert_eq!(
        machine("machineType: c4d-standard-16", ""),
        "c4d-standard-2"
    );
    assert_eq!(
        machine("machineType: custom-16-65536", ""),
        "e2-custom-2-6144"
    );
    let hyperdisk = "machineType: n4-standard-16, bootDisk: {type: hyperdisk-balanced}";
    assert_eq!(machine(hyperdisk, "--families any"), "n4d-custom-2-6144");
}

#[test]
fn gpus_and_mpi_ranks_are_not_shared_out_further() {
    let gpu = job(
        "cpuMilli: 8000, memoryMib: 2000",
        "taskCount: 8",
        "machineType: g2-standard-8",
    );
    assert_eq!(
        plan(&advise(&gpu, vec![], "--memory 5744M --cpus 1")),
        json!([5744, 1000, "g2-standard-4", 1])
    );
    let mpi = job(
        "",
        "taskCount: 8, taskCountPerNode: 2, requireHostsFile: true",
        "machineType: c2-standard-4",
    );
    assert_eq!(
        plan(&advise(&mpi, runs(3000, 1), "")),
        json!([7660, 2000, "c2-standard-4", 2])
    );
    assert!(finding(&advise(&mpi, runs(9000, 1), ""), "no-machine-fits").contains("2 tasks"));
}

#[test]
fn tasks_at_once_follow_every_setting_that_limits_them() {
    let per_machine = |group| {
        let result = advise(&job("", group, ""), vec![], "--memory 100M --cpus 0.05");
        result["recommended"]["tasks_per_machine"].clone()
    };
    assert_eq!(per_machine(""), 1);
    assert_eq!(per_machine("taskCount: 9, parallelism: 3"), 3);
    assert_eq!(per_machine("taskCount: 9, schedulingPolicy: IN_ORDER"), 1);
    assert_eq!(per_machine("taskCount: 9, taskEnvironments: [{}, {}]"), 2);
    assert_eq!(per_machine("taskCount: TASK_COUNT_PH"), 20);
}

#[test]
fn prices_follow_the_region_and_spot() {
    let cost = |job: &str, flags: &str| {
        let result = advise(job, vec![], &format!("--memory 60G --families e2 {flags}"));
        (
            result["recommended"]["usd_per_task_hour"].as_f64().unwrap(),
            result,
        )
    };
    assert_eq!(
        cost(&job("", "", "provisioningModel: SPOT"), "").0,
        0.216_976
    );
    let dutch = "taskGroups: {taskSpec: {}}\n\
        allocationPolicy: {location: {allowedLocations: zones/europe-west4-a}}";
    assert_eq!(
        cost(dutch, "").0,
        cost(&job("", "", ""), "--region europe-west4").0
    );
    assert!(cost(dutch, "").0 > 0.37);
    assert!(
        finding(&cost(dutch, "--region mars-north1").1, "region-assumed").contains("us-central1")
    );
}

#[test]
fn with_a_template_only_raises_and_stated_values_are_written() {
    let templated = job(LARGE, "", "").replace("policy: {}", "instanceTemplate: t1");
    assert!(
        finding(&advise(&templated, runs(4000, 2), ""), "machine-unknown")
            .contains(&format!("{} MiB and 2 CPUs", sized_mib(4000)))
    );
    assert_eq!(
        plan(&advise(&templated, runs(64000, 2), "")),
        json!([sized_mib(64000), 16000, null, null])
    );
}

#[test]
fn what_cannot_be_advised_says_what_to_do() {
    let huge = advise(&job("", "", ""), vec![], "--memory 3T");
    assert!(finding(&huge, "no-machine-fits").contains("--families any"));
    assert_eq!(
        advise(&job("", "", ""), vec![], "--memory 3T --families any")["status"],
        "change"
    );
    let typo = advise(&job("", "", "machineType: n2-standrd-8"), runs(100, 1), "");
    assert!(finding(&typo, "machine-unknown").contains("nearest: n2-standard-8"));
    let other = advise(&job("", "", ""), vec![run_of("ww", 1, 1)], "");
    assert!(finding(&other, "no-history").contains("nearest: \"ww\""));
}

#[test]
fn a_container_limit_follows_the_request_but_comes_down_only_on_evidence() {
    let options = |limit: &str, runs, flags: &str| {
        let job = format!(
            "taskGroups: {{taskSpec: {{computeResource: {{memoryMib: 7000}}, runnables: \
             [{{container: {{options: --rm {limit}}}}}]}}}}"
        );
        let sandbox = Sandbox::new().with("job.yaml", job).with_runs(runs);
        let result = sandbox.advise(&format!("job.yaml --workload w {flags}"));
        (sandbox.read("job.yaml"), result)
    };
    assert!(
        options("--memory=2g", runs_just_below_e2_standard_2(), "")
            .0
            .contains("--rm --memory=7276m")
    );
    assert!(
        options("-m9g --memory-reservation 8g", vec![], "--memory 3G")
            .0
            .contains("-m3072m --memory-reservation 3072m")
    );
    assert!(options("-m 9g", vec![], "--cpus 1").0.contains("-m 9g"));
    let (job, result) = options("--memory $LIMIT", runs(4000, 1), "--memory 3G");
    assert!(
        job.contains("--memory $LIMIT") && finding(&result, "container-limit").contains("3072m")
    );
    assert!(finding(&result, "below-measured-peak").contains("4000 MiB"));
}

#[test]
fn the_part_of_a_machine_that_batch_chose_is_kept_too() {
    let result = advise(
        &job("cpuMilli: 16000, memoryMib: 16", "", ""),
        vec![],
        "--cpus 1",
    );
    assert_eq!(plan(&result), json!([16, 1000, "e2-highmem-2", 1]));
}

#[test]
fn cpus_taken_away_on_the_files_word_are_pointed_out() {
    let alone = job("cpuMilli: 1000", "", "machineType: n2-standard-64");
    assert!(finding(&advise(&alone, vec![], "--memory 3G"), "cpu-unmeasured").contains("64 CPUs"));
}

#[test]
fn a_shared_core_is_kept_only_for_what_it_can_sustain() {
    let small = job("memoryMib: 1000", "", "machineType: e2-small");
    assert_eq!(advise(&small, runs(500, 0), "")["status"], "keep");
    assert_eq!(
        advise(&small, runs(500, 2), "")["recommended"]["machine"],
        "e2-highcpu-2"
    );
}

#[test]
fn a_need_for_more_cpus_blocks_no_raise_and_changes_no_mpi_job() {
    let gpu = advise(
        &job("memoryMib: 4000", "", "machineType: g2-standard-4"),
        runs(8000, 40),
        "",
    );
    assert_eq!(plan(&gpu), json!([127_944, 32000, "g2-standard-32", 1]));
    finding(&gpu, "cpu-out-of-reach");
    let mpi = advise(
        &job("cpuMilli: 1000", "requireHostsFile: true", ""),
        runs(8000, 6),
        "",
    );
    assert_eq!(plan(&mpi), json!([sized_mib(8000), 1000, null, null]));
}
