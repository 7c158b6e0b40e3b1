//! This benchmark times whole `recommend` calls on the full catalog. It prints the last table of
//! `docs/figures.md`.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use support::{Sandbox, jobs::gcp_job, run_of};

const CALLS: usize = 100;
const CASES: [(&str, &str); 7] = [
    (
        "GCP, 5,000 small tasks, any family",
        "many.yaml --memory 700M --cpus 0.25 --families any",
    ),
    (
        "GCP, reservations",
        "render.json --context reservations.json --memory 30000M --region us-central1",
    ),
    (
        "AWS, any family",
        "job-definition.json compute-environment.json --memory 128G --families any",
    ),
    ("Ray", "cluster.yaml --unit head_gpu --memory 24G"),
    (
        "`check` of all three",
        "check etl.yaml job-definition.json compute-environment.json cluster.yaml",
    ),
    (
        "`machines --all`, AWS",
        "machines --platform aws-batch --all --memory 1G",
    ),
    (
        "GCP, from 100 runs in the local store",
        "many.yaml --workload w",
    ),
];

fn main() {
    println!("| call | median, ms | 95th percentile |\n| --- | --: | --: |");
    for (title, words) in CASES {
        let sandbox = Sandbox::new().with("many.yaml", gcp_job("", "taskCount: 5000", ""));
        let sandbox = ["gcp-batch", "aws-batch", "ray"]
            .into_iter()
            .fold(sandbox, Sandbox::with_examples);
        if words.contains("--workload") {
            sandbox.spool((0..100).map(|index| run_of("w", 500 + index, 1)));
        }
        let time = || {
            let start = Instant::now();
            sandbox.recommend(words).exits(0);
            start.elapsed().as_secs_f64() * 1000.0
        };
        // The first call moves the spool into the store.
        let mut times: Vec<f64> = std::iter::repeat_with(time).take(CALLS + 1).collect();
        times.remove(0);
        times.sort_by(f64::total_cmp);
        println!(
            "| {title} | {:.1} | {:.1} |",
            times[CALLS / 2],
            times[CALLS * 95 / 100]
        );
    }
}
