//! These tests cover which instance an AWS Batch job lands on, and the edits to its compute
//! environment.

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Name};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition, environment, faults, finding, plan, runs, sized_mib},
};

const FILES: &str = "job.json env.json --region us-east-1";

fn setup(vcpus: u32, mib: u64, strategy: &str, types: &str) -> Sandbox {
    Sandbox::new()
        .with("job.json", definition(vcpus.into(), mib))
        .with("env.json", environment(strategy, types))
}

fn types(sandbox: &Sandbox) -> Value {
    sandbox.json("env.json")["computeResources"]["instanceTypes"].clone()
}

#[test]
fn each_strategy_lands_the_job_its_own_way() {
    for (strategy, types, machine) in [
        ("BEST_FIT", "m6a r6a", "r6a.8xlarge"),
        ("BEST_FIT_PROGRESSIVE", "r6a m6a", "m6a.12xlarge"),
        (
            "BEST_FIT_PROGRESSIVE_ORDERED",
            "c6a.large r7i m6a",
            "r7i.8xlarge",
        ),
        (
            "BEST_FIT_PROGRESSIVE_ORDERED",
            "r7i m6a r7i.8xlarge",
            "r7i.12xlarge",
        ),
        ("BEST_FIT", "optimal", "r6i.8xlarge"),
        ("BEST_FIT", "default_arm64", "r6g.8xlarge"),
    ] {
        assert_eq!(
            setup(32, 131_072, strategy, types).check(FILES)["current"]["machine"],
            machine,
            "{strategy} {types}"
        );
    }
    let spot = setup(32, 131_072, "SPOT_CAPACITY_OPTIMIZED", "r6a").check(FILES);
    assert_eq!(spot["current"]["usd_per_task_hour"], 0.6062);
    assert_finding(&spot, "environment-assumed", "what is available");
}

#[test]
fn a_type_is_added_only_if_the_job_would_land_on_it() {
    for strategy in [
        "BEST_FIT_PROGRESSIVE",
        "BEST_FIT_PROGRESSIVE_ORDERED",
        "SPOT_CAPACITY_OPTIMIZED",
    ] {
        let result = setup(32, 131_072, strategy, "m6a")
            .advise(&format!("{FILES} --memory 128G --families r6a"));
        assert_eq!(result["status"], "keep", "{strategy}");
        assert_finding(&result, "cheaper-elsewhere", "with --pin, r6a.8xlarge");
        let stuck = setup(32, 131_072, strategy, "m6a.8xlarge");
        stuck.advise(&format!("{FILES} --memory 128G --families r6a"));
        assert_eq!(types(&stuck), json!(["m6a.8xlarge", "r6a.8xlarge"]));
    }
    let elsewhere =
        setup(8, 8000, "BEST_FIT", "m6a").advise(&format!("{FILES} --machine r6a.8xlarge"));
    assert_finding(&elsewhere, "lands-elsewhere", "on m6a.2xlarge");
}

#[test]
fn an_added_type_keeps_the_architecture_the_speed_and_the_gpus() {
    let added = |types, flags: &str| {
        let result =
            setup(32, 8000, "BEST_FIT", types).advise(&format!("{FILES} --memory 128G {flags}"));
        result["recommended"]["machine"].clone()
    };
    assert_eq!(added("m6g.large", ""), "r6g.8xlarge");
    assert_eq!(added("m7a.large", ""), "r7a.8xlarge");
    assert_eq!(added("m6a.large", "--families any"), "r5a.8xlarge");
    let mut job = definition(4.0, 8000);
    job["containerProperties"]["resourceRequirements"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "GPU", "value": "1"}));
    let sandbox = setup(1, 8, "BEST_FIT", "m6a g5.xlarge").with("job.json", &job);
    assert_eq!(
        plan(&sandbox.advise(&format!("{FILES} --memory 20G"))),
        json!([20480, 4000, "g5.2xlarge", 1])
    );
    assert_eq!(
        faults(
            &sandbox
                .with("env.json", environment("BEST_FIT", "m6a"))
                .check(FILES)
        ),
        "error:never-scheduled"
    );
}

#[test]
fn history_changes_the_request_only_if_the_landing_changes() {
    let same = setup(8, 14000, "BEST_FIT", "c6a")
        .with_runs(runs(2000, 7))
        .advise(FILES);
    assert_eq!(same["status"], "keep");
    let smaller = setup(8, 14000, "BEST_FIT", "c6a")
        .with_runs(runs(2000, 4))
        .advise(FILES);
    assert_eq!(plan(&smaller), json!([7567, 4000, "c6a.xlarge", 1]));
    assert_finding(&smaller, "leftover-memory", "for free");

    let alone = Sandbox::new()
        .with("job.json", definition(8.0, 14000))
        .with_runs(runs(2000, 4));
    assert!(
        !alone
            .recommend("job.json")
            .exits(0)
            .stdout
            .contains("Saves")
    );
    assert_eq!(
        plan(&alone.advise("job.json")),
        json!([sized_mib(2000), 4000, "c6i.xlarge", 1])
    );
}

