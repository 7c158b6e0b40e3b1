//! This part prints what each measuring tool costs: its CPU and memory beside an idle task, and the
//! time that it adds to `true`.

use std::{
    env,
    net::TcpListener,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::time::{clock_getcpuclockid, clock_gettime};

use crate::{
    poller, print_header, print_row,
    support::{AGENT, CommandExt, Running, Sandbox},
};

const IDLE_TASK: &str = "for i in 1 2 3 4; do sleep 25 & done; wait";
/// Page cache hides a task's need from the cgroup's peak counter, so the agent samples at its
/// fastest rate.
const FILL_CACHE: &str = "head -c 64M /dev/zero >cached;";
const SETTLE: Duration = Duration::from_secs(3);
const WATCH: Duration = Duration::from_secs(20);
const LAUNCHES: usize = 200;

pub(crate) fn print() {
    let sandbox = Sandbox::new();
    let collector = sandbox.collector("store");
    let benchmark_path = env::current_exe().unwrap();
    let agent = |method| vec![AGENT, "run", "--method", method, "--"];
    let reporting = vec![
        AGENT,
        "run",
        "--method",
        "cgroup",
        "--collector",
        &collector.url,
        "--",
    ];
    let watchers = [
        ("agent, cgroup", agent("cgroup")),
        ("agent, cgroup, with a collector", reporting),
        ("agent, process tree", agent("proc")),
        ("GNU time", vec!["/usr/bin/time"]),
        ("prmon", vec!["prmon", "--interval", "1", "--"]),
        (
            "1 s poller",
            vec![benchmark_path.to_str().unwrap(), poller::MODE],
        ),
    ];

    print_header(&[
        "watcher",
        "idle, % of a core",
        "idle with cache, %",
        "peak resident, MiB",
        "added to `true`, ms: median",
        "95th percentile",
    ]);
    for (name, words) in &watchers {
        let [median, slow] = added_to_true(&sandbox, words);
        let (idle, idle_resident) = beside_idle_task(&sandbox, words, IDLE_TASK);
        let (with_cache, _) =
            beside_idle_task(&sandbox, words, &format!("{FILL_CACHE} {IDLE_TASK}"));
        let resident = idle_resident.max(peak_resident(&sandbox, words));
        print_row([
            name.to_string(),
            format!("{idle:.2}"),
            format!("{with_cache:.2}"),
            format!("{resident:.1}"),
            format!("{median:.1}"),
            format!("{slow:.1}"),
        ]);
    }

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let waited = launch(
        &sandbox,
        &[AGENT, "run", "--collector", &address, "--", "true"],
    );
    println!(
        "\nA collector that accepts and never answers adds {:.2} s.",
        waited / 1000.0
    );
}

fn command(sandbox: &Sandbox, words: &[&str]) -> Command {
    let mut command = sandbox.command(words[0]);
    command
        .args(&words[1..])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Runs a command, and returns its time in milliseconds. The pause keeps one launch from warming
/// the kernel's locks for the next.
fn launch(sandbox: &Sandbox, words: &[&str]) -> f64 {
    let mut command = command(sandbox, words);
    thread::sleep(Duration::from_millis(30));
    let started = Instant::now();
    assert!(command.status().unwrap().success());
    started.elapsed().as_secs_f64() * 1000.0
}

fn added_to_true(sandbox: &Sandbox, watcher: &[&str]) -> [f64; 2] {
    let watched = [watcher, &["true"]].concat();
    let mut added: Vec<f64> = (0..LAUNCHES)
        .map(|_| launch(sandbox, &watched) - launch(sandbox, &["true"]))
        .collect();
    added.sort_by(f64::total_cmp);
    [added[LAUNCHES / 2], added[LAUNCHES * 95 / 100]]
}

/// Returns the percentage of a core that the watcher uses beside an idle task, and the resident MiB
/// of the watcher and its helper processes.
fn beside_idle_task(sandbox: &Sandbox, watcher: &[&str], task: &str) -> (f64, f64) {
    let mut running = Running::start(command(sandbox, watcher).args(["sh", "-c", task]));
    let clock = clock_getcpuclockid(running.pid()).unwrap();
    let cpu_time = || Duration::from(clock_gettime(clock).unwrap());
    thread::sleep(SETTLE);
    let before = cpu_time();
    thread::sleep(WATCH);
    let share = (cpu_time() - before).div_duration_f64(WATCH);

    let pid = running.0.id();
    let watcher_processes = poller::children(pid).into_iter().skip(1).chain([pid]);
    let resident_kib: u64 = watcher_processes
        .filter_map(|pid| poller::status_kib(pid, "VmHWM:"))
        .sum();
    assert!(running.wait().success());
    (share * 100.0, resident_kib as f64 / 1024.0)
}

/// Returns the watcher's peak resident MiB over its whole life, which includes reporting.
fn peak_resident(sandbox: &Sandbox, watcher: &[&str]) -> f64 {
    let ran = sandbox
        .command("/usr/bin/time")
        .args(["-f", "%M"])
        .args(watcher)
        .arg("true")
        .ran()
        .exits(0);
    ran.stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}
