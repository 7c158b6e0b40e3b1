//! These tests cover AWS Batch job definitions and submissions, in every kind of file that holds
//! them.

use std::fs;

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Name};

use crate::support::{
    Sandbox, in_repository,
    jobs::{assert_finding, definition, environment, faults, plan, runs, sized_mib},
    run_of,
};

fn fixture(name: &str) -> String {
    fs::read_to_string(in_repository("tests/fixtures/jobs").join(name)).unwrap()
}

fn job(contents: impl ToString) -> Sandbox {
    Sandbox::new().with("job.json", contents)
}

fn on_fargate(vcpus: f64, mib: u64) -> Value {
    let mut job = definition(vcpus, mib);
    job["platformCapabilities"] = json!(["FARGATE"]);
    job
}

#[test]
fn fargate_takes_only_its_own_pairs() {
    for (vcpus, mib) in [
        (0.25, 2048),
        (4.0, 30720),
        (8.0, 20480),
        (16.0, 40960),
        (32.0, 249_856),
    ] {
        assert_eq!(
            faults(&job(on_fargate(vcpus, mib)).check("job.json")),
            "",
            "{vcpus} {mib}"
        );
    }
    for (vcpus, mib) in [
        (0.25, 1536),
        (1.0, 1024),
        (3.0, 8192),
        (4.0, 31744),
        (8.0, 17408),
        (32.0, 65536),
    ] {
        assert_eq!(
            faults(&job(on_fargate(vcpus, mib)).check("job.json")),
            "error:illegal-shape",
            "{vcpus} {mib}"
        );
    }
    let result = job(on_fargate(4.0, 30720)).advise("job.json --memory 8800M --cpus 1");
    assert_eq!(plan(&result), json!([9216, 2000, "fargate-2-9216", 1]));
    assert_eq!(result["recommended"]["usd_per_task_hour"], 0.120_965);
    assert_finding(
        &job(on_fargate(1.0, 2048)).advise("job.json --memory 300G"),
        "no-machine-fits",
        "EC2",
    );

    let serverless = json!({
        "computeEnvironmentName": "f",
        "computeResources": {"type": "FARGATE", "maxvCpus": 4},
    });
    let bare = job(&definition(1.0, 1024)["containerProperties"]).with("env.json", serverless);
    assert_eq!(
        faults(&bare.check("job.json env.json")),
        "error:illegal-shape"
    );
    let sandbox = bare.with("job.json", on_fargate(8.0, 16384));
    assert_eq!(
        faults(&sandbox.check("job.json env.json")),
        "error:never-scheduled"
    );
    let sandbox = sandbox.with("job.json", definition(2.0, 7000));
    assert_eq!(
        faults(&sandbox.check("job.json env.json")),
        "warning:environment-assumed"
    );
}

#[test]
fn vcpus_on_ec2_are_whole() {
    assert!(
        faults(&job(definition(0.25, 3000)).check("job.json")).starts_with("error:illegal-shape")
    );
    let number = definition(1.5, 3000).to_string().replace("\"1.5\"", "1.5");
    assert_eq!(
        faults(&job(&number).check("job.json")),
        "warning:illegal-shape warning:illegal-shape"
    );
    let sandbox = job(number);
    sandbox.advise("job.json --cpus 1.2");
    assert_eq!(sandbox.json("job.json"), definition(2.0, 3000));
}

#[test]
fn eks_has_rules_of_its_own() {
    for (old, new) in [
        (
            "\"0.5\", \"memory\": \"2048Mi",
            "\"0.5\", \"memory\": \"1024Mi",
        ),
        ("2048Mi", "2Gi"),
        ("0.5", "0.3"),
        ("\"4\"", "\"0.25\""),
    ] {
        assert!(
            faults(&job(fixture("aws-eks.json").replace(old, new)).check("job.json"))
                .starts_with("error:illegal-shape"),
            "{new}"
        );
    }
    let lowered = job(fixture("aws-eks.json"))
        .with_runs(runs(500, 0))
        .advise("job.json --workload w");
    assert_eq!(plan(&lowered), json!([sized_mib(500), 500, null, null]));
}

