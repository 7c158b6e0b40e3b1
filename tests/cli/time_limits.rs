//! These tests cover advice on time limits, on every platform that has them. Unless a test says
//! otherwise, each run takes an hour.

use serde_json::Value;
use snugfit_proto::{CpuLevel, MilliCpu, Millis, Outcome, Profile};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, definition, faults, runs},
};

const FLAGS: &str = "job.yaml --workload w --consumable yes";
/// Four runs of an hour call for 1h × (1 + 15% + 300% / √4) + 10 s, rounded up to minutes.
const ADVISED_S: u64 = 160 * 60;

/// Returns a job of 8 CPUs for each platform, with a limit of so many minutes.
fn files(minutes: u32) -> [String; 5] {
    let seconds = minutes * 60;
    let mut aws = definition(8.0, 9000);
    aws["timeout"]["attemptDurationSeconds"] = seconds.into();
    let gcp = |limit: String| {
        let resources = "computeResource: {cpuMilli: 8000, memoryMib: 9000}";
        format!("taskGroups: [{{taskSpec: {{{resources}, maxRunDuration: {limit}}}}}]\n")
    };
    [
        aws.to_string(),
        gcp(format!("{seconds}s")),
        gcp(format!("{{seconds: {seconds}}}")),
        format!("#!/bin/sh\n#SBATCH -c8 --mem=9000M -t {minutes}\n"),
        format!("#!/bin/sh\n#$ -pe smp 8 -l mem_free=1G,h_rt={seconds}\n"),
    ]
}

fn advise(file: &str, runs: Vec<Profile>, flags: &str) -> Value {
    let sandbox = Sandbox::new().with("job.yaml", file).with_runs(runs);
    sandbox.advise(&format!("{FLAGS} {flags}"))
}

fn limit_s(result: &Value) -> &Value {
    &result["recommended"]["time_limit_s"]
}

fn ended(outcome: Outcome, exit_code: Option<i32>) -> Vec<Profile> {
    let end = |run| Profile {
        outcome,
        exit_code,
        ..run
    };
    runs(1000, 8).into_iter().map(end).collect()
}

#[test]
fn a_limit_is_lowered_only_on_request() {
    for file in files(1440) {
        let kept = advise(&file, runs(1000, 8), "");
        assert_eq!(limit_s(&kept), 86_400, "{file}");
        assert_eq!(kept["evidence"]["time_limit_s"], ADVISED_S);
        assert_finding(&kept, "time-limit-generous", "2h40m");

        let lowered = advise(&file, runs(1000, 8), "--resources time");
        assert_eq!(limit_s(&lowered), ADVISED_S, "{file}");
        let memory = |plan: &str| lowered[plan]["memory_mib"].as_u64();
        assert!(memory("recommended") >= memory("current"), "{lowered}");
    }
}

#[test]
fn a_stated_limit_needs_no_runs() {
    for file in files(60) {
        let result = advise(&file, vec![], "--time 2H30m");
        assert_eq!(limit_s(&result), 9000, "{file}");
        assert_eq!(result["edits"].as_array().unwrap().len(), 1, "{result}");
    }
}

#[test]
fn a_timeout_raises_the_limit_and_leaves_the_memory() {
    for file in files(60) {
        let result = advise(&file, ended(Outcome::TimedOut, None), "");
        assert_eq!(limit_s(&result), 3 * 3600, "{file}");
        assert_eq!(result["edits"].as_array().unwrap().len(), 1, "{result}");
        assert_eq!(faults(&result), "warning:timed-out");
    }
}

#[test]
fn a_signal_at_the_limit_is_a_timeout_and_one_before_it_is_not() {
    for (minutes, timed_out) in [(60, 4), (120, 0)] {
        for file in files(minutes) {
            let sandbox = Sandbox::new()
                .with("job.yaml", &file)
                .with_runs(ended(Outcome::Failed, Some(137)));
            let advice = sandbox.recommend(&format!("{FLAGS} --format json"));
            let result = advice.result();
            assert_eq!(result["evidence"]["timed_out"], timed_out, "{file}");
            assert_eq!(limit_s(&result) == 3 * 3600, timed_out > 0, "{file}");
        }
    }
}

#[test]
fn a_long_run_that_failed_keeps_the_limit_from_being_lowered() {
    let mut history = runs(1000, 8);
    history[0].outcome = Outcome::Failed;
    history[0].duration = Millis(2 * 3_600_000);
    for file in files(1440) {
        let result = advise(&file, history.clone(), "--resources memory,cpu,time");
        assert_eq!(limit_s(&result), 86_400, "{file}");
    }
}

#[test]
fn the_limit_allows_for_fewer_cpus() {
    // An hour, of which a fifth is on eight CPUs, takes 72 minutes on four.
    let level = |cpus, minutes: u64| CpuLevel {
        cores: MilliCpu::cpus(cpus),
        duration: Millis(minutes * 60_000),
    };
    let mut history = runs(100, 1);
    for run in &mut history {
        run.cpu.levels = vec![level(1, 48), level(8, 12)];
    }
    for file in files(1440) {
        let flags = "--max-slowdown 25% --resources memory,cpu,time";
        let result = advise(&file, history.clone(), flags);
        assert_eq!(result["recommended"]["cpu_milli"], 4000);
        assert_eq!(limit_s(&result), 191 * 60, "{file}");
    }
}

