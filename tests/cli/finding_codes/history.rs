//! These cases cover the findings about the recorded runs that advice rests on.

use std::time::Duration;

use snugfit_proto::{Bytes, CpuLevel, Method, MilliCpu, Millis, Name, Outcome, Profile};

use super::job::{Job, gcp, slurm};
use crate::support::{Sandbox, jobs::runs, run_of};

/// Returns a job that requests 4 CPUs and 8000 MiB, and has no runs.
pub(super) fn job() -> Job {
    gcp("cpuMilli: 4000, memoryMib: 8000", "", "")
}

/// Returns [`job`] with four successful runs of 1000 MiB and 1 CPU, each altered by `alter`.
pub(super) fn job_with_runs(alter: impl Fn(&mut Profile)) -> Job {
    let mut runs = runs(1000, 1);
    runs.iter_mut().for_each(alter);
    job().with_runs(runs)
}

fn fail(run: &mut Profile) {
    run.outcome = Outcome::Failed;
    run.memory.peak_is_lower_bound = true;
}

fn kill_at_request(run: &mut Profile) {
    run.outcome = Outcome::OutOfMemory;
    run.memory.peak = Some(Bytes::mib(8000));
    run.allowance.limit_memory = run.memory.peak;
}

/// Returns hourly runs whose peaks fall to a tenth partway through.
fn runs_with_falling_peaks() -> Vec<Profile> {
    let run = |hour: u64| {
        let level = if hour < 15 { 6000 } else { 600 };
        let mut run = run_of("w", level + hour, 1);
        run.started_at += Duration::from_hours(hour);
        run
    };
    (0..45).map(run).collect()
}

/// Returns runs of one hour that keep 8 CPUs busy for only the first minute.
fn runs_with_cpu_burst() -> Vec<Profile> {
    let level = |cpus, minutes: u64| CpuLevel {
        cores: MilliCpu::cpus(cpus),
        duration: Millis(minutes * 60_000),
    };
    let mut runs = runs(1000, 1);
    for run in &mut runs {
        run.cpu.levels = vec![level(1, 59), level(8, 1)];
    }
    runs
}

cases! {
    no_history: error, "no runs",
        job().advise("");
    only_lower_bounds: error, "the runs show only the least that a task needs",
        job_with_runs(fail).advise("");
    memory_lower_bound: note, "runs that were cut short may have needed more",
        job_with_runs(fail).advise("--cpus 2");
    out_of_memory: warning, "a run was killed at 8000 MiB",
        job_with_runs(kill_at_request).advise("");
    no_headroom: warning, "adds no headroom to --memory",
        job().advise("--memory 2G --cpus 2");
    below_measured_peak: warning, "less than the 1000 MiB that a run has reached",
        job().with_runs(runs(1000, 1)).advise("--memory 500M --cpus 2");
    calls_unknown: warning, "no given file calls this task",
        Sandbox::new()
            .with("tasks.wdl", "version 1.0\ntask w { runtime { memory: '9 GiB' } }\n")
            .with_runs(runs(1000, 1))
            .recommend("tasks.wdl --format json")
            .json();
    few_runs: note, "this rests on few jobs",
        job().with_runs(vec![run_of("w", 1000, 1)]).advise("");
    brief_runs: warning, "no run lasted a second",
        job_with_runs(|run| run.duration = Millis(500)).advise("");
    no_cgroup: note, "measured without a cgroup",
        job_with_runs(|run| run.method = Method::Proc).advise("");
    peak_may_be_missed: note, "a brief peak may have been missed",
        job_with_runs(|run| run.memory.peak_may_be_missed = true).advise("");
    workload_changed: note, "the peaks have moved to another level",
        job().with_runs(runs_with_falling_peaks()).advise("");
    needs_retries: warning, "only the first attempt is written",
        job().with_runs(runs(1000, 1)).advise("--policy thrifty");
    input_unknown: warning, "no run has an input size",
        job().with_runs(runs(1000, 1)).advise("--input-bytes 1GiB");
    input_novel: warning, "over twice the largest that a run has had",
        job_with_runs(|run| run.input = Some(Bytes::mib(100))).advise("--input-bytes 1GiB");
    leftover_memory: note, "of its leftover memory for free",
        job().with_runs(runs(1000, 1)).advise("--cpus 4 --machine n2-standard-4");
    reported_memory: note, "too far off to believe",
        job_with_runs(|run| {
            run.machine.machine_type = Some(Name::fit("n2-standard-4"));
            run.machine.memory_total = Some(Bytes::mib(4000));
        })
        .advise("--machine n2-standard-4");

    cpu_at_limit: note, "so CPUs are not lowered",
        job_with_runs(|run| run.allowance.limit_cpus = Some(MilliCpu::cpus(1))).advise("");
    cpu_out_of_reach: note, "more than any machine that the job may use",
        job().with_runs(runs(1000, 40)).advise("--machine n2-standard-4");
    near_time_limit: warning, "the slowest task would take about",
        slurm("-c 8 --mem=8G --time=70", "work")
            .with_runs(runs_with_cpu_burst())
            .advise("--memory 2G --cpus 2");
}
