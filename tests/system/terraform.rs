//! These tests give edited modules to OpenTofu and the real AWS provider, without any network.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{
    Ran, Sandbox, in_repository,
    terraform::{Module, PASSED_MEMORY},
};

/// With these settings the provider plans without asking AWS anything.
const OFFLINE: &str = r#"provider "aws" {
  region                      = "us-east-1"
  access_key                  = "none"
  secret_key                  = "none"
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
}
"#;

fn tofu(sandbox: &Sandbox, script: &str) -> Ran {
    let home = in_repository("target/tofu");
    sandbox.write("script", script);
    sandbox.shell(&format!(
        r#"provider=$(dirname "$(find {0}/plugins -name 'terraform-provider-aws*' | head -n 1)")
        printf 'provider_installation {{\n dev_overrides {{\n "hashicorp/aws" = "%s"\n }}\n}}\n' "$provider" >tofurc
        PATH={0}/bin:$PATH TF_CLI_CONFIG_FILE=tofurc TF_VAR_passed={PASSED_MEMORY} \
            unshare --net sh -ec 'ip link set lo up; . ./script'"#,
        home.display()
    ))
}

/// Validates and plans the module, and returns the memory of each job definition by its name.
fn planned_memory(sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let plan = tofu(
        sandbox,
        "{ tofu get; tofu validate; tofu plan -out plan; } >&2; tofu show -json plan",
    )
    .exits(0)
    .json();
    let mut memory = BTreeMap::new();
    for change in plan["resource_changes"].as_array().unwrap() {
        let values = &change["change"]["after"];
        let Some(text) = values["container_properties"].as_str() else {
            continue;
        };
        let container: Value = serde_json::from_str(text).unwrap();
        let mut requirements = container["resourceRequirements"]
            .as_array()
            .into_iter()
            .flatten();
        let mib = match requirements.find(|it| it["type"] == "MEMORY") {
            Some(requirement) => requirement["value"].as_str().unwrap().parse().unwrap(),
            None => container["memory"].as_u64().unwrap(),
        };
        memory.insert(values["name"].as_str().unwrap().into(), mib);
    }
    memory
}

#[test]
#[ignore = "system test"]
fn a_module_is_measured_corrected_and_validated() {
    let sandbox = Sandbox::new()
        .with(".git/HEAD", "")
        .with("override.tf", OFFLINE);
    sandbox
        .shell(&format!(
            "cp -r {}/. .",
            in_repository("examples/terraform/aws").display()
        ))
        .exits(0);
    let mut expected = BTreeMap::from([
        ("prod-index".to_owned(), 8192),
        ("prod-stats".to_owned(), 8192),
    ]);
    for (unit, numbers) in [("align", 9), ("sort", 6), ("call", 3), ("index", 1)] {
        sandbox.recommend(&format!("instrument . --unit {unit} --wrap --write"));
        let words = format!(
            "advise . --unit {unit} --time 3h --write --format json -- shuf -i 1-{numbers}000000 -o /dev/null"
        );
        let result = sandbox.recommend(&words).result();
        assert_eq!(result["written"], unit != "index", "{result}");
        let advised = result["recommended"]["memory_mib"].as_u64().unwrap();
        assert!(advised < 8192, "{result}");
        expected.entry(format!("prod-{unit}")).or_insert(advised);
    }
    assert_eq!(planned_memory(&sandbox), expected);
    let shown = tofu(
        &sandbox,
        "tofu fmt -check -diff >&2; echo var.align_memory | tofu console",
    )
    .exits(0);
    assert_eq!(
        shown.stdout.lines().last().unwrap(),
        expected["prod-align"].to_string()
    );

    // The provider takes only strings here, so a validator that accepts this checks nothing.
    sandbox.write(
        "jobs.tf",
        sandbox
            .read("jobs.tf")
            .replace("tostring(var.align_memory)", "512"),
    );
    tofu(&sandbox, "tofu plan").exits(1);
}

#[test]
#[ignore = "system test"]
fn opentofu_evaluates_each_edited_form_to_the_intended_value() {
    for seed in 0..5 {
        let module = Module::generate(seed);
        let sandbox = module.in_sandbox().with("provider.tf", OFFLINE);
        let mut expected = BTreeMap::new();
        for job in &module.jobs {
            sandbox.recommend(&format!(
                "advise . --unit {} --memory {}M --cpus 1 --write",
                job.name,
                job.new_memory()
            ));
            let kept = job.memory.unwrap_or(PASSED_MEMORY);
            expected.insert(
                job.name.clone(),
                if job.is_editable {
                    job.new_memory()
                } else {
                    kept
                },
            );
        }
        assert_eq!(planned_memory(&sandbox), expected, "seed {seed}");
    }
}
