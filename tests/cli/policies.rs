//! These tests cover the sizing model's numbers, and how a job file and the flags affect them.

use serde_json::json;
use snugfit_proto::{Bytes, CpuLevel, MilliCpu, Millis, Profile};

use crate::support::{
    Sandbox,
    jobs::{
        assert_finding, cluster_runs, definition, finding, gcp_job, memory_mib, plan, runs,
        sized_mib,
    },
    load::full_profile,
};

const SCRIPT: &str = "#!/bin/sh\n#SBATCH -J w -c8 --mem=48G @\n";

#[test]
fn four_equal_runs_get_a_margin_of_about_seven_tenths() {
    assert_eq!(
        [500, 2000, 4000, 8000, 64000].map(sized_mib),
        [874, 3464, 6904, 13824, 110_784]
    );
}

#[test]
fn history_sizes_the_task_and_packs_the_machine() {
    let job = gcp_job("cpuMilli: 16000, memoryMib: 60000", "taskCount: 30", "");
    let result = Sandbox::new()
        .with("job.yaml", job)
        .with_runs(runs(7000, 1))
        .advise("job.yaml --workload w");
    assert_eq!(
        plan(&result),
        json!([16304, 1000, "e2-custom-14-100608", 6])
    );
    finding(&result, "denser-packing");
}

#[test]
fn an_array_gets_more_headroom_than_one_task() {
    let sized = |script: &str, platform| {
        let sandbox = Sandbox::new()
            .with("job.sh", script)
            .with_runs(cluster_runs(platform, 1000, 1000));
        memory_mib(&sandbox.advise("job.sh --cpus 1"))
    };
    let one = sized(&SCRIPT.replace("-c8", "").replace('@', ""), "slurm");
    let many = sized(
        &SCRIPT
            .replace("-c8", "")
            .replace('@', "--array=1-100:2,500%9"),
        "slurm",
    );
    assert!(many > one * 6 / 5);
    assert_eq!(
        sized("#$ -N w -t 1-51 -l h_vmem=48G\n", "grid-engine"),
        many
    );
}

#[test]
fn the_next_input_and_the_policy_reach_the_advice() {
    let advise = |runs: Vec<Profile>, flags: &str| {
        Sandbox::new()
            .with("job.json", definition(1.0, 60_000))
            .with_runs(runs)
            .advise(&format!("job.json {flags}"))
    };
    let with_inputs = || {
        runs(1000, 1)
            .into_iter()
            .map(|run| Profile {
                input: Some(Bytes::mib(1024)),
                ..run
            })
            .collect()
    };
    assert_eq!(
        memory_mib(&advise(with_inputs(), "--input-bytes 1073741824")),
        1294
    );
    assert!(memory_mib(&advise(with_inputs(), "--input-bytes 4GiB")) > 4000);
    finding(
        &advise(runs(1000, 1), "--input-bytes 4GiB"),
        "input-unknown",
    );
    let thrifty = advise(runs(1000, 1), "--policy thrifty");
    assert_eq!(thrifty["attempts_mib"][0], memory_mib(&thrifty));
    assert_eq!(thrifty["evidence"]["confidence"], "medium");
    finding(&thrifty, "needs-retries");
}

#[test]
fn a_slowdown_is_weighed_against_the_time_limit() {
    // An hour, of which a fifth is on eight CPUs, takes 72 minutes on four.
    let phased = || {
        let level = |cpus, minutes: u64| CpuLevel {
            cores: MilliCpu::cpus(cpus),
            duration: Millis(minutes * 60_000),
        };
        let mut runs = runs(100, 1);
        for run in &mut runs {
            run.cpu.levels = vec![level(1, 48), level(8, 12)];
        }
        runs
    };
    let files = |minutes: u32| {
        let mut aws = definition(8.0, 9000);
        aws["timeout"]["attemptDurationSeconds"] = (minutes * 60).into();
        let spec = format!(
            "computeResource: {{cpuMilli: 8000, memoryMib: 9000}}, maxRunDuration: {}s",
            minutes * 60
        );
        [
            aws.to_string(),
            format!("taskGroups: [{{taskSpec: {{{spec}}}}}]"),
            SCRIPT.replace('@', &format!("-t {minutes}")),
            SCRIPT.replace('@', &format!("--time=0-{}:{}", minutes / 60, minutes % 60)),
            format!("#$ -pe smp 8 -l mem_free=1G,h_rt=:{minutes}:\n"),
        ]
    };
    for (minutes, cpu_milli, words) in [
        (600, 4000, None),
        (80, 4000, Some("about 1h12m")),
        (70, 8000, Some("not lowered")),
    ] {
        for file in files(minutes) {
            let sandbox = Sandbox::new().with("job.yaml", &file).with_runs(phased());
            let result =
                sandbox.advise("job.yaml --workload w --max-slowdown 25% --consumable yes");
            assert_eq!(result["recommended"]["cpu_milli"], cpu_milli, "{file}");
            match words {
                Some(words) => assert_finding(&result, "near-time-limit", words),
                None => assert!(!result.to_string().contains("near-time-limit")),
            }
        }
    }
}

#[test]
fn an_old_large_peak_counts_however_many_runs_follow_it() {
    let mut history = Vec::from_iter((0..1200).map(|task| full_profile("w", 0, task)));
    history[0].memory.peak = Some(Bytes::mib(9000));
    let sandbox = Sandbox::new()
        .with("job.json", definition(1.0, 60_000))
        .with_runs(history);
    let result = sandbox
        .recommend("job.json --format json")
        .exits(0)
        .result();
    assert_eq!(result["evidence"]["runs"], 1200);
    assert!(memory_mib(&result) > 9000);
}