#[test]
fn a_definition_whose_runs_overrode_it_is_not_resized() {
    let granted = |sizes: [u64; 4]| {
        let mut runs = runs(6000, 2);
        for (age, (run, mib)) in runs.iter_mut().zip(sizes).enumerate() {
            run.platform = Name::fit("aws-batch");
            run.allowance.limit_memory = Some(Bytes::mib(mib));
            run.started_at = format!("2026-01-0{}T00:00:00Z", 9 - age).parse().unwrap();
        }
        runs
    };
    let advised = |mib, sizes| {
        job(definition(2.0, mib))
            .with_runs(granted(sizes))
            .advise("job.json")
    };
    assert_finding(&advised(4, [9000; 4]), "overridden", "a run had 9000 MiB");
    assert_eq!(
        advised(60000, [60000, 9000, 60000, 60000])["status"],
        "no_advice"
    );
    assert_eq!(
        advised(60000, [60000, 60000, 9000, 9000])["status"],
        "change"
    );
    let stated = job(definition(2.0, 4))
        .with_runs(granted([9000; 4]))
        .advise("job.json --memory 1G");
    assert_eq!(stated["recommended"]["memory_mib"], 1024);
}

#[test]
fn a_run_inside_a_batch_job_is_known_as_that_task() {
    let sandbox = Sandbox::new();
    let variables = "AWS_BATCH_JOB_ID=f3a1:7 AWS_BATCH_JOB_ARRAY_INDEX=7 AWS_BATCH_JOB_ATTEMPT=2";
    sandbox
        .shell(&format!("{variables} $AGENT run --json p.json -- true"))
        .exits(0);
    let profile = sandbox.json("p.json");
    assert_eq!(
        json!(["platform", "job_id", "task_id", "attempt"].map(|key| &profile[key])),
        json!(["aws-batch", "f3a1", "7", 2])
    );
}

#[test]
fn a_submission_inherits_from_its_definition_and_takes_the_edit() {
    let submission = fixture("aws-submission.json")
        .replace("assemble:3", "arn:aws:batch:us-east-1:1:job-definition/w:3");
    let sandbox = job(definition(2.0, 1000))
        .with("submit.json", submission)
        .with("env.json", environment("BEST_FIT", "m6a.2xlarge"));
    let result = sandbox.advise("job.json submit.json env.json --memory 7000M --families m6a");
    assert_eq!(
        json!([result["unit"], plan(&result)]),
        json!(["submit/w", [7000, 2000, "m6a.large", 1]])
    );
    assert_eq!(sandbox.json("job.json"), definition(2.0, 1000));
    assert_finding(
        &sandbox.check("submit.json --context job.json"),
        "per-task-total",
        "10 tasks at once",
    );
}

#[test]
fn runs_do_not_lower_memory_below_what_the_containers_settings_count_on() {
    for (key, setting) in [
        ("linuxParameters", json!({"sharedMemorySize": 8192})),
        (
            "environment",
            json!([
                {"name": "PG_SHARED_BUFFERS", "value": "6GB"},
                {"name": "WORK_MEM_MB", "value": "2048"},
            ]),
        ),
        ("command", json!(["java", "-Xmx8g", "-jar", "a.jar"])),
    ] {
        let mut large = definition(2.0, 60000);
        large["containerProperties"][key] = setting;
        let sandbox = job(large).with_runs(runs(1000, 2));
        assert_eq!(
            sandbox.advise("job.json")["recommended"]["memory_mib"],
            9268,
            "{key}"
        );
        assert!(faults(&sandbox.advise("job.json --memory 4G")).contains("warning:memory-floor"));
    }
}

#[test]
fn containers_share_a_machine_and_are_not_raised_past_it_together() {
    // The machine can hold the raise of either container, but not of both.
    let both = (0..4).flat_map(|_| {
        [
            run_of("simulate/main", 11_200, 3),
            run_of("simulate/logs", 2000, 1),
        ]
    });
    let sandbox = job(fixture("aws-containers.json"))
        .with("env.json", environment("BEST_FIT", "m6a.xlarge"))
        .with_runs(both.collect());
    assert_eq!(
        sandbox.check("job.json env.json")["current"]["machine"],
        "m6a.xlarge"
    );
    sandbox
        .recommend("job.json --memory 1G")
        .exits(2)
        .says("simulate/main, simulate/logs");
    assert_finding(
        &sandbox.advise("job.json --context env.json --risk 3%"),
        "breaks-job",
        "simulate/main",
    );
}

#[test]
fn a_multi_node_job_keeps_its_shape() {
    let sandbox = job(fixture("aws-nodes.json"));
    let result = sandbox.advise("job.json --unit 0:0 --memory 25000M --cpus 8");
    assert_finding(
        &result,
        "no-machine-fits",
        "m6a.2xlarge does, with --machine",
    );
    let smaller = sandbox.advise("job.json --unit 1: --machine c6i.xlarge --cpus 4 --memory 4G");
    assert_finding(&smaller, "breaks-job", "solve/0:0");
}

