//! This benchmark fits the memory model's constants with each source of traces left out in turn,
//! and scores that source with the result. It shows what to expect on work that the model has not
//! seen.
//!
//! Each argument is a trace CSV. Files whose names begin with the same letters, such as
//! `op-batch.csv` and `op-label.csv`, belong to one source.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    env,
    path::Path,
    thread,
};

use snugfit_engine::{
    evaluate::{Backtest, Task, introduce_peers},
    sizing::{Calibration, Goal, Policy},
};
use snugfit_proto::{Bytes, Name, Outcome, PeakBasis, Profile, Workload};
use support::noise;

const CANDIDATES: u64 = 120;
/// A candidate's constants lie within this factor of the shipped ones. Those are no candidate,
/// because they were chosen with every trace in view.
const SEARCH_FACTOR: f64 = 2.0;
/// The fit takes the candidate with the least waste among those whose `safe` policy fails at most
/// this share of first attempts.
const MAX_FAILED: f64 = 0.003;
/// The fit also requires that failures stay below this multiple of the stated risk.
const MAX_FAILED_PER_RISK: f64 = 1.5;

/// Each case has a title, a policy, and whether the input sizes are known.
const CASES: [(&str, Policy, bool); 3] = [
    ("`safe`, no input sizes", Policy::Safe, false),
    ("`safe`, with input sizes", Policy::Safe, true),
    ("`thrifty`, with input sizes", Policy::Thrifty, true),
];

struct Trace {
    source: String,
    runs: Vec<Profile>,
}

/// The result of one case on one trace.
#[derive(Clone, Copy)]
struct Score {
    /// The waste as a share of KRR's under `safe`, and of the best other rule's under `thrifty`.
    waste: f64,
    failed_share: f64,
    failed: f64,
    /// The sum of the stated risks, which is the number of failures that was foretold.
    foretold: f64,
}

fn read_trace(path: &Path) -> Trace {
    let name = path.file_name().unwrap().to_str().unwrap();
    let mut rows = csv::Reader::from_path(path).unwrap();
    let runs = rows.deserialize().map(|row| run_from(&row.unwrap()));
    Trace {
        source: name.chars().take_while(char::is_ascii_alphabetic).collect(),
        runs: runs.collect(),
    }
}

fn run_from(row: &BTreeMap<String, String>) -> Profile {
    let text = |column: &str| row.get(column).filter(|text| !text.is_empty());
    let number = |column: &str| text(column).map(|text| text.parse::<f64>().unwrap());
    let size = |column: &str| number(column).map(|size| Bytes(size as u64));
    let start = text("started_at").map(|text| text.parse().unwrap());
    let mut run = Profile {
        workload: Workload::named(None, &row["workload"]),
        job_id: text("job_id").map(|id| Name::fit(id)),
        started_at: start.unwrap_or_default(),
        duration: number("duration_s").unwrap().into(),
        outcome: Outcome::Succeeded,
        input: size("input_bytes"),
        ..Profile::default()
    };
    run.memory.peak = size("peak_memory_bytes");
    run.memory.peak_basis = PeakBasis::Need;
    run.cpu.mean = number("cpu_cores_mean").map(Into::into);
    run.allowance.requested_memory = size("requested_memory_bytes");
    run.allowance.requested_cpus = number("requested_cpus").map(Into::into);
    run
}

fn candidate(seed: u64) -> Calibration {
    let mut draws = seed * 16..;
    let mut near = |value: f64| {
        let uniform = noise(draws.next().unwrap()) as f64 / u64::MAX as f64;
        value * SEARCH_FACTOR.powf(2.0 * uniform - 1.0)
    };
    let shipped = Calibration::FITTED;
    Calibration {
        default_spread: near(shipped.default_spread),
        prior_jobs: near(shipped.prior_jobs),
        prior_share_with_input: near(shipped.prior_share_with_input),
        scale_per_spread: near(shipped.scale_per_spread),
        scale_decay: near(shipped.scale_decay),
        least_scale: near(shipped.least_scale),
        task_exponent: near(shipped.task_exponent),
        failure_in_tasks: near(shipped.failure_in_tasks),
        thrifty_record_weight: near(shipped.thrifty_record_weight),
    }
}

