//! These tests cover the advice on disks.

use serde_json::{Value, json};
use snugfit_proto::{Bytes, Name, Profile};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition, disk_runs, full_disk_run, gcp_job},
};

const WITH_DISK: &str = "--workload w --resources memory,cpu,disk";

fn on_gcp(resource: &str, group: &str, policy: &str) -> Sandbox {
    Sandbox::new().with(
        "job.yaml",
        gcp_job(
            &format!("cpuMilli: 1000, memoryMib: 8000, {resource}"),
            group,
            policy,
        ),
    )
}

fn disk_gib(result: &Value) -> u64 {
    result["recommended"]["disk_mib"].as_u64().unwrap() >> 10
}

#[test]
fn a_disk_is_lowered_only_on_request_and_its_price_counts() {
    let sandbox = on_gcp("bootDiskMib: 512000", "", "").with_runs(disk_runs(40, 1));
    assert_eq!(disk_gib(&sandbox.advise("job.yaml --workload w")), 500);
    let result = sandbox.advise(&format!("job.yaml {WITH_DISK}"));
    assert!((60..120).contains(&disk_gib(&result)), "{result}");
    let cost = |plan: &str, key: &str| result[plan][key].as_f64().unwrap();
    assert_eq!(
        cost("current", "disk_usd_per_task_hour"),
        (510.0 * 0.10 / 730.0 * 1e6_f64).round() / 1e6
    );
    assert!(cost("current", "usd_per_task_hour") - cost("recommended", "usd_per_task_hour") > 0.05);
}

#[test]
fn a_disk_keeps_room_for_the_image_and_the_throughput_that_runs_have_shown() {
    let lowered = |runs| {
        disk_gib(
            &on_gcp("bootDiskMib: 512000", "", "")
                .with_runs(runs)
                .advise(&format!("job.yaml {WITH_DISK}")),
        )
    };
    let mut with_image = disk_runs(1, 1);
    for run in &mut with_image {
        (run.platform, run.disk.used_before) = (Name::fit("gcp-batch"), Some(Bytes::mib(60 << 10)));
    }
    assert!((60..120).contains(&lowered(with_image)));
    // A pd-balanced disk moves 140 MiB a second, and 0.28 more for each GiB.
    assert!((215..500).contains(&(lowered(disk_runs(1, 200)) + 10)));
    assert_eq!(lowered(disk_runs(1, 900)), 500);
}

#[test]
fn no_more_tasks_share_a_machine_than_its_disk_holds() {
    let tasks = |runs, flags: &str| {
        let result = on_gcp(
            "",
            "taskCount: 40, taskCountPerNode: 1",
            "machineType: n2-standard-2",
        )
        .with_runs(runs)
        .advise(&format!("job.yaml {flags}"));
        (
            result["recommended"]["tasks_per_machine"].as_u64().unwrap(),
            result,
        )
    };
    assert!(tasks(disk_runs(0, 0), "--workload w").0 > 1);
    assert_eq!(tasks(disk_runs(12, 1), "--workload w").0, 1);
    assert_eq!(tasks(disk_runs(0, 100), "--workload w").0, 1);
    let (count, result) = tasks(disk_runs(12, 1), WITH_DISK);
    assert!(count > 1 && disk_gib(&result) > 12, "{result}");
}

