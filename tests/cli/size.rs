//! These tests cover `recommend size`.

use std::fs;

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Outcome, Profile};

use crate::support::{RECOMMEND, Sandbox, in_repository, limited_run};

/// Returns a history in which a task needs 500 MiB, and 1000 MiB for each GiB of its input.
fn history() -> Sandbox {
    let run = |index: u64| Profile {
        input: Some(Bytes::mib(1024 * (1 + index % 8))),
        ..limited_run(index, 500 + 1000 * (1 + index % 8), 30_000)
    };
    Sandbox::new().with_runs((0..40).map(run).collect())
}

fn size(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox
        .recommend(&format!("size w --format json {flags}"))
        .exits(0)
        .result()
}

fn memory(sandbox: &Sandbox, flags: &str) -> u64 {
    size(sandbox, flags)["recommended"]["memory_mib"]
        .as_u64()
        .unwrap()
}

#[test]
fn the_request_follows_the_input_the_tasks_and_the_risk() {
    let sandbox = history();
    let (small, any) = (memory(&sandbox, "--input-bytes 2GiB"), memory(&sandbox, ""));
    assert!(
        2500 < small && small < 8500 && 8500 < any && any < 30_000,
        "{small} {any}"
    );
    assert!(memory(&sandbox, "--tasks 10000") > any && memory(&sandbox, "--risk 0.01%") > any);
    assert!(
        sandbox
            .recommend("show w")
            .stdout
            .contains(&format!("ask for {any} MiB"))
    );
    assert_eq!(
        sandbox.recommend("show w --format json").json()["next"],
        size(&sandbox, "")
    );
}

#[test]
fn every_form_gives_the_same_request() {
    let sandbox = history();
    let result = size(&sandbox, "--platform aws-batch");
    let (mib, cpus) = (
        &result["recommended"]["memory_mib"],
        result["recommended"]["cpu_milli"].as_u64().unwrap() / 1000,
    );
    let print = |format: &str| {
        sandbox
            .recommend(&format!("size w --format {format}"))
            .exits(0)
    };
    let requirements = json!([{"type": "VCPU", "value": cpus.to_string()}, {"type": "MEMORY", "value": mib.to_string()}]);
    assert_eq!(
        print("boto3").json(),
        json!({"resourceRequirements": requirements})
    );
    assert_eq!(print("gcp").json()["memoryMib"], *mib);
    assert_eq!(
        print("sbatch").stdout,
        format!("--mem={mib}M --cpus-per-task={cpus}\n")
    );
    let words = format!(
        "machines --platform aws-batch --memory {mib}M --cpus {cpus} --tasks 1 --format json"
    );
    assert_eq!(
        result["recommended"]["machine"],
        sandbox.recommend(&words).json()["machines"][0]["name"]
    );

    let mut job = json!({"jobDefinitionName": "w", "platformCapabilities": ["FARGATE"]});
    job["containerProperties"] = print("boto3 --fargate").json();
    sandbox.write("job.json", job.to_string());
    sandbox.recommend("check job.json").exits(0);
}

#[test]
fn no_snippet_is_printed_without_advice() {
    let mut failed = limited_run(0, 100, 4000);
    failed.outcome = Outcome::Failed;
    for sandbox in [Sandbox::new(), Sandbox::new().with_runs(vec![failed])] {
        let ran = sandbox.recommend("size w --format sbatch").exits(1);
        assert!(ran.stdout.is_empty() && !ran.stderr.is_empty());
    }
}

#[test]
fn the_manuals_submitting_script_uses_the_advice_or_its_own_numbers() {
    let page = fs::read_to_string(in_repository("docs/how-to/size-from-a-script.md")).unwrap();
    let script = page
        .split("```bash\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let submit = |sandbox: Sandbox| {
        let sandbox = sandbox
            .with("submit.sh", script.replace("align", "w"))
            .with_command("sbatch", "echo \"$@\"");
        let script = format!(
            "ln -s {RECOMMEND} bin; truncate -s 2G reads; PATH=$PWD/bin:$PATH sh submit.sh reads"
        );
        let output = sandbox.shell(&script).exits(0).stdout;
        (output, sandbox)
    };
    let (advised, sandbox) = submit(history());
    assert!(
        advised.contains(&format!(
            "--mem={}M",
            memory(&sandbox, "--input-bytes 2GiB")
        )),
        "{advised}"
    );
    assert!(submit(Sandbox::new()).0.contains("--mem=32G"));
}
