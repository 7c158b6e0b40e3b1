//! These tests cover the risk that advice states, and the evidence that it rests on.

use std::time::Duration;

use serde_json::Value;
use snugfit_proto::{Bytes, Name, Profile};

use crate::support::{
    Sandbox,
    jobs::{assert_finding, memory_mib, runs},
    noise, run_of,
};

fn sandbox(directive: &str, runs: Vec<Profile>) -> Sandbox {
    let script = format!("#!/bin/sh\n#SBATCH --mem=500G {directive}\nwork\n");
    Sandbox::new().with("job.sh", script).with_runs(runs)
}

fn advise(directive: &str, runs: Vec<Profile>, flags: &str) -> Value {
    sandbox(directive, runs).advise(&format!("job.sh --workload w {flags}"))
}

fn number(result: &Value, key: &str) -> f64 {
    result["evidence"][key].as_f64().unwrap()
}

/// Returns one run for each peak, an hour apart, in jobs of `tasks_per_job` tasks.
fn history(name: &str, peaks: impl IntoIterator<Item = u64>, tasks_per_job: u64) -> Vec<Profile> {
    let run = |(peak, index): (u64, u64)| {
        let mut run = run_of(name, peak, 1);
        run.started_at += Duration::from_hours(index + 1);
        run.job_id = Some(Name::fit(&(index / tasks_per_job).to_string()));
        run
    };
    peaks.into_iter().zip(0..).map(run).collect()
}

#[test]
fn the_risk_flag_sets_the_probability() {
    let mut last_mib = 0;
    for percent in [5.0, 1.0, 0.1] {
        let result = advise("", runs(8000, 1), &format!("--risk {percent}%"));
        let stated = number(&result, "risk") * 100.0;
        assert!((percent * 0.85..=percent).contains(&stated), "{result}");
        assert!(memory_mib(&result) > last_mib);
        last_mib = memory_mib(&result);
    }
}

#[test]
fn a_risk_that_is_ambiguous_or_meaningless_is_refused() {
    let sandbox = sandbox("", runs(8000, 1));
    for (flags, words) in [
        ("--risk 0.01", "0.01%"),
        ("--risk 0%", "from 0.01% to 50%"),
        ("--risk 1% --policy thrifty", "only to `--policy safe`"),
    ] {
        let refused = sandbox.recommend(&format!("job.sh --workload w {flags}"));
        refused.exits(2).says(words);
    }
}

#[test]
fn a_job_of_many_tasks_is_told_the_chance_that_any_needs_more() {
    let text = sandbox("--array=1-200", runs(8000, 1)).recommend("job.sh --workload w");
    let words = Vec::from_iter(text.stdout.split_whitespace()).join(" ");
    assert!(words.contains("about 1 task in"), "{words}");
    assert!(words.contains("that any of the 200 does is"), "{words}");
    let result = advise("--array=1-200", runs(8000, 1), "");
    assert!(number(&result, "job_risk") > 10.0 * number(&result, "risk"));
}

#[test]
fn many_jobs_allow_a_deeper_cut_than_many_tasks_of_one_job() {
    let [one_job, many_jobs] = [60, 1].map(|tasks| advise("", history("w", [8000; 60], tasks), ""));
    assert!(memory_mib(&one_job) > memory_mib(&many_jobs) * 3 / 2);
    assert_finding(&one_job, "few-runs", "9 more jobs with the same peak");
    assert_eq!(many_jobs["evidence"]["confidence"], "high");
}

#[test]
fn other_workloads_show_how_much_jobs_differ() {
    let [steady, varied] = [1, 8000].map(|range| {
        let mut all = history("w", [8000], 1);
        for peer in 0..8 {
            let peaks = (0..8).map(|job| 2000 + noise(peer * 8 + job) % range);
            all.extend(history(&format!("peer{peer}"), peaks, 1));
        }
        memory_mib(&advise("", all, "--risk 5%"))
    });
    assert!(steady * 5 / 4 < varied, "{steady} {varied}");
}

#[test]
fn a_cheap_task_gets_more_headroom_than_a_dear_one() {
    let [cheap, dear] = [200, 20_000].map(|peak| {
        let mut all = history("w", [peak; 4], 1);
        all.extend(history("other", [20_000; 4], 1));
        memory_mib(&advise("", all, "")) as f64 / peak as f64
    });
    assert!(cheap > 2.0 * dear, "{cheap} {dear}");
}

#[test]
fn peaks_that_follow_the_input_give_a_formula_that_covers_them() {
    let inputs_gib = [1, 9, 4, 2, 7, 3, 10, 5];
    let need_mib = |gib: u64| 500 + 2000 * gib;
    let mut runs = history("w", inputs_gib.map(need_mib), 1);
    for (run, gib) in runs.iter_mut().zip(inputs_gib) {
        run.input = Some(Bytes::mib(1024 * gib));
    }
    let result = advise("", runs, "");
    let term = |key: &str| result["evidence"]["memory_formula"][key].as_u64().unwrap();
    for gib in [1, 10, 30] {
        let request = term("fixed_mib") + term("mib_per_input_gib") * gib;
        assert!((need_mib(gib)..need_mib(gib) * 3 / 2).contains(&request));
    }
}

#[test]
fn one_job_is_one_job_however_many_tasks_it_has() {
    let [some, many] = [400, 1200].map(|tasks| {
        let peaks = vec![8000; tasks as usize];
        advise("", history("w", peaks, tasks), "")
    });
    assert_eq!(memory_mib(&some), memory_mib(&many));
    assert_ne!(many["evidence"]["confidence"], "high");
}