#[test]
fn a_full_disk_is_named_and_raised_in_every_form() {
    let mut fargate = definition(1.0, 2048);
    fargate["platformCapabilities"] = json!(["FARGATE"]);
    let ray = |provider: &str, config: &str| {
        format!(
            "provider: {{type: {provider}}}\nhead_node_type: h\navailable_node_types:\n  h: {{resources: {{}}, node_config: {{{config}}}}}\n"
        )
    };
    let wdl = |disks: &str| {
        format!(
            "version 1.0\ntask w {{\n  command <<< run >>>\n  runtime {{\n    memory: \"8 GiB\"\n    {disks}\n  }}\n}}\n"
        )
    };
    let job = |resource: &str, policy: &str| {
        gcp_job(
            &format!("cpuMilli: 1000, memoryMib: 8000{resource}"),
            "",
            policy,
        )
    };
    for (name, text, gib, written) in [
        ("job.yaml", job("", ""), 30, "bootDiskMib: 51200"),
        (
            "job.yaml",
            job(", bootDiskMib: 9", "bootDisk: {sizeGb: 200}"),
            200,
            "sizeGb: 400",
        ),
        (
            "job.yaml",
            job("", "disks: [{newDisk: {type: pd-ssd, sizeGb: 100}}]"),
            100,
            "sizeGb: 200",
        ),
        ("job.json", fargate.to_string(), 20, r#""sizeInGiB":"#),
        (
            "c.yaml",
            ray(
                "gcp",
                "machineType: n2-standard-2, disks: [{initializeParams: {diskSizeGb: 200}}]",
            ),
            200,
            "diskSizeGb: 400",
        ),
        (
            "c.yaml",
            ray(
                "aws",
                "InstanceType: m5.large, BlockDeviceMappings: [{Ebs: {VolumeSize: 200}}]",
            ),
            200,
            "VolumeSize: 400",
        ),
        (
            "t.wdl",
            wdl("disks: \"local-disk 100 HDD\""),
            100,
            "\"local-disk 200 HDD\"",
        ),
        ("t.wdl", wdl(""), 10, "\"local-disk 20 SSD\""),
    ] {
        let sandbox = Sandbox::new()
            .with(name, &text)
            .with_runs(full_disk_run(gib));
        let result = sandbox.advise(&format!("{name} --workload w"));
        assert_finding(&result, "disk-full", "filled a disk");
        assert!(
            sandbox.read(name).contains(written),
            "{}{result}",
            sandbox.read(name)
        );
        assert!(disk_gib(&result) > gib * 3 / 2, "{result}");
    }
}

#[test]
fn a_stated_disk_is_for_one_task() {
    let per_task = on_gcp(
        "",
        "taskCount: 8, taskCountPerNode: 4",
        "machineType: n2-highmem-8",
    );
    per_task.advise("job.yaml --disk 50GiB");
    assert!(per_task.read("job.yaml").contains("bootDiskMib: 51200"));
    let shared = on_gcp(
        "",
        "taskCount: 8, taskCountPerNode: 4",
        "machineType: n2-highmem-8, bootDisk: {sizeGb: 30}",
    );
    shared.advise("job.yaml --disk 50GiB");
    assert!(shared.read("job.yaml").contains("sizeGb: 210"));
    let script = Sandbox::new().with("job.sh", "#!/bin/sh\n#SBATCH --mem=1G\n");
    assert_finding(
        &script.advise("job.sh --disk 50GiB"),
        "disk-elsewhere",
        "does not apply",
    );
}

#[test]
fn the_other_commands_name_a_full_disk() {
    let mut runs = full_disk_run(100);
    runs[0].job_id = Some(Name::fit("j"));
    let sandbox = Sandbox::new().with_runs(runs);
    assert!(
        sandbox
            .recommend("job j")
            .stdout
            .contains("filled its disk")
    );
    assert_finding(
        &sandbox.recommend("verify --format json").result(),
        "disk-full",
        "1 run filled",
    );
    sandbox.recommend("report --output page.html").exits(0);
    assert!(
        sandbox
            .read("page.html")
            .contains("peak 51200 MiB of scratch space")
    );
}

#[test]
fn an_engines_step_gets_a_larger_disk_after_filling_one() {
    for (engine, written) in [
        ("nextflow", "disk = { 200.GB * task.attempt }"),
        ("snakemake", "disk_mb: \"214749 * attempt\""),
    ] {
        let mut runs = full_disk_run(100);
        runs.splice(..0, disk_runs(1, 1));
        for run in &mut runs {
            run.platform = Name::fit(engine);
        }
        runs[4].started_at += std::time::Duration::from_hours(9);
        let output = Sandbox::new()
            .with_runs(runs)
            .recommend(engine)
            .exits(0)
            .stdout;
        assert!(output.contains(written), "{output}");
    }
}

#[test]
fn a_data_disk_keeps_room_for_the_inputs_that_were_staged_on_it() {
    let mut runs = disk_runs(10, 1);
    runs[0].input = Some(Bytes::mib(280 << 10));
    let sandbox = on_gcp("", "", "disks: [{newDisk: {type: pd-ssd, sizeGb: 500}}]").with_runs(runs);
    assert!((290..500).contains(&disk_gib(&sandbox.advise(&format!("job.yaml {WITH_DISK}")))));
}

#[test]
fn whatever_one_run_shows_about_the_disk_counts() {
    const LARGE: Option<Bytes> = Some(Bytes::mib(300 << 10));
    let data_disk = "disks: [{newDisk: {sizeGb: 500}}]";
    type Case<'a> = (&'a str, fn(&mut Profile));
    let cases: [Case<'_>; 4] = [
        ("", |run| {
            (run.platform, run.disk.used_before) = (Name::fit("gcp-batch"), LARGE)
        }),
        ("", |run| {
            (run.platform, run.disk.written) = (Name::fit("slurm"), LARGE)
        }),
        ("", |run| run.disk.at_most = LARGE),
        (data_disk, |run| run.disk.read = LARGE),
    ];
    for (policy, change) in cases {
        let mut runs = disk_runs(1, 0);
        change(&mut runs[1]);
        let sandbox = on_gcp("bootDiskMib: 512000", "", policy).with_runs(runs);
        assert!(disk_gib(&sandbox.advise(&format!("job.yaml {WITH_DISK}"))) > 300);
    }
}
