//! This benchmark times `recommend backtest` on one large workload, which is its slowest case. It
//! prints a table of `docs/sizing.md`.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use support::{Sandbox, jobs::trace};

fn main() {
    println!("| tasks | safe, s | thrifty, s |\n| --: | --: | --: |");
    for tasks in [100_000, 1_000_000] {
        let sandbox = Sandbox::new().with("trace.csv", trace(tasks));
        let [safe, thrifty] = ["safe", "thrifty"].map(|policy| {
            let start = Instant::now();
            sandbox
                .recommend(&format!("backtest trace.csv --policy {policy}"))
                .exits(0);
            start.elapsed().as_secs_f64()
        });
        println!("| {tasks} | {safe:.1} | {thrifty:.1} |");
    }
}
