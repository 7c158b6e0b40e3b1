//! These cases cover the findings about AWS Batch jobs and their compute environments.

use serde_json::{Value, json};

use super::job::{Job, aws};
use crate::support::jobs::{definition, environment, runs};

/// Returns a job definition with an editable environment that allows these instance types.
fn in_environment(vcpus: u32, mib: u64, types: &str) -> Job {
    aws(vcpus, mib).with_file("env.json", environment("BEST_FIT", types))
}

/// Returns a submission of the job definition `w`.
fn submission(overrides: &Value) -> Value {
    json!({"jobName": "s", "jobDefinition": "w", "containerOverrides": overrides})
}

fn overriding_submission() -> Value {
    submission(&json!({"resourceRequirements": [{"type": "MEMORY", "value": "2000"}]}))
}

fn larger_definition() -> Value {
    let mut larger = definition(8.0, 30_000);
    larger["jobDefinitionName"] = json!("larger");
    larger
}

fn capacity_reservation() -> Value {
    json!({"CapacityReservations": [{
        "CapacityReservationId": "cr-1",
        "InstanceType": "m6a.large",
        "AvailabilityZone": "us-east-1a",
        "AvailableInstanceCount": 1,
        "State": "active",
    }]})
}

/// Returns a job definition with a key that only `describe-job-definitions` prints.
fn described_definition() -> Job {
    let mut described = definition(2.0, 4000);
    described["revision"] = json!(1);
    Job::new("job.json", described)
}

/// Returns what `terraform show -json` prints for one job definition.
fn terraform_state() -> Job {
    let properties = definition(2.0, 4000)["containerProperties"].to_string();
    let resource = json!({
        "address": "aws_batch_job_definition.w",
        "type": "aws_batch_job_definition",
        "values": {"name": "w", "container_properties": properties},
    });
    let values = json!({"root_module": {"resources": [resource]}});
    Job::new(
        "state.json",
        json!({"terraform_version": "1.9.0", "values": values}),
    )
}

/// A CloudFormation template whose job takes its memory from a parameter.
const STACK: &str = include_str!("../../fixtures/jobs/aws-stack.json");

cases! {
    spills_to_larger: warning, "8192 MiB just misses m6a.large",
        in_environment(2, 8192, "m6a").check("");
    override_ignored: warning, "Batch ignores this memory override",
        Job::new("submit.json", submission(&json!({"memory": 2000})))
            .with_context("job.json", definition(2.0, 4000))
            .check("");
    environment_assumed: note, "no usable compute environment was given",
        aws(2, 4000).check("");
    reservation_zone: note, "cr-1 is used only by instances in us-east-1a",
        in_environment(2, 7000, "m6a.large")
            .with_context("r.json", capacity_reservation())
            .check("--region us-east-1");

    machine_refused: error, "Batch takes no burstable types",
        aws(2, 4000).advise("--memory 2G --cpus 2 --machine t3.large");
    lands_elsewhere: error, "on m6a.large, not m6a.xlarge",
        in_environment(2, 4000, "m6a").advise("--memory 2G --cpus 2 --machine m6a.xlarge");
    breaks_job: error, "the environment might no longer run",
        in_environment(2, 4000, "m6a")
            .with_context("other.json", larger_definition())
            .advise("--memory 2G --cpus 2 --machine m6a.large --pin");
    overridden: error, "submit.json overrides this definition's numbers",
        aws(8, 30_000)
            .with_context("submit.json", overriding_submission())
            .with_runs(runs(1000, 1))
            .advise("");
    terraform: warning, "in aws_batch_job_definition.w, set vCPUs to 2 and memory to 2048",
        terraform_state().advise("--memory 2G --cpus 2");
    environment_needed: warning, "unless its environment allows a type as large as",
        aws(2, 4000).advise("--memory 30G --cpus 2");
    environment_replaced: warning, "Batch cannot update a BEST_FIT environment",
        in_environment(2, 4000, "m6a.large").advise("--memory 30G --cpus 2");
    environment_changes: warning, "update environment e",
        aws(2, 4000)
            .with_file("env.json", environment("BEST_FIT_PROGRESSIVE", "m6a.large"))
            .advise("--memory 30G --cpus 2");
    weaker_machine: warning, "m6i.large has 0 GiB of local SSD",
        in_environment(2, 4000, "m6id.large")
            .advise("--memory 4G --cpus 2 --machine m6i.large --pin");
    cpu_rounded: note, "--cpus is rounded up to 2",
        aws(4, 4000).advise("--memory 2G --cpus 1.5");
    parameter_default: note, "this is the default of Memory",
        Job::new("stack.json", STACK).advise("--memory 3G --cpus 1");
    first_page: warning, "only the first page",
        Job::new("page.json", json!({"jobDefinitions": [definition(2.0, 4000)], "nextToken": "a"})).check("");
    generated: warning, "its next synth would undo an edit",
        Job::new("cdk.out/stack.json", STACK).advise("--memory 3G --cpus 1");
    read_only_keys: note, "remove revision before you register this",
        described_definition().advise("--memory 2G --cpus 2");
}
