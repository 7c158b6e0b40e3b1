//! This benchmark times `recommend backtest` and `recommend import` on a trace of one large workload,
//! which is the backtest's slowest case. It prints a table of `docs/figures.md`, and needs Python.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{process::Command, time::Instant};

use support::{CommandExt, Sandbox, jobs::trace};

/// An import is compared with this program, which only parses the trace and turns its rows into JSON.
const PYTHON: &str = "import csv, json
for row in csv.DictReader(open('trace.csv')):
    json.dumps(row)";

fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    command.ran().exits(0);
    start.elapsed().as_secs_f64()
}

fn main() {
    println!("| tasks | backtest, safe | backtest, thrifty | import | Python |");
    for tasks in [100_000, 1_000_000] {
        let sandbox = Sandbox::new().with("trace.csv", trace(tasks));
        let [safe, thrifty, import] = [
            "backtest --policy safe",
            "backtest --policy thrifty",
            "import",
        ]
        .map(|words| seconds(sandbox.recommend_command(words).arg("trace.csv")));
        let python = seconds(sandbox.command("python3").args(["-c", PYTHON]));
        println!("| {tasks} | {safe:.1} s | {thrifty:.1} s | {import:.1} s | {python:.1} s |");
    }
}
