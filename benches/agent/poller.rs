//! This poller does what most monitoring scripts do: it adds up the resident memory of a process
//! tree once a second.

use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

pub(crate) const MODE: &str = "poll";

/// Runs the command, and prints its peak in KiB as the last line.
pub(crate) fn watch(command: &[String]) {
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .spawn()
        .unwrap();
    let pid = child.id();
    let peak = Arc::new(AtomicU64::new(0));
    let seen = peak.clone();
    thread::spawn(move || {
        loop {
            let rss = tree(pid)
                .into_iter()
                .filter_map(|pid| status_kib(pid, "VmRSS:"));
            seen.fetch_max(rss.sum(), Relaxed);
            thread::sleep(Duration::from_secs(1));
        }
    });
    assert!(child.wait().unwrap().success());
    println!("{}", peak.load(Relaxed));
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace()
        .map(|child| child.parse().unwrap())
        .collect()
}

fn tree(pid: u32) -> Vec<u32> {
    children(pid)
        .into_iter()
        .flat_map(tree)
        .chain([pid])
        .collect()
}

pub(crate) fn status_kib(pid: u32, key: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(key))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