#[test]
fn a_script_keeps_the_form_of_its_limit() {
    for (old, new) in [
        ("#SBATCH --time=60", "#SBATCH --time=1590"),
        ("#SBATCH -t 10:00", "#SBATCH -t 26:30:00"),
        ("#SBATCH --time 2-0", "#SBATCH --time 1-02:30:00"),
        ("#SBATCH --time=UNLIMITED", "#SBATCH --time=26:30:00"),
        ("#SBATCH -J w", "#SBATCH -J w\n#SBATCH --time=26:30:00"),
        ("#$ -l h_rt=3600", "#$ -l h_rt=95400"),
        ("#$ -N w", "#$ -N w\n#$ -l h_rt=26:30:00"),
        (
            "#$ -l h_rt=1:00:00,s_rt=0:55:00",
            "#$ -l h_rt=26:35:00,s_rt=26:30:00",
        ),
    ] {
        let script = |directive| format!("#!/bin/sh\n{directive}\nwork\n");
        let sandbox = Sandbox::new().with("job.sh", script(old));
        sandbox.advise("job.sh --time 1d2h30m");
        assert_eq!(sandbox.read("job.sh"), script(new));
    }
}

#[test]
fn a_limit_outside_the_platforms_bounds_is_reported_and_never_written() {
    let mut job = definition(1.0, 2000);
    job["timeout"]["attemptDurationSeconds"] = 30.into();
    let sandbox = Sandbox::new().with("job.json", job);
    assert_eq!(faults(&sandbox.check("job.json")), "error:time-limit");
    let result = sandbox.advise("job.json --time 10s");
    assert_eq!(limit_s(&result), 60);
    assert_finding(&result, "time-limit-tight", "the platform allows");
}

#[test]
fn a_duration_without_units_is_refused() {
    let sandbox = Sandbox::new().with("job.json", definition(1.0, 2000));
    for flag in ["--time 90", "--time 10:00", "--time 0s", "--time 900d"] {
        let refused = sandbox.recommend(&format!("job.json {flag}"));
        refused.exits(2).says("such as 90m");
    }
    let refused = sandbox.recommend("job.json --resources memory,wall");
    refused.exits(2).says("memory, cpu, time, disk or gpu");
}

#[test]
fn a_timeout_never_puts_a_limit_on_an_unlimited_job() {
    for directive in [
        "#SBATCH --mem=9G --time=UNLIMITED",
        "#SBATCH --mem=9G -t 0",
        "#$ -l mem_free=9G,h_rt=INFINITY",
    ] {
        let script = format!("#!/bin/sh\n{directive}\n");
        let result = advise(&script, ended(Outcome::TimedOut, None), "--cpus 1");
        assert!(limit_s(&result).is_null(), "{result}");
    }
}

#[test]
fn a_timeout_keeps_memory_from_being_lowered() {
    let mut history = runs(1000, 8);
    history[0].started_at += std::time::Duration::from_hours(9);
    history[0].duration = Millis(6 * 3_600_000);
    history[0].outcome = Outcome::TimedOut;
    for file in files(360) {
        let result = advise(&file, history.clone(), "");
        let memory = |plan: &str| result[plan]["memory_mib"].as_u64();
        assert!(memory("recommended") >= memory("current"), "{result}");
    }
}

#[test]
fn asking_only_about_time_edits_nothing_else() {
    let without_memory = "#!/bin/sh\n#SBATCH -c8 -t 1440\n".to_owned();
    for file in files(1440).into_iter().chain([without_memory]) {
        let result = advise(&file, runs(1000, 1), "--resources time");
        assert_eq!(result["edits"].as_array().unwrap().len(), 1, "{result}");
    }
}

#[test]
fn the_limit_of_a_part_or_a_placeholder_is_named_after_a_timeout() {
    let gcp = |settings| format!("taskGroups: [{{taskSpec: {{{settings}}}}}]\n");
    for (file, code, words) in [
        (
            gcp("maxRunDuration: 9000s, runnables: [{script: {text: a}, timeout: 3600s}]"),
            "time-limit-tight",
            "its own time limit of 1h",
        ),
        (
            "#!/bin/sh\n#SBATCH --mem=9G -t 60\nsrun --time=60 work\n".into(),
            "time-limit-tight",
            "its own time limit of 1h",
        ),
        (gcp("maxRunDuration: '${T}s'"), "placeholder", "10800s"),
    ] {
        let result = advise(&file, ended(Outcome::TimedOut, None), "");
        assert_finding(&result, code, words);
    }
}

#[test]
fn a_submissions_limit_is_edited_in_the_submission() {
    let timeout = r#""timeout": {"attemptDurationSeconds": 3600}"#;
    let submission = format!(r#"{{"jobName": "j", "jobDefinition": "w", {timeout}}}"#);
    let sandbox = Sandbox::new()
        .with("job.json", definition(8.0, 9000))
        .with("submit.json", submission)
        .with_runs(ended(Outcome::TimedOut, None));
    sandbox.recommend("job.json submit.json --write").exits(0);
    assert!(sandbox.read("submit.json").contains("10800"));
    sandbox.recommend("submit.json --time 5h --write").exits(0);
    assert!(sandbox.read("submit.json").contains("18000"));
}

#[test]
fn a_trial_that_was_stopped_is_no_reason_for_a_time_limit() {
    let mut history = runs(1000, 8);
    let trial = &mut history[0];
    (trial.outcome, trial.attempt) = (Outcome::TimedOut, Some(1));
    trial.allowance.limit_memory = Some(snugfit_proto::Bytes::mib(1500));
    trial.allowance.requested_memory = trial.allowance.limit_memory;
    let result = advise("#!/bin/sh\n#SBATCH -c8 --mem=9G\n", history, "");
    assert!(limit_s(&result).is_null(), "{result}");
}
