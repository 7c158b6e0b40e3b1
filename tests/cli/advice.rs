//! What `recommend` decides for a GCP Batch job.

use serde_json::{Value, json};
use snugfit_proto::{Bytes, MilliCpu, Outcome, Profile};

use crate::support::{Sandbox, run_of};

/// A job, from the insides of its `computeResource`, its task group and its instance policy.
fn job(resource: &str, group: &str, policy: &str) -> String {
    format!(
        "taskGroups:\n- {{taskSpec: {{computeResource: {{{resource}}}}}, {group}}}\n\
         allocationPolicy: {{instances: [{{policy: {{{policy}}}}}]}}\n"
    )
}

/// Writes the advice, and checks that it then settles.
#[track_caller]
fn advise(job: &str, runs: Vec<Profile>, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", job);
    sandbox.spool(runs);
    let run = || sandbox.recommend(&format!("job.yaml --workload w --write --format json {flags}"));
    let first = run();
    let result = first.result();
    assert_eq!(first.status.code(), Some(i32::from(result["status"] == "no_advice")), "{result}");
    assert_eq!(sandbox.read("job.yaml") != job, result["status"] == "change", "{result}");
    let settled = if result["status"] == "no_advice" { "no_advice" } else { "keep" };
    assert_eq!(run().result()["status"], settled, "{result}");
    result
}

/// MiB, milli-CPUs, machine and tasks per machine.
fn plan(result: &Value) -> Value {
    json!(
        ["memory_mib", "cpu_milli", "machine", "tasks_per_machine"]
            .map(|field| &result["recommended"][field])
    )
}

#[track_caller]
fn finding<'a>(result: &'a Value, code: &str) -> &'a str {
    let found =
        result["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code);
    found.unwrap_or_else(|| panic!("no {code} in {result}"))["message"].as_str().unwrap()
}

/// Four alike, which gives a margin of 25%.
fn runs(peak_mib: u64, cpus: u32) -> Vec<Profile> {
    (0..4).map(|_| run_of("w", peak_mib, cpus)).collect()
}

const LARGE: &str = "cpuMilli: 16000, memoryMib: 60000";

#[test]
fn history_sizes_the_task_and_packs_the_machine() {
    let result = advise(&job(LARGE, "taskCount: 30", ""), runs(7000, 1), "");
    assert_eq!(plan(&result), json!([8814, 1000, "e2-highmem-4", 3]));
    finding(&result, "denser-packing");
}

#[test]
fn defaults_that_are_too_small_are_raised() {
    let result = advise("taskGroups: [{taskSpec: {}}]", runs(64000, 8), "");
    assert_eq!(
        (&result["current"]["memory_mib"], &result["current"]["machine"]),
        (&json!(2000), &json!("e2-highcpu-2"))
    );
    assert_eq!(plan(&result), json!([80064, 8000, "e2-highmem-16", 1]));
}

#[test]
fn a_saving_under_five_percent_is_left_alone_but_a_raise_is_not() {
    let tight = job("cpuMilli: 2000, memoryMib: 7000", "", "machineType: e2-standard-2");
    assert_eq!(advise(&tight, runs(4000, 1), "")["status"], "keep");
    assert_eq!(plan(&advise(&tight, runs(5600, 2), "")), json!([7064, 2000, "e2-standard-2", 1]));
}

#[test]
fn a_machine_that_is_or_may_be_overfilled_is_repaired() {
    let refused = advise(&job(LARGE, "", "machineType: e2-standard-2"), runs(4000, 2), "");
    assert_eq!(plan(&refused), json!([5064, 2000, "e2-standard-2", 1]));
    finding(&refused, "request-exceeds-machine");
    // By CPU alone, Batch would put two of these on one machine.
    let open = job("cpuMilli: 1000, memoryMib: 15000", "taskCount: 2", "machineType: e2-highmem-2");
    assert_eq!(
        plan(&advise(&open, vec![], "--memory 15000M")),
        json!([15000, 1000, "e2-highmem-2", 1])
    );
}

