//! These tests give the advice histories on which the peak alone would mislead it. The system tests
//! repeat the main cases with real programs.

use std::time::Duration;

use serde_json::Value;
use snugfit_proto::{Bytes, CpuLevel, Heap, MilliCpu, Millis, Name, Outcome, Profile, Runtime};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, faults, finding},
    limited_run, run_of,
};

/// Returns the advice for a Slurm job that requests `request_mib` and runs `commands`.
fn advice_for(request_mib: u64, commands: &str, runs: Vec<Profile>) -> Value {
    let script = format!("#!/bin/sh\n#SBATCH --mem={request_mib}M -c 1\n{commands}\n");
    let sandbox = Sandbox::new().with("job.sh", script).with_runs(runs);
    sandbox.advise("job.sh --workload w")
}

/// Returns the memory in MiB that the job has once it has followed the advice.
fn resulting_mib(result: &Value) -> u64 {
    let side = match result["recommended"] {
        Value::Null => "current",
        _ => "recommended",
    };
    result[side]["memory_mib"].as_u64().unwrap()
}

fn mib_after(request_mib: u64, runs: Vec<Profile>) -> u64 {
    resulting_mib(&advice_for(request_mib, "work", runs))
}

fn failed(mut run: Profile) -> Profile {
    run.outcome = Outcome::Failed;
    run.exit_code = Some(1);
    run
}

fn without_limit(mut run: Profile) -> Profile {
    run.allowance.limit_memory = None;
    run.allowance.requested_memory = None;
    run
}

/// Returns a run of a JVM that takes a quarter of its limit as heap, and keeps 300 MiB alive.
fn jvm_run(hour: u64, limit_mib: u64) -> Profile {
    let mut run = limited_run(hour, 549, limit_mib);
    run.memory.heap = Some(Heap {
        runtime: Runtime::Jvm,
        limit_percent: Some(25),
        max: Some(Bytes::mib(limit_mib / 4)),
        live: Some(Bytes::mib(300)),
        was_full: false,
    });
    run
}

#[test]
fn a_default_heap_keeps_a_limit_whose_share_holds_the_live_data() {
    let result = advice_for(8192, "./start.sh", vec![jvm_run(0, 8192)]);
    let advised = resulting_mib(&result);
    assert!((4 * 300..8192).contains(&advised), "{result}");
    assert_finding(&result, "heap-follows-limit", "-Xmx");
}

#[test]
fn a_default_heap_that_has_been_enough_is_not_raised() {
    let runs = (0..5).map(|hour| jvm_run(hour, 1500)).collect();
    assert_eq!(mib_after(1500, runs), 1500);
}

#[test]
fn a_full_heap_after_a_cut_restores_the_last_size_that_worked() {
    let mut full = failed(jvm_run(1, 1003));
    full.memory.peak = Some(Bytes::mib(330));
    full.memory.heap.as_mut().unwrap().was_full = true;
    assert_eq!(mib_after(1003, vec![jvm_run(0, 8192), full]), 8192);
}

#[test]
fn one_failure_after_a_cut_blocks_cuts_and_a_second_undoes_the_cut() {
    let mut runs = vec![limited_run(0, 500, 8000), failed(limited_run(1, 100, 3000))];
    let result = advice_for(3000, "work", runs.clone());
    assert_eq!(resulting_mib(&result), 3000);
    assert_finding(&result, "failed-after-cut", "--memory 8000MiB");

    runs.push(failed(limited_run(2, 100, 3000)));
    let result = advice_for(3000, "work", runs.clone());
    assert_eq!(resulting_mib(&result), 8000);
    assert_finding(&result, "harmed-by-cut", "2 runs failed under 3000 MiB");

    // The job keeps the restored size, and is not cut into the same harm again.
    runs.extend((3..30).map(|hour| limited_run(hour, 500, 8000)));
    assert_eq!(mib_after(8000, runs), 8000);
}

#[test]
fn a_success_at_the_lower_size_clears_the_failures() {
    let runs = vec![
        limited_run(0, 500, 8000),
        failed(limited_run(1, 100, 3000)),
        failed(limited_run(2, 100, 3000)),
        limited_run(3, 500, 3000),
    ];
    let result = advice_for(3000, "work", runs);
    assert!(resulting_mib(&result) < 1500, "{result}");
    assert_eq!(faults(&result), "");
}

