//! The rates at which collectors store reports, and the CPU time that a report costs.

use std::fs;

use snugfit_proto::{Outcome, Profile};

use crate::{
    TIMED,
    bare::bare_rate,
    fleet::{AGENTS, ingest, profile, report},
    support::{Collector, Sandbox, postgres::Server},
};

const HEADER: &str = "| reports | profiles a second | collectors' CPU, µs | database's CPU, µs |";
/// The kernel counts CPU time in hundredths of a second.
const MICROSECONDS_PER_TICK: f64 = 10_000.0;

pub(crate) fn on_sled() {
    let sandbox = Sandbox::new();
    println!(
        "{HEADER}\n| A bare sled loop | {:.0} | | |",
        bare_rate(&sandbox)
    );
    measure_each_kind("sled", |name| vec![sandbox.collector(name)], None);
}

pub(crate) fn on_postgres() {
    let (server, sandbox) = (Server::start(), Sandbox::new());
    let postmaster = server.run("head -n 1 data/postmaster.pid");
    println!("{HEADER}");
    for count in [1, 2] {
        let start = |name: &str| {
            let store = server.new_database(&format!("{name}{count}"));
            Vec::from_iter((0..count).map(|_| sandbox.collector(&store)))
        };
        measure_each_kind(
            &format!("PostgreSQL, {count} collectors"),
            start,
            Some(postmaster.trim()),
        );
    }
}

fn measure_each_kind(store: &str, start: impl Fn(&str) -> Vec<Collector>, database: Option<&str>) {
    // Every agent has ten tasks, and each checkpoint replaces the one before it.
    let tasks = 10 * AGENTS as u64;
    let checkpoint = |number| Profile {
        outcome: Outcome::Running,
        revision: (number / tasks) as u32,
        ..profile(number % tasks)
    };
    let kinds: [(_, _, &dyn Fn(u64) -> Profile); 3] = [
        ("single", 1, &profile),
        ("tens", 10, &profile),
        ("checkpoints", 1, &checkpoint),
    ];
    for (kind, each, make) in kinds {
        let numbers = Vec::from_iter(0..TIMED);
        let reports = numbers
            .chunks(each)
            .map(|some| report(some.iter().copied().map(make)));
        let reports = Vec::from_iter(reports);
        let collectors = start(kind);
        let database_ticks = || database.map_or(0, cpu_ticks_of_tree);
        let before = database_ticks();
        let rate = ingest(&Vec::from_iter(&collectors), reports.into_iter());
        let pids = collectors.iter().map(|collector| collector.process.pid());
        let ticks = pids.map(|pid| cpu_ticks_of_tree(&pid.to_string())).sum();
        let per_profile = |ticks: u64| ticks as f64 * MICROSECONDS_PER_TICK / TIMED as f64;
        println!(
            "| {store}, {kind} | {rate:.0} | {:.0} | {:.0} |",
            per_profile(ticks),
            per_profile(database_ticks() - before)
        );
    }
}

/// Returns the CPU time of a process and of its children, whether they have ended or not.
fn cpu_ticks_of_tree(pid: &str) -> u64 {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let stat = read("stat");
    let (_, fields) = stat.rsplit_once(')').unwrap_or_default();
    let times = fields.split_whitespace().skip(11).take(4);
    let own: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    let children = read(&format!("task/{pid}/children"));
    own + children
        .split_whitespace()
        .map(cpu_ticks_of_tree)
        .sum::<u64>()
}