fn score(trace: &Trace, goal: Goal, has_inputs: bool) -> Score {
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for (row, run) in trace.runs.iter().enumerate() {
        let mut run = run.clone();
        run.input.take_if(|_| !has_inputs);
        let task = Task::new(&run, row);
        workloads.entry(run.workload).or_default().push(task);
    }
    introduce_peers(&mut Vec::from_iter(workloads.values_mut()));
    let (mut backtest, mut foretold) = (Backtest::new(goal), 0.0);
    for tasks in workloads.into_values() {
        let Ok(()) = backtest.replay(tasks, |_, advice| {
            foretold += advice.risk.unwrap_or_default();
            Ok::<_, Infallible>(())
        });
    }
    let rivals = backtest.scores().skip(1);
    let rivals = rivals.filter(|rival| goal.policy == Policy::Thrifty || rival.rule == "krr");
    let least_waste = rivals.map(|rival| rival.waste_gib_hours).reduce(f64::min);
    let failed = backtest.ours.failed_first_attempts as f64;
    Score {
        waste: backtest.ours.waste_gib_hours / least_waste.unwrap(),
        failed_share: failed / backtest.ours.tasks as f64,
        failed,
        foretold,
    }
}

/// Returns the scores of every case on each trace.
fn score_all(traces: &[Trace], calibration: Calibration) -> Vec<[Score; 3]> {
    let calibration = Box::leak(Box::new(calibration));
    let goal = |policy| Goal {
        policy,
        calibration,
        ..Goal::default()
    };
    let on_trace = |trace| CASES.map(|(_, policy, inputs)| score(trace, goal(policy), inputs));
    thread::scope(|scope| {
        let threads = traces.iter().map(|trace| scope.spawn(|| on_trace(trace)));
        let threads = Vec::from_iter(threads);
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// Returns the geometric mean of one case's waste, its mean share of failures, and their totals.
fn summary(scores: &[[Score; 3]], case: usize) -> Score {
    let sum = |term: fn(Score) -> f64| scores.iter().map(|all| term(all[case])).sum::<f64>();
    let count = scores.len() as f64;
    Score {
        waste: (sum(|score| score.waste.ln()) / count).exp(),
        failed_share: sum(|score| score.failed_share) / count,
        failed: sum(|score| score.failed),
        foretold: sum(|score| score.foretold),
    }
}

/// Returns a number that is lowest for the best candidate.
fn loss(scores: &[[Score; 3]]) -> f64 {
    let mut loss = 0.0;
    for (case, (_, policy, _)) in CASES.into_iter().enumerate() {
        let score = summary(scores, case);
        loss += score.waste.ln();
        let is_too_risky =
            score.failed_share > MAX_FAILED || score.failed > MAX_FAILED_PER_RISK * score.foretold;
        if policy == Policy::Safe && is_too_risky {
            loss += 100.0;
        }
    }
    loss
}

fn print_rows(constants: &str, scores: &[[Score; 3]]) {
    for (case, (title, ..)) in CASES.into_iter().enumerate() {
        let score = summary(scores, case);
        println!(
            "| {constants} | {title} | {:.2} | {:.2}% | {:.2} |",
            score.waste,
            score.failed_share * 100.0,
            score.failed / score.foretold
        );
    }
}

fn main() {
    let paths = env::args().filter(|word| word.ends_with(".csv"));
    let traces = Vec::from_iter(paths.map(|path| read_trace(path.as_ref())));
    let sources = BTreeSet::from_iter(traces.iter().map(|trace| &trace.source));
    assert!(sources.len() > 1, "give traces of at least two sources");
    println!("| constants | case | waste | failed | failed / foretold |");
    print_rows("as shipped", &score_all(&traces, Calibration::FITTED));

    let all = Vec::from_iter((0..CANDIDATES).map(|seed| score_all(&traces, candidate(seed))));
    let mut unseen = Vec::new();
    for source in sources {
        let part = |scores: &[[Score; 3]], is_left_out: bool| {
            let pairs = traces.iter().zip(scores);
            let kept = pairs.filter(|(trace, _)| (trace.source == *source) == is_left_out);
            Vec::from_iter(kept.map(|(_, scores)| *scores))
        };
        let loss_on_others = |scores: &&Vec<_>| loss(&part(scores, false));
        let best = all
            .iter()
            .min_by(|a, b| loss_on_others(a).total_cmp(&loss_on_others(b)));
        unseen.extend(part(best.unwrap(), true));
    }
    print_rows("fitted without the source", &unseen);
}