#[test]
fn a_parameter_that_is_shared_or_limited_is_left_alone() {
    let stack = fixture("aws-stack.yaml");
    for changed in [
        stack.replace("Value: 14000", "Value: !Ref AlignMemory"),
        stack.replace("    Default:", "    MaxValue: 5000\n    Default:"),
    ] {
        let result = Sandbox::new()
            .with("stack.yaml", changed)
            .advise("stack.yaml --unit Align --memory 6000M");
        assert_finding(
            &result,
            "placeholder",
            "set Parameters.AlignMemory.Default to 6000",
        );
    }
    let open = Sandbox::new().with("stack.yaml", stack.replace("    Default: 4096\n", ""));
    assert_finding(&open.check("stack.yaml"), "request-unknown", "placeholder");
    let jinja = open.with(
        "stack.yaml",
        stack.replace("  Count:", "{% for n in names %}\n  Count:"),
    );
    jinja
        .recommend("check stack.yaml")
        .exits(2)
        .says("stack.yaml:29: this is a template");
}

#[test]
fn terraform_users_get_each_address_with_its_values() {
    let values = json!({
        "name": "w",
        "container_properties": definition(32.0, 131_072)["containerProperties"].to_string(),
        "eks_properties": [],
    });
    let resources = json!([{
        "type": "EC2",
        "allocation_strategy": "",
        "instance_type": ["m6a"],
        "max_vcpus": 256,
    }]);
    let module = json!({
        "resources": [{
            "address": "aws_batch_compute_environment.e",
            "type": "aws_batch_compute_environment",
            "values": {"compute_resources": resources},
        }],
        "child_modules": [{
            "resources": [{
                "address": "module.m.aws_batch_job_definition.w",
                "type": "aws_batch_job_definition",
                "values": values,
            }],
        }],
    });
    for key in ["values", "planned_values"] {
        let sandbox = job(json!({"terraform_version": "1.9.0", key: {"root_module": module}}));
        assert_finding(&sandbox.check("job.json"), "spills-to-larger", "125978");
        let steps = "in module.m.aws_batch_job_definition.w, set vCPUs to 32 and memory to 204800; \
                     in aws_batch_compute_environment.e, add the instance type r6a.8xlarge";
        assert_finding(
            &sandbox.advise("job.json --memory 200G"),
            "terraform",
            steps,
        );
    }
    Sandbox::new()
        .with("main.tf", "resource \"x\" \"y\" {}")
        .recommend("check main.tf")
        .exits(2)
        .says("no job found");
}

#[test]
fn a_submission_gets_the_revision_that_it_names_and_its_heap_counts() {
    let sandbox = job(fixture("aws-described.json"));
    for (name, mib) in [("align:1", 1000), ("align:2", 4096), ("align", 4096)] {
        sandbox.write("submit.json", json!({"jobDefinition": name}).to_string());
        assert_eq!(
            sandbox.check("submit.json --context job.json")["current"]["memory_mib"],
            mib,
            "{name}"
        );
    }
    let submission =
        json!({"jobDefinition": "w", "containerOverrides": {"command": ["java", "-Xmx8g"]}});
    let sandbox = job(definition(2.0, 60000))
        .with("submit.json", submission)
        .with_runs(runs(1000, 2));
    assert_eq!(
        sandbox.advise("job.json submit.json")["recommended"]["memory_mib"],
        9268
    );
}

#[test]
fn cloudformations_functions_hide_values_without_making_advice_unsafe() {
    let stack = |old: &str, new: &str| {
        Sandbox::new().with("stack.yaml", fixture("aws-stack.yaml").replace(old, new))
    };
    let image = "Image: example.com/count:1";
    for setting in [
        r#"Command: [{"Fn::Sub": "java -Xmx13g"}]"#,
        r#"Command: !Split [" ", !Sub "java -Xmx${Heap}g"]"#,
        "LinuxParameters: !If [Big, {SharedMemorySize: 8192}, !Ref AWS::NoValue]",
    ] {
        let result = stack(image, setting)
            .with_runs(runs(1000, 4))
            .advise("stack.yaml --unit count --workload w");
        assert!(
            result["recommended"]["memory_mib"].as_u64().unwrap() >= 14000,
            "{setting}: {result}"
        );
    }
    let maybe_gpu = stack(
        "Value: 14000",
        "Value: 14000\n          - !If [G, {Type: GPU, Value: '1'}, !Ref AWS::NoValue]",
    );
    assert_finding(
        &maybe_gpu.advise("stack.yaml --unit count --memory 20G"),
        "breaks-job",
        "add a larger type",
    );
    let plain = faults(&stack(image, image).check("stack.yaml"));
    assert_eq!(
        faults(&stack(image, "Memory: !Ref AWS::NoValue").check("stack.yaml")),
        plain
    );
    assert_eq!(
        faults(&stack("Type: EC2", "Type: !If [S, SPOT, EC2]").check("stack.yaml")),
        plain
    );
}
