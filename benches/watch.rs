//! This benchmark measures `snugfit-agent watch` with real containers, beside
//! prometheus-process-exporter, prmon and psrecord. It prints its tables of `docs/figures.md`.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs,
    io::{self, Write},
    net::{TcpListener, TcpStream},
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use support::{Running, Sandbox, docker::Image, eventually, in_repository, mib};

const BRIEF_CONTAINERS: usize = 100;
const CONTAINERS: usize = 20;
const BYSTANDERS: usize = 500;
/// Each period has one checkpoint of every task, and six scrapes of the exporter.
const PERIOD: Duration = Duration::from_secs(30);
const SCRAPES: u32 = 6;
/// New containers get this long to start before a period begins.
const SETTLE: Duration = Duration::from_secs(8);
const TASKS: usize = 5000;
const TASKS_AT_ONCE: usize = 100;

fn main() {
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let image = Image::build();
    let parts = [
        ("accuracy", accuracy as fn(&Image)),
        ("brief", brief),
        ("cost", cost),
        ("growth", growth),
    ];
    for (name, part) in parts {
        if words.is_empty() || words.iter().any(|word| word == name) {
            part(&image);
        }
    }
}

fn accuracy(image: &Image) {
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    let names: Vec<_> = image
        .rig
        .shapes
        .iter()
        .map(|shape| shape.name.as_str())
        .collect();
    let runs = image.watch_shapes(&sandbox, &names, "");
    let flagged = runs
        .iter()
        .filter(|run| run["peak_may_be_missed"] == true)
        .count();
    println!(
        "Shapes outside 3% + 2 MiB: {:?}. Flagged as maybe missed: {flagged}.",
        image.rig.misses(&runs)
    );
    let limited = image.watch_shapes(
        &sandbox,
        &["cachespike", "cachecospike"].repeat(3),
        "--memory 300m --memory-swap 300m",
    );
    let peaks: Vec<_> = limited
        .iter()
        .map(|run| {
            (
                mib(&run["peak_memory_bytes"]).round(),
                run["peak_may_be_missed"] == true,
            )
        })
        .collect();
    println!("Under a limit of 300 MiB, with a need of 240: {peaks:?}.");
}

fn succeeded(sandbox: &Sandbox, workload: &str) -> usize {
    sandbox
        .runs_of(workload, "")
        .iter()
        .filter(|run| run["outcome"] == "succeeded")
        .count()
}

fn brief(image: &Image) {
    let sandbox = Sandbox::new();
    let _agent = sandbox.watch("");
    for _ in 0..BRIEF_CONTAINERS {
        image
            .run("-e SNUGFIT_WORKLOAD=brief", "/sleep 0.2")
            .exits(0);
    }
    sleep(Duration::from_secs(3));
    println!(
        "Of {BRIEF_CONTAINERS} containers of 200 ms, recorded as succeeded: {}.",
        succeeded(&sandbox, "brief")
    );
}

fn cpu_time(process: &Running) -> Duration {
    nix::time::clock_getcpuclockid(process.pid())
        .unwrap()
        .now()
        .unwrap()
        .into()
}

/// Prints each watcher's share of a core over a period, and its peak resident memory. The first
/// watcher is the agent, and the last column compares the others with it.
fn time(load: &str, watchers: &[(&str, &Running)], scrape: impl Fn()) {
    let start = Instant::now();
    let before: Vec<_> = watchers
        .iter()
        .map(|(_, process)| cpu_time(process))
        .collect();
    for _ in 0..SCRAPES {
        scrape();
        sleep(PERIOD / SCRAPES);
    }
    let mut agents_share = None;
    for ((name, process), before) in watchers.iter().zip(before) {
        let share = (cpu_time(process) - before).div_duration_f64(start.elapsed());
        println!(
            "| {load} | {name} | {:.2} | {:.1} | {:.0} |",
            share * 100.0,
            process.status("VmHWM") as f64 / 1024.0,
            share / *agents_share.get_or_insert(share)
        );
    }
}

