//! These tests cover cloud files that are incomplete, misleading, or saved in an unusual way.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition, environment},
    limited_run,
};

fn check(sandbox: &Sandbox, files: &str) -> Value {
    sandbox
        .recommend(&format!("check {files} --format json"))
        .result()
}

fn with_job(environment: &Value) -> Sandbox {
    Sandbox::new()
        .with("job.json", definition(2.0, 4000).to_string())
        .with("env.json", environment.to_string())
}

#[test]
fn job_files_that_are_not_read_are_named() {
    let sandbox = with_job(&environment("BEST_FIT", "m6a"))
        .with("stack.py", "from aws_cdk import aws_batch\n")
        .with("tool.py", "print(1)\n")
        .with("pod.yaml", "apiVersion: batch/v1\nkind: Job\n");
    let ran = sandbox
        .recommend("check .")
        .exits(0)
        .says("stack.py is left out")
        .says("pod.yaml is left out");
    assert!(!ran.stderr.contains("tool.py"));
    sandbox
        .recommend("check stack.py")
        .exits(2)
        .says("recommend size");
}

#[test]
fn an_environment_with_its_own_role_has_to_be_replaced() {
    let mut own = environment("BEST_FIT_PROGRESSIVE", "m5.4xlarge");
    let words = "job.json env.json --memory 14GiB --cpus 2";
    assert_finding(
        &with_job(&own).advise(words),
        "environment-changes",
        "30 minutes",
    );
    own["serviceRole"] = json!("arn:aws:iam::1:role/MyBatchRole");
    assert_finding(
        &with_job(&own).advise(words),
        "environment-replaced",
        "service-linked role",
    );
}

#[test]
fn a_stack_replaces_its_environment_unless_it_is_told_not_to() {
    for (setting, code) in [
        ("", "environment-replaced"),
        ("ReplaceComputeEnvironment: false, ", "environment-changes"),
    ] {
        let stack = format!(
            "Resources:\n  E:\n    Type: AWS::Batch::ComputeEnvironment\n    Properties: {{{setting}ComputeResources: \
             {{Type: EC2, AllocationStrategy: BEST_FIT_PROGRESSIVE, InstanceTypes: [m6a.large]}}}}\n"
        );
        let sandbox = with_job(&json!({})).with("stack.yaml", stack);
        assert_finding(
            &sandbox.advise("job.json stack.yaml --memory 30G --cpus 2"),
            code,
            "environment E",
        );
    }
}

#[test]
fn the_type_that_is_suggested_for_a_gpu_job_runs_it() {
    let mut job = definition(4.0, 16000);
    job["containerProperties"]["resourceRequirements"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "GPU", "value": "1"}));
    let sandbox = with_job(&environment("BEST_FIT", "optimal")).with("job.json", job.to_string());
    let result = check(&sandbox, "job.json env.json");
    assert_finding(&result, "never-scheduled", "`optimal`");
    let suggested = result["findings"][0]["fix"]
        .as_str()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap();
    sandbox.write("env.json", environment("BEST_FIT", suggested).to_string());
    sandbox.recommend("check job.json env.json").exits(0);
}

#[test]
fn a_family_that_the_catalog_lacks_is_added_as_the_message_says() {
    let types = json!({"InstanceTypes": [{
        "InstanceType": "p3.2xlarge",
        "VCpuInfo": {"DefaultVCpus": 8},
        "MemoryInfo": {"SizeInMiB": 62464},
        "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]},
    }]});
    let sandbox = with_job(&environment("BEST_FIT", "p3"))
        .with("types.json", types.to_string())
        .with(
            "prices.csv",
            "name,region,on_demand_usd_hour\np3.2xlarge,us-east-1,3.06\n",
        )
        .with(
            "huge.csv",
            "name,region,on_demand_usd_hour\np3.2xlarge,us-east-1,1e300\n",
        );
    assert!(
        check(&sandbox, "job.json env.json")
            .to_string()
            .contains("describe-instance-types")
    );
    sandbox
        .recommend("catalog import types.json prices.csv")
        .exits(0);
    assert_eq!(
        check(&sandbox, "job.json env.json")["current"]["machine"],
        "p3.2xlarge"
    );
    sandbox
        .recommend("catalog import huge.csv")
        .exits(2)
        .says("1e300");
}