#[test]
fn failures_at_a_size_that_has_worked_are_not_blamed_on_memory() {
    let mut runs = vec![limited_run(0, 500, 8000)];
    runs.extend((1..4).map(|hour| failed(limited_run(hour, 100, 8000))));
    assert!(mib_after(8000, runs) < 2000);
}

#[test]
fn a_mapped_index_gets_room_and_the_advice_shows_the_sum() {
    let mut run = limited_run(0, 20, 8000);
    run.memory.working_set = Some(Bytes::mib(600));
    let sandbox = Sandbox::new()
        .with("job.sh", "#!/bin/sh\n#SBATCH --mem=8000M -c 1\nlookup\n")
        .with_runs(vec![run.clone()]);
    let output = sandbox.recommend("job.sh --workload w").stdout;
    assert!(
        output.contains("20 MiB") && output.contains("600 MiB"),
        "{output}"
    );
    assert!((620..2000).contains(&mib_after(8000, vec![run])));
}

#[test]
fn the_working_set_counts_when_tasks_share_a_machine() {
    let job = "taskGroups: [{taskCount: 64, taskSpec: {computeResource: {cpuMilli: 1000, \
               memoryMib: 16000}}}]\n";
    let tasks_per_machine = |working_set_mib| {
        let run = |hour| {
            let mut run = limited_run(hour, 200, 16_000);
            run.memory.working_set = Some(Bytes::mib(working_set_mib));
            run
        };
        let sandbox = Sandbox::new()
            .with("job.yaml", job)
            .with_runs((0..20).map(run).collect());
        let result = sandbox.advise("job.yaml --workload w --machine n2-standard-8");
        result["recommended"]["tasks_per_machine"].as_u64().unwrap()
    };
    assert_eq!(tasks_per_machine(0), 8);
    assert_eq!(tasks_per_machine(10_000), 2);
}

#[test]
fn a_run_that_thrashes_is_a_lower_bound_although_it_succeeds() {
    let mut thrashing = limited_run(1, 20, 89);
    thrashing.memory.refaults = Some(Bytes::mib(20_000));
    let sandbox = Sandbox::new()
        .with("job.sh", "#!/bin/sh\n#SBATCH --mem=89M\nlookup\n")
        .with_runs(vec![thrashing.clone()]);
    let result = sandbox
        .recommend("job.sh --workload w --format json")
        .result();
    assert_eq!(resulting_mib(&result), 2 * 89);
    assert_eq!(
        mib_after(89, vec![limited_run(0, 20, 8000), thrashing]),
        8000
    );
}

#[test]
fn the_memory_settings_of_tools_hold_the_request_up() {
    let small_runs = || (0..5).map(|hour| limited_run(hour, 1400, 16_384)).collect();
    assert!(mib_after(16_384, small_runs()) < 2800);
    for commands in [
        "java -Xmx12g -jar tool.jar",
        "samtools sort -@ 4 -m 3G -o out.bam in.bam",
        "zcat in.gz | sort -S 12G > out",
        "export GOMEMLIMIT=12GiB\n./server",
    ] {
        let result = advice_for(16_384, commands, small_runs());
        assert!(resulting_mib(&result) >= 12 * 1024, "{commands}: {result}");
        finding(&result, "memory-floor");
    }
}

#[test]
fn accounting_that_counts_the_cache_does_not_raise_a_request_that_was_enough() {
    let mut accounting = String::from(
        "JobID|User|State|ExitCode|Start|End|Elapsed|TotalCPU|AllocCPUS|NNodes|NTasks|ReqMem|\
         MaxRSS|JobName\n",
    );
    for day in 1..=5 {
        let times = format!("2026-12-0{day}T10:00:00|2026-12-0{day}T12:00:00|02:00:00|01:55:00");
        accounting += &format!(
            "{day}|ann|COMPLETED|0:0|{times}|1|1||32G||copy\n\
             {day}.batch||COMPLETED|0:0|{times}|1|1|1||3354{day}000K|batch\n"
        );
    }
    let advice_under = |gatherer: &str, version: &str| {
        let config = format!(
            "Configuration data as of 2026-12-01T10:00:00\n\
             JobAcctGatherType = jobacct_gather/{gatherer}\nSLURM_VERSION = {version}\n\
             SelectTypeParameters = CR_CORE_MEMORY\n"
        );
        let sandbox = Sandbox::new()
            .with(
                "job.sh",
                "#!/bin/sh\n#SBATCH -J copy -c 1 --mem=32G\n./work\n",
            )
            .with("sacct.txt", &accounting)
            .with("config.txt", config);
        sandbox.recommend("import sacct.txt").exits(0);
        sandbox.advise("job.sh --scope ann --context config.txt")
    };
    let result = advice_under("cgroup", "24.05.4");
    assert_eq!(resulting_mib(&result), 32_768);
    assert_finding(&result, "peak-includes-cache", "no_file_cache");
    // These two count only resident memory, so the job really is about to be killed.
    assert!(resulting_mib(&advice_under("cgroup", "22.05.8")) > 32_768);
    assert!(resulting_mib(&advice_under("linux", "24.05.4")) > 32_768);
}

