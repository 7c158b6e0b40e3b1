//! This benchmark measures how often `recommend verify` is wrong about run time. It takes the paths
//! of trace CSVs in which nothing changed, pretends that each workload's request was cut at several
//! points, and counts the verdicts with and without an injected slow-down. It prints the table of
//! `docs/figures.md`.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

use std::{collections::BTreeMap, env, fs, path::Path};

use snugfit_engine::{
    evaluate::{ChangeStatus, Comparison},
    sizing::Goal,
};
use snugfit_proto::{Bytes, Millis, Name, Outcome, Profile};

/// A workload with fewer runs than this is left out.
const LEAST_RUNS: usize = 10;
/// The request is cut after these shares of a workload's runs.
const CUT_POINTS: [f64; 5] = [0.2, 0.35, 0.5, 0.65, 0.8];
/// The runs after the cut are made to take this many times as long.
const SLOWDOWNS: [f64; 3] = [1.0, 1.5, 3.0];

/// The verdicts on the pretended cuts. Each array has one count for each of [`SLOWDOWNS`].
#[derive(Default)]
struct Counts {
    cuts: u32,
    regressed: [u32; 3],
    held: [u32; 3],
}

impl Counts {
    fn add(&mut self, statuses: [ChangeStatus; 3]) {
        self.cuts += 1;
        for (index, status) in statuses.into_iter().enumerate() {
            self.regressed[index] += u32::from(status == ChangeStatus::Regressed);
            self.held[index] += u32::from(status == ChangeStatus::Held);
        }
    }

    fn percentages(&self, counts: [u32; 3]) -> String {
        let percent = |count| f64::from(count) / f64::from(self.cuts.max(1)) * 100.0;
        let cells = counts.map(|count| format!("{:.1}%", percent(count)));
        format!("{} | {}", self.cuts, cells.join(" | "))
    }
}

fn main() {
    // Cargo adds the flag `--bench` to the arguments.
    let paths: Vec<_> = env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with("--"))
        .collect();
    if paths.is_empty() {
        println!("usage: cargo bench --bench verify -- TRACE.csv...");
        return;
    }
    println!("| Trace | Cuts | False alarms | 1.5 times caught | 3 times caught |");
    println!("|---|--:|--:|--:|--:|");
    let mut total = Counts::default();
    for path in paths.iter().map(Path::new) {
        let mut counts = Counts::default();
        for runs in read_trace(path).values() {
            if runs.len() < LEAST_RUNS {
                continue;
            }
            for share in CUT_POINTS {
                let cut = (runs.len() as f64 * share) as usize;
                let statuses = SLOWDOWNS.map(|slowdown| status_after_cut(runs, cut, slowdown));
                counts.add(statuses);
                total.add(statuses);
            }
        }
        if counts.cuts > 0 {
            let name = path.file_stem().unwrap().display();
            println!("| {name} | {} |", counts.percentages(counts.regressed));
        }
    }
    println!("| All | {} |", total.percentages(total.regressed));
    println!("\nCalled held: {}", total.percentages(total.held));
}

/// Halves the request of the runs from index `cut` on, slows them down, and returns the verdict.
fn status_after_cut(runs: &[Profile], cut: usize, slowdown: f64) -> ChangeStatus {
    let mut runs = runs.to_vec();
    for (index, run) in runs.iter_mut().enumerate() {
        run.allowance.requested_memory = Some(Bytes::mib(2048));
        if index >= cut {
            run.allowance.requested_memory = Some(Bytes::mib(1024));
            run.duration = Millis::from(f64::from(run.duration) * slowdown);
        }
    }
    runs.reverse();
    match Comparison::from_runs(&runs, Goal::default().max_slowdown) {
        Some(comparison) => comparison.status,
        None => ChangeStatus::NoChange,
    }
}

/// Returns each workload's runs in the order of submission. The trace's cells must not be quoted.
fn read_trace(path: &Path) -> BTreeMap<String, Vec<Profile>> {
    let text = fs::read_to_string(path).unwrap();
    let mut lines = text.lines();
    let titles: Vec<_> = lines.next().unwrap().split(',').collect();
    let mut workloads = BTreeMap::<String, Vec<Profile>>::new();
    for line in lines {
        let mut cells: BTreeMap<_, _> = titles.iter().copied().zip(line.split(',')).collect();
        cells.retain(|_, cell| !cell.is_empty());
        let number = |title| cells.get(title).map(|cell| cell.parse::<f64>().unwrap());
        let started_at = cells.get("started_at").map(|cell| cell.parse().unwrap());
        let mut run = Profile {
            job_id: cells.get("job_id").map(|id| Name::fit(id)),
            started_at: started_at.unwrap_or_default(),
            duration: number("duration_s").unwrap().into(),
            input: number("input_bytes").map(|bytes| Bytes(bytes as u64)),
            outcome: Outcome::Succeeded,
            ..Profile::default()
        };
        run.memory.peak = number("peak_memory_bytes").map(|bytes| Bytes(bytes as u64));
        let runs = workloads.entry(cells["workload"].into()).or_default();
        runs.push(run);
    }
    for runs in workloads.values_mut() {
        runs.sort_by_key(|run| run.started_at);
        let mut first_of_job = BTreeMap::new();
        for (position, run) in runs.iter().enumerate() {
            first_of_job.entry(run.job_id.clone()).or_insert(position);
        }
        runs.sort_by_key(|run| first_of_job[&run.job_id]);
    }
    workloads
}
