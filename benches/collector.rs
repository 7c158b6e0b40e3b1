//! This benchmark times the collector on sled, through real gRPC. It prints a table of
//! `docs/figures.md`. An argument sets how many profiles to store; the default is a million.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs::File,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use prost::Message;
use snugfit_proto::{
    MAX_BATCH, Profile, Store, WorkloadSummary,
    v1::{self, Verdict, collector_client::CollectorClient},
};
use support::{Collector, Sandbox, jobs::gcp_job, load::full_profile};
use tokio::task::JoinSet;

const AGENTS: usize = 1000;
const TIMED: u64 = 100_000;
const CALLS: usize = 40;

/// Returns one profile of a fleet in which a hundred jobs run at once, with a thousand tasks each.
/// A tenth of the profiles belong to the workload `large`, and a hundredth to `medium`.
fn profile(number: u64) -> Profile {
    let lane = number % 100;
    let task = number / 100;
    let workload = match lane {
        0..10 => "large".into(),
        10 => "medium".into(),
        _ => format!("w{}", lane + task / 1000 % 10 * 100),
    };
    full_profile(&workload, task / 1000 * 100 + lane, task)
}

/// Returns how many profiles a second sled alone stores, with the collector's keys, values and
/// syncs. The batches are built before the timing starts.
fn bare_rate(sandbox: &Sandbox) -> f64 {
    let numbers = Vec::from_iter(0..TIMED);
    let batches = numbers.chunks(MAX_BATCH).map(|numbers| {
        let mut batch = sled::Batch::default();
        for run in numbers.iter().copied().map(profile) {
            let tail = [
                &run.started_at.as_millisecond().to_be_bytes(),
                run.id.as_str().as_bytes(),
            ]
            .concat();
            let name = &run.workload.name;
            let job = run.job_id.as_ref().unwrap();
            let mut summary = WorkloadSummary::default();
            let whole = v1::Profile::from(run.clone());
            summary.add(&run);
            batch.insert(format!("p{}", run.id).as_str(), whole.encode_to_vec());
            batch.insert(
                [format!("w\0{name}\0").as_bytes(), &tail].concat(),
                v1::Profile {
                    timeline: None,
                    ..whole
                }
                .encode_to_vec(),
            );
            batch.insert(
                [format!("j{job}\0").as_bytes(), &tail].concat(),
                run.id.as_str(),
            );
            batch.insert(
                format!("s\0{name}\0").as_str(),
                v1::WorkloadSummary::from(summary).encode_to_vec(),
            );
        }
        batch
    });
    let batches: Vec<_> = batches.collect();
    let tree = sled::Config::new()
        .path(sandbox.path("bare"))
        .cache_capacity(16 << 20)
        .open()
        .unwrap();
    let log = File::open(sandbox.path("bare/db")).unwrap();
    let start = Instant::now();
    for batch in batches {
        tree.apply_batch(batch).unwrap();
        tree.flush().unwrap();
        log.sync_data().unwrap();
    }
    TIMED as f64 / start.elapsed().as_secs_f64()
}

/// Sends the reports, and returns how many profiles were stored a second. Each agent has its own
/// connection, and sends one report at a time.
#[tokio::main(flavor = "current_thread")]
async fn ingest(
    url: &str,
    reports: impl Iterator<Item = Vec<v1::Profile>> + Send + 'static,
) -> f64 {
    let mut clients = Vec::new();
    for _ in 0..AGENTS {
        clients.push(CollectorClient::connect(url.to_owned()).await.unwrap());
    }
    let reports = Arc::new(Mutex::new(reports));
    let start = Instant::now();
    let agent = |mut client: CollectorClient<_>| {
        let reports = reports.clone();
        async move {
            let next = || reports.lock().unwrap().next();
            let mut sent = 0;
            while let Some(profiles) = next() {
                let answer = client.report(v1::ReportRequest { profiles }).await;
                let receipts = answer.unwrap().into_inner().receipts;
                assert!(
                    receipts
                        .iter()
                        .all(|receipt| receipt.verdict() == Verdict::Stored)
                );
                sent += receipts.len();
            }
            sent
        }
    };
    let sent: usize = JoinSet::from_iter(clients.into_iter().map(agent))
        .join_all()
        .await
        .into_iter()
        .sum();
    sent as f64 / start.elapsed().as_secs_f64()
}