#[test]
fn pin_narrows_the_list_unless_another_job_would_stop_fitting() {
    let words = format!("{FILES} --memory 7000M --pin --context other.json");
    let mut large = definition(16.0, 30000);
    large["jobDefinitionName"] = "large".into();
    let sandbox = setup(2, 4000, "BEST_FIT", "c6a m6a").with("other.json", large);
    assert_finding(&sandbox.advise(&words), "breaks-job", "large in other.json");
    assert_eq!(types(&sandbox), json!(["c6a", "m6a"]));

    let sandbox = sandbox.with("other.json", definition(1.0, 1000));
    sandbox.advise(&words);
    assert_eq!(types(&sandbox), json!(["m6a.large"]));
    assert_finding(
        &sandbox.advise("job.json --pin"),
        "machine-refused",
        "give its file",
    );
}

#[test]
fn a_job_is_not_written_without_the_type_that_it_needs() {
    let sandbox = setup(2, 4000, "BEST_FIT", "m6a.large");
    assert_finding(
        &sandbox.advise("job.json --context env.json --memory 12G"),
        "environment-needed",
        "r6a.large",
    );
    sandbox
        .recommend("job.json env.json --memory 12G --output new.json")
        .exits(1);
    sandbox.write("broken.json", "{\"computeResources\": [");
    for words in ["job.json broken.json", "job.json --context broken.json"] {
        sandbox
            .recommend(&format!("{words} --memory 12G --write"))
            .exits(2)
            .says("broken.json:1");
    }
    assert!(
        sandbox.json("job.json") == definition(2.0, 4000) && !sandbox.path("new.json").exists()
    );
    sandbox
        .recommend("check env.json")
        .exits(2)
        .says("give a job's file or folder too");
}

#[test]
fn an_environment_that_cannot_run_the_job_is_an_error_only_if_that_is_certain() {
    let checked = |vcpus, strategy, types, most: u32| {
        let mut environment = environment(strategy, types);
        environment["computeResources"]["maxvCpus"] = most.into();
        faults(
            &setup(vcpus, 15000, "", "")
                .with("env.json", environment)
                .check(FILES),
        )
    };
    assert_eq!(checked(8, "BEST_FIT", "c6a", 4), "error:never-scheduled");
    assert_eq!(checked(6, "BEST_FIT", "c6a", 6), "error:never-scheduled");
    assert_eq!(checked(6, "BEST_FIT_PROGRESSIVE", "c6a", 6), "");
    assert_eq!(
        checked(8, "BEST_FIT", "c6a.large c99z", 64),
        "warning:never-scheduled"
    );
    assert_eq!(checked(8, "BEST_FIT", "c6a t3", 64), "error:illegal-shape");
    assert_eq!(
        checked(8, "BEST_FIT", "c6a c6g.large", 64),
        "error:illegal-shape"
    );

    let both = json!({
        "computeEnvironments": [
            environment("BEST_FIT", "c6a.large"),
            environment("BEST_FIT", "c6i"),
        ],
    });
    assert_eq!(
        setup(8, 15000, "", "").with("env.json", both).check(FILES)["current"]["machine"],
        "c6i.2xlarge"
    );
}

#[test]
fn a_free_capacity_reservation_counts_only_where_the_job_lands() {
    let reservation = |id, criteria| {
        json!({
            "CapacityReservationId": id,
            "InstanceType": "m6i.4xlarge",
            "InstancePlatform": "Linux/UNIX",
            "State": "active",
            "AvailabilityZone": "us-east-1b",
            "AvailableInstanceCount": 2,
            "InstanceMatchCriteria": criteria,
        })
    };
    let list = json!({
        "CapacityReservations": [reservation("cr-1", "open"), reservation("cr-2", "targeted")],
    });
    let sandbox = setup(8, 30000, "BEST_FIT", "m6i").with("reserved.json", list);
    let words = format!("{FILES} --context reserved.json");
    let result = sandbox.check(&words);
    assert_finding(&result, "reservation-unused", "--machine m6i.4xlarge");
    assert_finding(
        &result,
        "reservation-unused",
        "cr-2 is not used: it is targeted",
    );
    let pinned = sandbox.advise(&format!("{words} --pin"))["recommended"].clone();
    assert_eq!(
        json!([pinned["reservation"], pinned["extra_usd_per_task_hour"]]),
        json!(["cr-1", 0.0])
    );
}