fn cost(image: &Image) {
    let sandbox = Sandbox::new().with(
        "exporter.yaml",
        "process_names: [{name: '{{.Comm}}', cmdline: ['.+']}]",
    );
    let quietly = |program: &str, words: &str| {
        Running::start(
            sandbox
                .command(program)
                .args(words.split(' '))
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )
    };
    let collector = sandbox.collector("store");
    let agent = sandbox.watch(&collector.flag());
    let bystanders: Vec<_> = (0..BYSTANDERS).map(|_| quietly("sleep", "600")).collect();
    let start = |count, options: &str, command| {
        for _ in 0..count {
            image
                .run(&format!("-d -e SNUGFIT_WORKLOAD=w {options}"), command)
                .exits(0);
        }
    };
    // Each container is always busy, so that the agent can skip none as idle.
    start(
        CONTAINERS,
        "--cpus 0.02",
        "/dd if=/dev/zero of=/dev/null bs=1M",
    );
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let exporter = quietly(
        "prometheus-process-exporter",
        &format!("-config.path exporter.yaml -web.listen-address {address}"),
    );
    let psrecord = in_repository("target/validators/bin/psrecord");
    let psrecord = quietly(
        psrecord.to_str().unwrap(),
        &format!(
            "{} --interval 1 --include-children --log ps.log",
            bystanders[0].pid()
        ),
    );
    let prmon = quietly(
        "prmon",
        &format!("--interval 1 --pid {}", bystanders[0].pid()),
    );
    eventually("the exporter listens", || {
        TcpStream::connect(address).is_ok()
    });
    let scrape = || {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        assert!(io::copy(&mut stream, &mut io::sink()).unwrap() > 1000);
    };
    sleep(SETTLE);
    assert_eq!(sandbox.runs_of("w", &collector.flag()).len(), CONTAINERS);
    println!("| load | watcher | % of a core | peak resident, MiB | times the agent's CPU |");
    println!("| --- | --- | --: | --: | --: |");
    let watchers = [
        ("agent", &agent),
        ("process-exporter", &exporter),
        ("prmon, of one process", &prmon),
        ("psrecord, of one process", &psrecord),
    ];
    time("busy", &watchers, scrape);
    start(CONTAINERS, "", "/sh -c 'while :; do /sleep 0.5; done'");
    sleep(SETTLE);
    time("and forking", &watchers[..2], scrape);
    start(
        4,
        "",
        "/sh -c '/dd if=/dev/zero of=/disk/cache$HOSTNAME bs=1M count=64; exec /sleep 600'",
    );
    sleep(SETTLE);
    time("and cached", &watchers[..2], scrape);
    let name = &image.name;
    sandbox
        .shell(&format!(
            "docker ps -q --filter label={name} | xargs docker rm -f"
        ))
        .exits(0);
}

/// Prints how the agent's memory and descriptors grow over thousands of tasks. Docker would take an
/// hour to start so many, so each task is a bare cgroup with a name like Docker's.
fn growth(_: &Image) {
    const ROUND: &str = r#"
        parent=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
        for task in $(seq $FIRST $LAST); do (
            group=$parent/$(printf %064x $task); mkdir $group
            SNUGFIT_WORKLOAD=many sh -c "echo 0 >$group/tasks; exec sleep 0.6"; rmdir $group
        ) & done; wait"#;
    let sandbox = Sandbox::new();
    let agent = sandbox.watch("");
    println!("| tasks so far | resident, MiB | descriptors |\n| --: | --: | --: |");
    for done in (TASKS_AT_ONCE..=TASKS).step_by(TASKS_AT_ONCE) {
        sandbox
            .shell(&format!(
                "FIRST={} LAST={done}; {ROUND}",
                done - TASKS_AT_ONCE + 1
            ))
            .exits(0);
        if done == TASKS / 10 || done == TASKS / 2 || done == TASKS {
            sleep(Duration::from_secs(3));
            let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.pid()))
                .unwrap()
                .count();
            println!(
                "| {done} | {:.1} | {descriptors} |",
                agent.status("VmRSS") as f64 / 1024.0
            );
        }
    }
    println!(
        "Of {TASKS} tasks, recorded as succeeded: {}.",
        succeeded(&sandbox, "many")
    );
    for run in sandbox
        .export("")
        .iter()
        .filter(|run| run["outcome"] != "succeeded")
    {
        println!("This task has another outcome: {run}");
    }
}
