//! These tests follow an AWS job through its queue to its compute environments.

use serde_json::{Value, json};

use crate::support::{
    Sandbox,
    jobs::{definition, environment},
};

fn named_environment(name: &str, types: &str) -> Value {
    let mut named = environment("BEST_FIT", types);
    named["computeEnvironmentName"] = json!(name);
    named
}

fn queue(name: &str, environments: &[&str]) -> Value {
    let entry = |(order, name)| json!({"order": order, "computeEnvironment": format!("arn:aws:batch:us-east-1:1:compute-environment/{name}")});
    // The list is in the reverse of its order, which only the numbers give.
    let order = Vec::from_iter(environments.iter().enumerate().rev().map(entry));
    json!({"jobQueueName": name, "computeEnvironmentOrder": order})
}

fn landing(sandbox: &Sandbox, files: &str) -> Value {
    sandbox
        .recommend(&format!("check {files} --format json"))
        .result()["current"]["machine"]
        .clone()
}

#[test]
fn a_job_lands_in_the_first_environment_of_its_queue() {
    let environments = [
        named_environment("c", "c6i"),
        named_environment("m", "m6a"),
        named_environment("r", "r6i"),
    ];
    let sandbox = Sandbox::new()
        .with("job.json", definition(2.0, 3000).to_string())
        .with(
            "env.json",
            json!({"computeEnvironments": environments}).to_string(),
        )
        .with("queue.json", queue("q", &["m", "c"]).to_string())
        .with(
            "queues.json",
            json!({"jobQueues": [queue("q", &["m"]), queue("big", &["r"])]}).to_string(),
        )
        .with(
            "submit.json",
            json!({"jobDefinition": "w", "jobQueue": "big"}).to_string(),
        );
    assert_eq!(landing(&sandbox, "job.json env.json"), "c6i.large");
    assert_eq!(
        landing(&sandbox, "job.json env.json queue.json"),
        "m6a.large"
    );
    assert_eq!(
        landing(
            &sandbox,
            "job.json env.json queues.json --context submit.json"
        ),
        "r6i.large"
    );
    assert_eq!(
        landing(&sandbox, "job.json env.json queue.json --environment r"),
        "r6i.large"
    );

    let resource = |kind: &str, values: Value| json!({"address": format!("{kind}.x{values}"), "type": kind, "values": values});
    let in_state = |name: &str, types: &str| {
        let resources = json!([{"type": "EC2", "instance_type": [types]}]);
        resource(
            "aws_batch_compute_environment",
            json!({"name": name, "compute_resources": resources}),
        )
    };
    let order = json!([{"order": 1, "compute_environment": "arn:aws:batch:us-east-1:1:compute-environment/r"}]);
    let resources = [
        in_state("c", "c6i"),
        in_state("r", "r6i"),
        resource(
            "aws_batch_job_queue",
            json!({"name": "q", "compute_environment_order": order}),
        ),
    ];
    sandbox.write(
        "state.json",
        json!({"terraform_version": "1.9", "values": {"root_module": {"resources": resources}}})
            .to_string(),
    );
    assert_eq!(landing(&sandbox, "job.json state.json"), "r6i.large");
}

#[test]
fn a_stacks_queue_refers_to_its_environment_in_any_of_the_four_ways() {
    for reference in [
        "!Ref Big",
        "{Ref: Big}",
        "!GetAtt Big.ComputeEnvironmentArn",
        "{'Fn::GetAtt': [Big, ComputeEnvironmentArn]}",
    ] {
        let template = format!(
            "Resources:
  Small:
    Type: AWS::Batch::ComputeEnvironment
    Properties: {{ComputeResources: {{Type: EC2, InstanceTypes: [c6i]}}}}
  Big:
    Type: AWS::Batch::ComputeEnvironment
    Properties: {{ComputeResources: {{Type: EC2, InstanceTypes: [r6i]}}}}
  Queue:
    Type: AWS::Batch::JobQueue
    Properties:
      ComputeEnvironmentOrder:
        - Order: 1
          ComputeEnvironment: {reference}
"
        );
        let sandbox = Sandbox::new()
            .with("job.json", definition(2.0, 3000).to_string())
            .with("stack.yaml", template);
        assert_eq!(
            landing(&sandbox, "job.json stack.yaml"),
            "r6i.large",
            "{reference}"
        );
    }
}
