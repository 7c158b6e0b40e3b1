//! This benchmark times the collector through real gRPC, and prints the tables of `docs/figures.md`.
//!
//! It has three parts, and an argument selects one: `rates` and `large` use sled, and `postgres` needs
//! root and Debian's PostgreSQL. A number sets how many profiles `large` stores, in place of a million.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod bare;
mod fleet;
mod large_store;
mod rates;
#[path = "../../tests/support/mod.rs"]
mod support;

/// A rate is measured over this many profiles.
const TIMED: u64 = 100_000;

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let total = words.iter().find_map(|word| word.parse().ok());
    let runs_all = words.len() == usize::from(total.is_some());
    let is_selected = |part: &str| runs_all || words.iter().any(|word| word == part);
    if is_selected("rates") {
        rates::on_sled();
    }
    if is_selected("large") {
        large_store::run(total.unwrap_or(1_000_000));
    }
    if is_selected("postgres") {
        rates::on_postgres();
    }
}
