//! These tests cover jobs that are written in Terraform.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::support::{
    Sandbox, in_repository,
    jobs::{assert_finding, finding},
    terraform::Module,
};

fn example(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let folder = in_repository("examples/terraform").join(name);
    sandbox
        .shell(&format!("cp -r {}/. .", folder.display()))
        .exits(0);
    sandbox
}

fn fixture(name: &str) -> Sandbox {
    let text = fs::read_to_string(in_repository("tests/fixtures/terraform").join(name)).unwrap();
    Sandbox::new().with("main.tf", text)
}

/// Returns the memory of each job, by the end of its address.
fn memory_of_jobs(sandbox: &Sandbox) -> BTreeMap<String, Option<u64>> {
    let output = sandbox.recommend("check . --format json").json();
    let entry = |result: &Value| {
        let name = result["unit"].as_str().unwrap().rsplit('.').next().unwrap();
        (name.to_owned(), result["current"]["memory_mib"].as_u64())
    };
    output["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}

#[test]
fn an_edit_changes_one_jobs_memory_or_nothing_however_it_is_written() {
    for seed in 0..10 {
        let module = Module::generate(seed);
        let sandbox = module.in_sandbox();
        let mut expected =
            BTreeMap::from_iter(module.jobs.iter().map(|job| (job.name.clone(), job.memory)));
        assert_eq!(memory_of_jobs(&sandbox), expected, "seed {seed}");
        for job in &module.jobs {
            let words = format!(
                "advise . --unit {} --memory {}M --cpus 1 --write",
                job.name,
                job.new_memory()
            );
            sandbox.recommend(&words).exits(i32::from(!job.is_editable));
            if job.is_editable {
                expected.insert(job.name.clone(), Some(job.new_memory()));
            }
        }
        assert_eq!(memory_of_jobs(&sandbox), expected, "seed {seed}");
        // The defaults and the values that something overrides have stayed.
        assert_eq!(sandbox.read("variables.tf").matches("1111").count(), 2);
        assert!(
            sandbox.read("child/main.tf").contains("1111")
                && sandbox.read("terraform.tfvars").contains("2222")
        );
        let text = sandbox.read("jobs.tf");
        assert_eq!(
            text.matches("\r\n").count(),
            text.matches('\n').count() * (seed % 2) as usize
        );
    }
}

#[test]
fn a_shared_value_is_named_with_its_place_and_its_other_user() {
    let result = example("aws").advise(". --unit index --memory 2G --cpus 1");
    assert_finding(
        &result,
        "terraform",
        r#"var.small_job_memory at variables.tf:12 is shared with aws_batch_job_definition.small["stats"]"#,
    );
    assert_eq!(result["workload"], "prod-index");
}

#[test]
fn a_file_of_variables_that_may_be_passed_makes_its_values_unknown_until_it_is_named() {
    let sandbox = example("aws").with("envs/big.tfvars", "align_memory = 60000\n");
    let words = "--unit align --memory 20G --cpus 8 --write";
    sandbox.recommend(&format!("advise . {words}")).exits(1);
    sandbox
        .recommend(&format!("advise . envs/big.tfvars {words}"))
        .exits(0);
    assert_eq!(sandbox.read("envs/big.tfvars"), "align_memory = 20480\n");
    assert!(sandbox.read("terraform.tfvars").contains("32768"));
}

#[test]
fn a_name_that_is_not_known_gets_a_stand_in_that_instrument_writes() {
    let sandbox = example("aws");
    sandbox.write(
        "jobs.tf",
        sandbox
            .read("jobs.tf")
            .replace("${var.stage}-sort", "${data.x.y.id}-sort"),
    );
    let result = sandbox.advise(". --unit sort --memory 2G --cpus 1");
    assert!(finding(&result, "workload-unnamed").contains("\"sort\""));
    sandbox
        .recommend("instrument . --unit sort --write")
        .exits(0);
    assert!(
        sandbox
            .read("jobs.tf")
            .contains(r#"{"name": "SNUGFIT_WORKLOAD", "value": "sort"}"#)
    );
}

#[test]
fn a_name_with_terraforms_own_syntax_stays_text() {
    for (unit, file, written) in [
        ("align", "jobs.tf", r#""a%%{b}\"c""#),
        ("sort", "jobs.tf", r#""a\u0025{b}\"c""#),
        ("call", "call.json.tftpl", r#""a\u0025{b}\"c""#),
    ] {
        let sandbox = example("aws");
        sandbox
            .recommend(&format!(
                "instrument . --unit {unit} --write --workload a%{{b}}\"c"
            ))
            .exits(0);
        assert!(sandbox.read(file).contains(written), "{unit}");
    }
}

#[test]
fn the_registrys_module_is_followed_from_its_queue_to_its_environment() {
    let sandbox = fixture("registry-module.tf");
    let result = sandbox.advise("main.tf --memory 3G --cpus 2 --time 1h --families m6a");
    assert_eq!(
        json!([result["workload"], result["recommended"]["machine"]]),
        json!(["team-etl", "m6a.large"])
    );
    let text = sandbox.read("main.tf");
    for edited in ["memory = 3072", "optional(number, 2)", "seconds = 3600"] {
        assert!(text.contains(edited), "{result}{text}");
    }
}

#[test]
fn a_gcp_job_is_edited_within_its_schedulers_body() {
    for sandbox in [example("gcp"), fixture("scheduler-heredoc.tf")] {
        sandbox
            .recommend("main.tf --memory 5G --cpus 2 --write")
            .exits(0);
        let now = &sandbox
            .recommend("check main.tf --format json")
            .exits(0)
            .result()["current"];
        assert_eq!(
            json!([now["memory_mib"], now["cpu_milli"]]),
            json!([5120, 2000])
        );
    }
}

#[test]
fn a_module_that_cannot_be_read_or_evaluated_is_refused() {
    example("aws")
        .with("extra.tf", "locals {\n  a = [\n")
        .recommend("check .")
        .exits(2)
        .says("extra.tf");
    let doubling: String = (0..60)
        .map(|n| format!("  v{} = [local.v{n}, local.v{n}]\n", n + 1))
        .collect();
    let text = format!(
        "locals {{\n  v0 = 1\n{doubling}}}\nresource \"x\" \"y\" {{\n  z = local.v60\n}}\n"
    );
    example("aws")
        .with("extra.tf", text)
        .recommend("check .")
        .exits(2)
        .says("too large");
}

#[test]
fn a_report_prices_a_modules_jobs() {
    let sandbox = example("aws");
    sandbox.measure("--workload prod-sort", "true");
    sandbox.recommend("report . --output page.html").exits(0);
    assert!(
        sandbox
            .read("page.html")
            .contains("aws_batch_job_definition.sort")
    );
}