#[test]
fn ray_settings_without_effect_are_reported() {
    let cluster = |provider: &str, machine: &str, rest: &str| {
        let text = format!(
            "provider: {{type: {provider}}}\nhead_node_type: h\navailable_node_types:\n  h: \
             {{resources: {{}}, node_config: {{{machine}}}}}\n{rest}\n"
        );
        check(&Sandbox::new().with("c.yaml", text), "c.yaml")
    };
    let on_aws = cluster(
        "aws",
        "InstanceType: m5.4xlarge",
        "head_start_ray_commands: [ray start --num-cpus=4]",
    );
    assert_finding(&on_aws, "resources-mismatch", "--num-cpus has no effect");
    assert_finding(&on_aws, "per-task-total", "each of 16 tasks");
    for (size, is_too_small) in [("2g", true), ("31472m", false)] {
        let settings = format!(
            "docker: {{run_options: [--shm-size={size}]}}\nhead_start_ray_commands: [ray start --object-store-memory=30000000000]"
        );
        let result = cluster("gcp", "machineType: n1-standard-16", &settings);
        assert_eq!(
            result.to_string().contains("larger than the --shm-size"),
            is_too_small
        );
    }
}

#[test]
fn a_report_on_a_job_in_eks_is_priced_on_aws() {
    let container = json!({"name": "c", "resources": {"limits": {"cpu": "2", "memory": "4096Mi"}}});
    let job = json!({"jobDefinitionName": "w", "eksProperties": {"podProperties": {"containers": [container]}}});
    let sandbox = Sandbox::new()
        .with("job.json", job.to_string())
        .with_runs(vec![limited_run(0, 1000, 4096)]);
    sandbox
        .recommend("report job.json --output page.html")
        .exits(0);
    let page = sandbox.read("page.html");
    assert!(page.contains("m6i.2xlarge") && !page.contains("n2-standard-8"));
}

#[test]
fn files_as_spreadsheets_and_pandas_save_them_are_read() {
    let trace = "workload,duration_s,peak_memory_bytes,exit_code\na\u{202e}b,60.0,1000000.0,0.0\nTotal,60,1000000,\n";
    let tagged = "name\tstatus\trealtime\tpeak_rss\nALIGN\u{a0}(s1)\tCOMPLETED\t1m\t1 GB\n";
    let job = r#"{"taskGroups": [{"taskSpec": {"computeResource": {"memoryMib": 16000.0}}}]}"#;
    let sandbox = Sandbox::new()
        .with("trace.csv", trace)
        .with("trace.txt", tagged)
        .with("job.json", job);
    sandbox
        .recommend("import trace.csv trace.txt")
        .exits(0)
        .says("line 3 is a row of totals");
    let list = sandbox.recommend("list").stdout;
    assert!(
        list.contains("a\\u202eb")
            && list.contains("ALIGN ")
            && !list.contains("Total")
            && !list.contains("s1"),
        "{list}"
    );
    assert_eq!(check(&sandbox, "job.json")["current"]["memory_mib"], 16000);
}

#[test]
fn line_ends_of_a_carriage_return_alone_are_named_as_the_cause() {
    for (words, name, text) in [
        ("check", "job.sh", "#!/bin/sh\r#SBATCH --mem=1G\rwork\r"),
        (
            "check",
            "main.tf",
            "resource \"aws_batch_job_definition\" \"a\" {\r  name = \"a\"\r}\r",
        ),
        (
            "import",
            "trace.csv",
            "workload,duration_s,peak_memory_bytes\ra,1,1000000\r",
        ),
    ] {
        Sandbox::new()
            .with(name, text)
            .recommend(&format!("{words} {name}"))
            .exits(2)
            .says("carriage return alone");
    }
}
