//! These tests cover the problems in `examples/`, and job files of every shape.

use serde_json::json;

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, plan},
    specimens::SPECIMENS,
};

#[test]
fn every_shape_of_file_changes_only_where_it_must_however_it_was_saved() {
    let ways: [fn(&str) -> String; 2] = [str::to_owned, |text| {
        format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"))
    }];
    for (specimen, saved) in SPECIMENS
        .iter()
        .flat_map(|specimen| ways.map(|saved| (specimen, saved)))
    {
        let expected = specimen
            .replaced
            .iter()
            .fold(specimen.text(), |text, (old, new)| text.replace(old, new));
        let sandbox = specimen.rewritten(saved);
        assert_eq!(
            sandbox.read(specimen.name()),
            saved(&expected),
            "{} {}",
            specimen.path,
            specimen.flags
        );
        assert!(
            !faults(&sandbox.check(specimen.name())).contains("error"),
            "{}",
            specimen.path
        );
    }
}

#[test]
fn check_spells_out_that_a_request_is_per_task() {
    let sandbox = Sandbox::new().with_examples("gcp-batch");
    assert_eq!(
        sandbox.recommend("check etl.yaml").exits(0).stdout,
        include_str!("../fixtures/etl-check.txt")
    );
    assert!(!sandbox.path("home").exists());
}

const ASSEMBLY: &str = "job-definition.json compute-environment.json --region us-east-1";

#[test]
fn a_job_of_an_instances_exact_size_gets_the_next_one() {
    let result = Sandbox::new().with_examples("aws-batch").check(ASSEMBLY);
    assert_eq!(
        json!([
            result["current"]["machine"],
            result["current"]["usd_per_task_hour"]
        ]),
        json!(["m6a.12xlarge", 2.0736])
    );
    assert_finding(
        &result,
        "spills-to-larger",
        "125978 MiB would fit m6a.8xlarge ($1.3824 an hour)",
    );
}

#[test]
fn limited_to_that_instance_it_never_starts() {
    let never = "error:never-scheduled";
    for (mib, expected) in [
        ("131072", never),
        ("126976", never),
        ("126100", "warning:tight-fit"),
        ("125952", ""),
    ] {
        let sandbox = Sandbox::new().with_examples("aws-batch");
        sandbox
            .shell(&format!(
                "sed -i 's/131072/{mib}/; s/m6a/m6a.8xlarge/' ./*.json"
            ))
            .exits(0);
        assert_eq!(faults(&sandbox.check(ASSEMBLY)), expected, "{mib}");
    }
}

#[test]
fn it_can_fill_the_instance_or_have_a_cheaper_type_added() {
    let sandbox = Sandbox::new().with_examples("aws-batch");
    let filled = sandbox.advise(&format!("{ASSEMBLY} --machine m6a.8xlarge --fill"));
    assert_eq!(plan(&filled), json!([125_978, 32000, "m6a.8xlarge", 1]));

    let before = sandbox.read("compute-environment.json");
    let whole = sandbox.advise(&format!("{ASSEMBLY} --memory 128GiB"));
    assert_eq!(whole["recommended"]["usd_per_task_hour"], 1.8144);
    assert_eq!(
        sandbox.read("compute-environment.json"),
        before.replace(r#"["m6a"]"#, r#"["m6a", "r6a.8xlarge"]"#)
    );
    let added = json!({
        "file": "compute-environment.json",
        "path": "computeResources.instanceTypes[1]",
        "from": null,
        "to": "r6a.8xlarge",
    });
    assert_eq!(whole["edits"][1], added);
    assert_finding(&whole, "environment-replaced", "has to be replaced");
}

#[test]
fn a_job_moves_onto_an_idle_reservation() {
    let sandbox = Sandbox::new().with_examples("gcp-batch");
    let result = sandbox
        .advise("render.json --context reservations.json --memory 30000MiB --region us-central1");
    assert_eq!(plan(&result), json!([30000, 8000, "n2-standard-32", 4]));
    let costs = [
        "reservation",
        "usd_per_task_hour",
        "extra_usd_per_task_hour",
    ]
    .map(|key| &result["recommended"][key]);
    assert_eq!(json!(costs), json!(["spare", 0.388_472, 0.0]));
    let job = sandbox.read("render.json");
    assert!(
        job.contains(r#""zones/us-central1-a""#)
            && job.contains(r#""goog-batch-skip-quota-check": "true""#)
    );
    assert!(!job.contains("reservation"));
    assert_finding(
        &result,
        "reservation-unused",
        "full is not used: it has no free VM",
    );
    assert_finding(
        &result,
        "reservation-unused",
        "training is not used: it holds GPUs",
    );
}

#[test]
fn a_ray_head_is_told_what_is_left_for_heaps_and_which_names_are_legal() {
    let sandbox = Sandbox::new().with_examples("ray");
    let result = sandbox.advise("cluster.yaml --unit head_gpu --memory 24GiB");
    assert_finding(
        &result,
        "per-task-total",
        "object store of 7767 MiB leaves 16826 MiB for heaps",
    );
    assert_finding(&result, "nodes-replaced", "`ray up` will replace the head");
    for (name, words) in [
        (
            "custom-5-16384",
            "1, or an even number up to 96. Nearest legal names: custom-4-16384, custom-6-16384",
        ),
        (
            "custom-6-16000",
            "multiple of 256 MiB. Nearest legal names: custom-6-15872, custom-6-16128",
        ),
    ] {
        sandbox.write(
            "illegal.yaml",
            sandbox.read("cluster.yaml").replace("custom-6-26624", name),
        );
        let result = sandbox.check("illegal.yaml");
        assert!(faults(&result).starts_with("error:illegal-shape"));
        assert_finding(&result, "illegal-shape", words);
    }
}