fn time_reads(sandbox: &Sandbox, collector: &Collector, when: &str) {
    for (title, words) in [
        ("`list`", "list"),
        ("advice from a hundredth", "job.yaml --workload medium"),
        ("advice from a tenth", "job.yaml --workload large"),
    ] {
        let time = || {
            let start = Instant::now();
            sandbox
                .recommend(&format!("{words} {}", collector.flag()))
                .exits(0);
            start.elapsed().as_millis()
        };
        let mut times: Vec<_> = std::iter::repeat_with(time).take(CALLS).collect();
        times.sort();
        println!(
            "| {when}: {title} | median {} ms, slowest {} ms |",
            times[CALLS / 2],
            times[CALLS - 1]
        );
    }
}

fn main() {
    let total = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(1_000_000_u64);
    let sandbox = Sandbox::new().with("job.yaml", gcp_job("memoryMib: 16000", "", ""));
    println!(
        "| measure | result |\n| --- | --- |\n| A profile | {} bytes |",
        v1::Profile::from(profile(0)).encoded_len()
    );
    let bare = bare_rate(&sandbox);
    println!("| A bare sled loop | {bare:.0} a second |");
    let filled = |store, each: usize| {
        let collector = sandbox.collector(store);
        let numbers = Vec::from_iter(0..TIMED);
        let report = |numbers: &[u64]| numbers.iter().map(|&n| profile(n).into()).collect();
        let reports = Vec::from_iter(numbers.chunks(each).map(report));
        let rate = ingest(&collector.url, reports.into_iter());
        println!(
            "| From {AGENTS} agents, {each} in a report | {rate:.0} a second, or {:.2} of that |",
            rate / bare
        );
        collector
    };
    drop(filled("batched", 10));
    let collector = filled("store", 1);

    let client = collector.client();
    let start = Instant::now();
    for numbers in Vec::from_iter(TIMED..total).chunks(MAX_BATCH) {
        client
            .report(numbers.iter().copied().map(profile).collect())
            .unwrap();
    }
    println!(
        "| On to {total}, in batches | {:.0} a second |",
        (total - TIMED) as f64 / start.elapsed().as_secs_f64()
    );
    let resident = |collector: &Collector, key| collector.process.status(key) / 1024;
    println!(
        "| Resident | {} MiB, at most {} MiB |",
        resident(&collector, "VmRSS"),
        resident(&collector, "VmHWM")
    );
    println!(
        "| On disk | {} MiB |",
        sandbox.path("store/db").metadata().unwrap().len() >> 20
    );
    drop(collector);
    let start = Instant::now();
    let collector = sandbox.collector("store");
    println!(
        "| Open again after SIGKILL | {:.1} s |",
        start.elapsed().as_secs_f64()
    );

    time_reads(&sandbox, &collector, "Idle");
    let is_over = Arc::new(AtomicBool::new(false));
    let goes_on = {
        let is_over = is_over.clone();
        move |_: &u64| !is_over.load(Relaxed)
    };
    let more = (total..)
        .take_while(goes_on)
        .map(|number| vec![profile(number).into()]);
    thread::scope(|scope| {
        let agents = scope.spawn(|| ingest(&collector.url, more));
        time_reads(&sandbox, &collector, "During ingest");
        is_over.store(true, Relaxed);
        println!(
            "| That ingest | {:.0} a second, at most {} MiB resident |",
            agents.join().unwrap(),
            resident(&collector, "VmHWM")
        );
    });
}
