//! The memory, the disk space and the speed of reads with a large sled store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use prost::Message;
use snugfit_proto::{MAX_BATCH, Store, Upkeep, read_all, v1};

use crate::{
    fleet::{ingest, profile, report},
    support::{Collector, Sandbox, jobs::gcp_job},
};

pub(crate) fn run(total: u64) {
    let sandbox = Sandbox::new().with("job.yaml", gcp_job("memoryMib: 16000", "", ""));
    let encoded = v1::Profile::from(profile(total / 2)).encoded_len() as u64;
    println!("| measure | result |\n| A profile | {encoded} bytes |");
    let print_disk = |when: &str, profiles: u64| {
        let used = sandbox.shell("du -s -B1 store | cut -f1").stdout;
        let used: u64 = used.trim().parse().unwrap();
        let ratio = used as f64 / (encoded * profiles) as f64;
        println!(
            "| On disk {when} | {} MiB, or {ratio:.2} times their size |",
            used >> 20
        );
    };

    let collector = sandbox.collector("store");
    let client = collector.client();
    let start = Instant::now();
    for numbers in Vec::from_iter(0..total).chunks(MAX_BATCH) {
        client
            .report(numbers.iter().copied().map(profile).collect())
            .unwrap();
    }
    let rate = total as f64 / start.elapsed().as_secs_f64();
    println!("| One client stores {total} in batches | {rate:.0} a second |");
    print_resident(&collector);
    print_disk("before compaction", total);
    time_reads(&sandbox, &collector, "Idle");
    time_reads_during_ingest(&sandbox, &collector, total);

    drop(collector);
    let start = Instant::now();
    let collector = sandbox.collector("store");
    println!(
        "| Open again after SIGKILL | {:.1} s |",
        start.elapsed().as_secs_f64()
    );

    let client = collector.client();
    let stored = read_all(usize::MAX, |cursor| client.workloads(cursor)).unwrap();
    let stored: u64 = stored.iter().map(|summary| summary.runs).sum();
    let start = Instant::now();
    client.compact().unwrap();
    println!(
        "| Compacting {stored} | {:.0} s |",
        start.elapsed().as_secs_f64()
    );
    print_resident(&collector);
    print_disk("after compaction", stored);
}

fn print_resident(collector: &Collector) {
    let [now, peak] = ["VmRSS", "VmHWM"].map(|key| collector.process.status(key) / 1024);
    println!("| Resident | {now} MiB, at most {peak} MiB |");
}

fn time_reads_during_ingest(sandbox: &Sandbox, collector: &Collector, first_number: u64) {
    let is_over = Arc::new(AtomicBool::new(false));
    let goes_on = {
        let is_over = is_over.clone();
        move |_: &u64| !is_over.load(Relaxed)
    };
    let more = (first_number..)
        .take_while(goes_on)
        .map(|number| report([profile(number)]));
    thread::scope(|scope| {
        let agents = scope.spawn(|| ingest(&[collector], more));
        time_reads(sandbox, collector, "During ingest");
        is_over.store(true, Relaxed);
        println!("| That ingest | {:.0} a second |", agents.join().unwrap());
    });
    print_resident(collector);
}

fn time_reads(sandbox: &Sandbox, collector: &Collector, when: &str) {
    for (title, words, calls) in [
        ("`list`", "list", 5),
        ("advice from a hundredth", "job.yaml --workload medium", 60),
        ("advice from a tenth", "job.yaml --workload large", 60),
    ] {
        let time = || {
            let start = Instant::now();
            sandbox
                .recommend(&format!("{words} {}", collector.flag()))
                .exits(0);
            start.elapsed().as_millis()
        };
        let mut times: Vec<_> = std::iter::repeat_with(time).take(calls).collect();
        times.sort();
        println!(
            "| {when}: {title} | median {} ms, slowest {} ms |",
            times[calls / 2],
            times[calls - 1]
        );
    }
}
