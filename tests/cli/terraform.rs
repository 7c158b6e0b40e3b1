//! These tests cover jobs that are written in Terraform.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::support::{
    Sandbox, in_repository,
    jobs::{assert_finding, definition, finding, runs},
    terraform::Module,
};

fn example(name: &str) -> Sandbox {
    // The search for other users of a module ends at the top of its repository.
    let sandbox = Sandbox::new().with(".git/HEAD", "");
    let folder = in_repository("examples/terraform").join(name);
    sandbox
        .shell(&format!("cp -r {}/. .", folder.display()))
        .exits(0);
    sandbox
}

fn fixture(name: &str) -> Sandbox {
    let text = fs::read_to_string(in_repository("tests/fixtures/terraform").join(name)).unwrap();
    Sandbox::new().with(".git/HEAD", "").with("main.tf", text)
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
fn a_name_that_may_differ_between_deployments_is_written_as_its_expression() {
    let sandbox = example("aws");
    sandbox.write(
        "jobs.tf",
        sandbox
            .read("jobs.tf")
            .replace("${var.stage}-sort", "${data.x.y.id}-sort"),
    );
    let result = sandbox.advise(". --unit sort --memory 2G --cpus 1");
    assert!(finding(&result, "workload-unnamed").contains("\"sort\""));
    sandbox.recommend("instrument . --write").exits(1);
    let text = sandbox.read("jobs.tf");
    assert!(
        text.contains(r#"{"name": "SNUGFIT_WORKLOAD", "value": "${data.x.y.id}-sort"}"#),
        "{text}"
    );
    assert!(
        text.contains(r#"{ name = "SNUGFIT_WORKLOAD", value = "${var.stage}-align" }"#),
        "{text}"
    );
    assert!(!sandbox.read("call.json.tftpl").contains("prod"));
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

/// Returns a job whose memory and further settings are these expressions.
fn job(label: &str, memory: &str, settings: &str) -> String {
    format!(
        "resource \"aws_batch_job_definition\" \"{label}\" {{\n  name = \"{label}\"\n  {settings}\n  \
         container_properties = jsonencode({{ vcpus = 1, memory = {memory} }})\n}}\n"
    )
}

const VARIABLE: &str = "variable \"m\" {\n  default = 4096\n}\n";

#[test]
fn nothing_is_written_that_would_change_another_job_or_have_no_effect() {
    let own = VARIABLE.to_owned() + &job("w", "var.m", "");
    let copy = "resource \"aws_batch_job_definition\" \"b\" {\n  container_properties = aws_batch_job_definition.w.container_properties\n}\n";
    let from_file = "resource \"aws_batch_job_definition\" \"w\" {\n  container_properties = file(\"../job.json\")\n}\n";
    let validated = own.replace(
        "4096\n",
        "4096\n  validation {\n    condition = var.m >= 4096\n  }\n",
    );
    let ignored = job(
        "w",
        "4096",
        "lifecycle {\n    ignore_changes = [tags, container_properties]\n  }",
    );
    for (main, other_file, text, cause) in [
        (
            &*own,
            "app/b.tf",
            &*job("b", "var.m", "count = 0"),
            "shared with aws_batch_job_definition.b",
        ),
        (&own, "app/b.tf", copy, "whose arguments app/b.tf reads"),
        (
            &own,
            "app/override.tf.json",
            "{}",
            "override.tf.json may change",
        ),
        (
            &own,
            "live/terragrunt.hcl",
            "terraform { source = \"../app\" }",
            "terragrunt.hcl may change",
        ),
        (
            &own,
            "envs/prod.tfvars",
            "m = 1",
            "envs/prod.tfvars sets var.m",
        ),
        (
            &job("w", "4096", ""),
            "prod/main.tf",
            "module \"a\" {\n  source = \"../app\"\n}",
            "prod/main.tf calls",
        ),
        (
            from_file,
            "job.json",
            r#"{"vcpus": 1, "memory": 4096}"#,
            "outside the module",
        ),
        (&validated, "none", "", "validation"),
        (&ignored, "none", "", "ignore_changes"),
    ] {
        let sandbox = Sandbox::new()
            .with(".git/HEAD", "")
            .with("app/main.tf", main)
            .with(other_file, text);
        let ran =
            sandbox.recommend("advise app --unit w --memory 2000M --cpus 1 --write --format json");
        assert!(
            !ran.status.success() && ran.stdout.contains(cause),
            "{cause}: {ran:?}"
        );
        assert_eq!(
            (sandbox.read("app/main.tf"), sandbox.read(other_file)),
            (main.into(), text.into())
        );
    }
    let sandbox = Sandbox::new()
        .with(".git/HEAD", "")
        .with("main.tf", &own)
        .with("common", "m = 4096\n")
        .with("prod.tfvars", "");
    assert_finding(
        &sandbox.advise(". prod.tfvars --memory 2G"),
        "terraform",
        "set its variable in prod.tfvars",
    );
    sandbox.shell("ln -s common terraform.tfvars").exits(0);
    assert_finding(
        &sandbox.advise("main.tf --memory 2G"),
        "terraform",
        "through a link",
    );
}

#[test]
fn expressions_have_the_values_that_terraform_gives_them() {
    let declarations = "variable \"b\" {\n  type = bool\n  default = \"true\"\n}\nlocals {\n  o = {}\n}\n\
                        module \"a\" {\n  source = \"./\"\n}\n";
    for expression in [
        "try({ m = local.o.absent, x = 1024 }, { x = 4096 }).x",
        "var.b == true ? 4096 : 1024",
        r#"can(tonumber("large")) ? 1024 : 4096"#,
        r#"tonumber(tolist(toset(["8192", "4096"]))[0])"#,
        r#"tonumber([for key, _ in toset(["4096"]) : key][0])"#,
    ] {
        let sandbox = Sandbox::new().with(".git/HEAD", "").with(
            "main.tf",
            declarations.to_owned() + &job("w", expression, ""),
        );
        let result = sandbox.recommend("check main.tf --format json").result();
        assert_eq!(result["current"]["memory_mib"], 4096, "{expression}");
    }
}

#[test]
fn runs_do_not_lower_a_job_whose_command_or_size_is_decided_elsewhere() {
    let target = r#"resource "aws_cloudwatch_event_target" "t" {
  arn   = "queue"
  input = jsonencode({ ContainerOverrides = { ResourceRequirements = [] } })
  batch_target {
    job_definition = aws_batch_job_definition.w.arn
  }
}
"#;
    for (text, is_lowered) in [
        (job("w", "16384, command = [aws_s3_bucket.b.id]", ""), true),
        (job("w", "16384, command = var.unset", ""), false),
        (
            job(
                "w",
                r#"16384, environment = [{ name = "JAVA_OPTS", value = var.unset }]"#,
                "",
            ),
            false,
        ),
        (job("w", "16384", "") + target, false),
    ] {
        let sandbox = Sandbox::new()
            .with(".git/HEAD", "")
            .with("main.tf", &text)
            .with_runs(runs(500, 1));
        sandbox.recommend("main.tf --write");
        assert_eq!(
            !sandbox.read("main.tf").contains("16384"),
            is_lowered,
            "{text}"
        );
    }
}

#[test]
fn a_job_file_that_another_resource_reads_is_still_a_job() {
    let sandbox = example("aws")
        .with("job.json", definition(2.0, 4000).to_string())
        .with(
            "upload.tf",
            "resource \"aws_s3_object\" \"o\" {\n  content = file(\"job.json\")\n}\n",
        );
    assert_eq!(memory_of_jobs(&sandbox)["w"], Some(4000));
}