#[test]
fn a_rise_in_the_usual_peak_does_not_forget_the_rare_large_tasks() {
    let run = |hour: u64| {
        let peak_mib = match hour {
            100.. => 1500,
            _ if hour % 20 == 7 => 30_000,
            _ => 1000,
        };
        let mut run = run_of("w", peak_mib, 1);
        run.started_at += Duration::from_hours(hour);
        run
    };
    assert!(mib_after(64_000, (0..120).map(run).collect()) > 30_000);
}

#[test]
fn waiting_on_an_overloaded_host_raises_nothing() {
    let run = |hour| {
        let mut run = limited_run(hour, 1000, 1200);
        let cores = MilliCpu(90);
        run.cpu.mean = Some(cores);
        run.cpu.levels = vec![CpuLevel {
            cores,
            duration: run.duration,
        }];
        run.cpu.waited = Some(Millis(run.duration.0 * 17 / 10));
        run
    };
    let result = advice_for(1200, "work", (0..5).map(run).collect());
    assert_eq!(result["status"], "keep", "{result}");
    assert_finding(&result, "host-overloaded", "5 runs waited");
}

#[test]
fn one_small_success_does_not_clear_the_harm_to_the_rest_of_its_array() {
    let thrashing = |mut run: Profile| {
        run.memory.refaults = Some(Bytes::mib(90_000));
        run
    };
    for harm in [failed, thrashing] {
        for small_task in [0, 10, 19] {
            let mut runs: Vec<_> = (0..5).map(|hour| limited_run(hour, 549, 8192)).collect();
            for task in 0..20 {
                let mut run = limited_run(10 + task, 300, 2000);
                run.job_id = Some(Name::fit("array"));
                run.task_id = Some(Name::fit(&task.to_string()));
                runs.push(if task == small_task { run } else { harm(run) });
            }
            let sandbox = Sandbox::new().with_runs(runs.clone());
            sandbox.recommend("verify").exits(1);
            assert_eq!(mib_after(2000, runs), 8192);
        }
    }
}

#[test]
fn an_old_small_test_does_not_vouch_for_a_low_limit() {
    let mut runs = vec![limited_run(0, 100, 700)];
    runs.extend((1..6).map(|hour| limited_run(hour, 549, 8192)));
    runs.extend((6..9).map(|hour| failed(limited_run(hour, 300, 1003))));
    assert_eq!(mib_after(1003, runs), 8192);
}

#[test]
fn successes_with_no_limit_count_as_a_recovery() {
    let mut runs = vec![limited_run(0, 549, 8192)];
    runs.extend((1..3).map(|hour| failed(limited_run(hour, 10, 200))));
    runs.extend((3..33).map(|hour| without_limit(limited_run(hour, 549, 8192))));
    assert!(mib_after(1200, runs) <= 1200);
}

#[test]
fn an_untried_request_that_would_starve_a_default_heap_is_raised() {
    let runs = (0..5).map(|hour| without_limit(jvm_run(hour, 32_768)));
    assert!(mib_after(1003, runs.collect()) >= 8 * 300);
}

#[test]
fn a_large_node_heap_keeps_the_limit_that_allows_it() {
    let run = |hour| {
        let mut run = limited_run(hour, 3000, 16_384);
        run.memory.heap = Some(Heap {
            runtime: Runtime::Node,
            limit_percent: Some(50),
            ..Heap::default()
        });
        run
    };
    assert_eq!(mib_after(16_384, (0..20).map(run).collect()), 16_384);
}