#[test]
fn a_kill_raises_a_request_and_never_lowers_one() {
    let mut killed = Profile { outcome: Outcome::OutOfMemory, ..run_of("w", 4000, 1) };
    killed.allowance.limit_memory = Some(Bytes::mib(4000));
    let raised = advise(&job("memoryMib: 4000", "", ""), vec![killed.clone()], "");
    assert_eq!(plan(&raised), json!([8000, 2000, "e2-highmem-2", 1]));
    assert!(finding(&raised, "out-of-memory").contains("4000 MiB"));
    finding(&advise(&job(LARGE, "", ""), vec![killed], ""), "only-lower-bounds");
}

#[test]
fn a_task_that_sat_at_its_limit_keeps_its_cpus() {
    let mut capped = runs(1000, 2);
    capped.iter_mut().for_each(|run| run.allowance.limit_cpus = Some(MilliCpu::cpus(2)));
    let result = advise(&job(LARGE, "", ""), capped, "");
    assert_eq!(plan(&result), json!([1314, 16000, "e2-highcpu-16", 1]));
    finding(&result, "cpu-at-limit");
}

#[test]
fn a_task_keeps_its_part_of_the_machine_while_its_need_is_unknown() {
    let failed = vec![Profile { outcome: Outcome::Failed, ..run_of("w", 3000, 1) }];
    for resource in ["", "memoryMib: 16"] {
        let alone = job(resource, "", "machineType: e2-highmem-16");
        for runs in [vec![], failed.clone()] {
            let result = advise(&alone, runs, "--cpus 1");
            assert_eq!(result["recommended"]["machine"], "e2-highmem-16");
            finding(&result, "room-kept");
        }
    }
    let trusted = advise(&job(LARGE, "", "machineType: e2-highmem-16"), vec![], "--cpus 1");
    assert_eq!(plan(&trusted), json!([60000, 1000, "e2-highmem-8", 1]));
    finding(&trusted, "memory-unmeasured");
}

#[test]
fn a_new_machine_keeps_what_the_job_depends_on() {
    let machine = |policy, flags| {
        advise(&job(LARGE, "", policy), runs(4000, 2), flags)["recommended"]["machine"].clone()
    };
    assert_eq!(machine("machineType: n2-standard-16", ""), "n2d-standard-2");
    assert_eq!(machine("machineType: n2-standard-16", "--families any"), "e2-standard-2");
    assert_eq!(machine("machineType: e2-standard-16", "--families N2,c2"), "n2-standard-2");
    assert_eq!(machine("machineType: t2a-standard-16", ""), "t2a-standard-2");
    assert_eq!(machine("machineType: c4d-standard-16", ""), "c4d-standard-2");
    assert_eq!(machine("machineType: custom-16-65536", ""), "e2-standard-2");
    let hyperdisk = "machineType: n4-standard-16, bootDisk: {type: hyperdisk-balanced}";
    assert_eq!(machine(hyperdisk, "--families any"), "n4d-standard-2");
    for pinned in [
        "accelerators: [{type: nvidia-tesla-t4, count: 1}]",
        "reservation: paid",
        "minCpuPlatform: Intel Skylake",
        "disks: [{newDisk: {type: local-ssd, sizeGb: 375}}]",
        "disks: [{existingDisk: data}]",
    ] {
        let result = advise(
            &job("", "", &format!("machineType: n1-standard-16, {pinned}")),
            runs(4000, 2),
            "",
        );
        assert_eq!(plan(&result), json!([5064, 2000, "n1-standard-16", 1]), "{pinned}");
    }
}