#[test]
fn what_agents_saw_lowers_usable_memory_and_never_raises_it() {
    for (mem_total, usable) in [(125_000, 124_968), (131_000, 125_978)] {
        let mut seen = runs(100, 1);
        seen[0].machine.machine_type = Some(Name::fit("m6a.8xlarge"));
        seen[0].machine.memory_total = Some(Bytes::mib(mem_total));
        let sandbox = setup(32, 1000, "BEST_FIT", "m6a").with_runs(seen);
        let result = sandbox.advise(&format!(
            "{FILES} --memory 1G --cpus 32 --machine m6a.8xlarge --fill"
        ));
        assert_eq!(result["recommended"]["memory_mib"], usable);
    }
}

#[test]
fn history_does_not_shrink_a_job_onto_a_weaker_machine() {
    let slower = setup(8, 30000, "BEST_FIT", "m7a.2xlarge m4.xlarge").with_runs(runs(4000, 4));
    assert_finding(
        &slower.advise("job.json --context env.json"),
        "weaker-machine",
        "slower class",
    );
    let mut job = definition(8.0, 50000);
    job["containerProperties"]["resourceRequirements"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "GPU", "value": "1"}));
    let other_gpu = setup(1, 8, "BEST_FIT", "g6e.2xlarge g6.2xlarge")
        .with("job.json", job)
        .with_runs(runs(15000, 8));
    let kept = other_gpu.advise(FILES);
    assert!(kept["status"] == "keep" && finding(&kept, "weaker-machine").contains("nvidia-l40s"));
    assert!(
        faults(&other_gpu.advise(&format!("{FILES} --memory 20G")))
            .contains("warning:weaker-machine")
    );
}

#[test]
fn pin_refuses_when_another_jobs_needs_are_hidden_or_only_gpus() {
    let gpus = json!({
        "jobDefinition": "w",
        "containerOverrides": {"resourceRequirements": [{"type": "GPU", "value": "4"}]},
    });
    for other in [
        definition(1.0, 777).to_string().replace("777", "${MEM}"),
        gpus.to_string(),
    ] {
        let sandbox = setup(2, 4000, "BEST_FIT", "m6a g5").with("other.json", other);
        assert_finding(
            &sandbox.advise(&format!("{FILES} --pin --context other.json")),
            "breaks-job",
            "other.json",
        );
    }
}

#[test]
fn of_several_environments_none_that_runs_the_job_is_outgrown_unasked() {
    let mut small = environment("BEST_FIT", "m6a.xlarge");
    small["computeEnvironmentName"] = "small".into();
    let both = json!({"computeEnvironments": [environment("BEST_FIT", "m6a"), small]});
    let sandbox = setup(4, 8000, "", "").with("env.json", both);
    assert_finding(
        &sandbox.advise(&format!("{FILES} --memory 30G")),
        "breaks-job",
        "--environment",
    );
    sandbox
        .recommend(&format!("check {FILES} --environment other"))
        .exits(2)
        .says("e, small");
    let result = sandbox.advise(&format!("{FILES} --memory 30G --environment small"));
    assert_eq!(
        result["edits"][1]["path"],
        "computeEnvironments[1].computeResources.instanceTypes[1]"
    );
}

#[test]
fn history_writes_nothing_past_an_environment_that_cannot_be_read() {
    let sandbox = setup(4, 8000, "", "")
        .with(
            "env.json",
            "{\"computeResources\": {\"maxvCpus\": \"lots\"}}",
        )
        .with_runs(runs(30000, 4));
    sandbox.recommend(&format!("{FILES} --write")).exits(2);
    assert_eq!(sandbox.json("job.json"), definition(4.0, 8000));
    assert_eq!(
        faults(&setup(4, 8000, "BEST_FIT", "p3.2xlarge").check(FILES)),
        "warning:machine-unknown"
    );
}

#[test]
fn an_environment_that_can_run_no_ecs_job_does_not_count() {
    for (key, value) in [
        ("state", "DISABLED"),
        ("status", "INVALID"),
        ("containerOrchestrationType", "EKS"),
    ] {
        let mut large = environment("BEST_FIT", "r6i");
        large[key] = value.into();
        let both = json!({"computeEnvironments": [large, environment("BEST_FIT", "m6i.xlarge")]});
        assert_eq!(
            faults(&setup(4, 60000, "", "").with("env.json", both).check(FILES)),
            "error:never-scheduled",
            "{key}"
        );
    }
}