#[test]
fn gpus_and_mpi_ranks_are_not_shared_out_further() {
    let gpu = job("cpuMilli: 8000, memoryMib: 2000", "taskCount: 8", "machineType: g2-standard-8");
    assert_eq!(plan(&advise(&gpu, runs(4000, 1), "")), json!([5064, 1000, "g2-standard-8", 1]));
    let mpi = job(
        "",
        "taskCount: 8, taskCountPerNode: 2, requireHostsFile: true",
        "machineType: c2-standard-4",
    );
    assert_eq!(plan(&advise(&mpi, runs(4000, 1), "")), json!([5064, 2000, "c2-standard-4", 2]));
    assert!(finding(&advise(&mpi, runs(9000, 1), ""), "no-machine-fits").contains("2 tasks"));
}

#[test]
fn tasks_at_once_follow_every_setting_that_limits_them() {
    let per_machine = |group| {
        advise(&job("", group, ""), vec![], "--memory 100M --cpus 0.05")["recommended"]["tasks_per_machine"].clone()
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
        (result["recommended"]["usd_per_task_hour"].as_f64().unwrap(), result)
    };
    assert_eq!(cost(&job("", "", "provisioningModel: SPOT"), "").0, 0.216_976);
    let dutch = "taskGroups: {taskSpec: {}}\nallocationPolicy: {location: {allowedLocations: zones/europe-west4-a}}";
    assert_eq!(cost(dutch, "").0, cost(&job("", "", ""), "--region europe-west4").0);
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
            .contains("5064 MiB and 2 CPUs")
    );
    assert_eq!(plan(&advise(&templated, runs(64000, 2), "")), json!([80064, 16000, null, null]));
}

#[test]
fn what_cannot_be_advised_says_what_to_do() {
    let huge = advise(&job("", "", ""), vec![], "--memory 3T");
    assert!(finding(&huge, "no-machine-fits").contains("--families any"));
    assert_eq!(advise(&job("", "", ""), vec![], "--memory 3T --families any")["status"], "change");
    let typo = advise(&job("", "", "machineType: n2-standrd-8"), runs(100, 1), "");
    assert!(finding(&typo, "machine-unknown").contains("nearest: n2-standard-8"));
    let other = advise(&job("", "", ""), vec![run_of("ww", 1, 1)], "");
    assert!(finding(&other, "no-history").contains("nearest: \"ww\""));
}

#[test]
fn a_container_limit_and_a_stated_size_below_the_peak_are_pointed_out() {
    let limited = "taskGroups: {taskSpec: {runnables: [{container: {options: --rm --memory=2g}}]}}";
    let result = advise(limited, runs(4000, 1), "--memory 3G --cpus 1");
    assert!(finding(&result, "container-limit").contains("3072m"));
    let roomy = limited.replace("{runnables", "{computeResource: {memoryMib: 7000}, runnables");
    let kept = advise(&roomy, runs(4000, 2), "");
    assert!(kept["status"] == "keep" && finding(&kept, "container-limit").contains("2048 MiB"));
    assert!(finding(&result, "below-measured-peak").contains("4000 MiB"));
}

#[test]
fn the_part_of_a_machine_that_batch_chose_is_kept_too() {
    let result = advise(&job("cpuMilli: 16000, memoryMib: 16", "", ""), vec![], "--cpus 1");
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
    assert_eq!(advise(&small, runs(500, 2), "")["recommended"]["machine"], "e2-highcpu-2");
}

#[test]
fn a_wish_for_more_cpus_blocks_no_raise_and_changes_no_mpi_job() {
    let gpu = advise(&job("memoryMib: 4000", "", "machineType: g2-standard-4"), runs(8000, 6), "");
    assert_eq!(plan(&gpu), json!([10064, 4000, "g2-standard-4", 1]));
    finding(&gpu, "cpu-out-of-reach");
    let mpi = advise(&job("cpuMilli: 1000", "requireHostsFile: true", ""), runs(8000, 6), "");
    assert_eq!(plan(&mpi), json!([10064, 1000, null, null]));
}
