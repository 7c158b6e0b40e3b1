//! `recommend`: reads a job file, sizes it from history, places it, and corrects the file.
//! `docs/architecture.md` shows how the modules fit together.

mod advice;
mod backtest;
mod catalog;
mod check;
mod cli;
mod document;
mod finding;
#[cfg(test)]
mod fuzz;
mod history;
mod import;
mod jsv;
mod nextflow;
mod placement;
mod platform;
mod render;
mod report;
mod sizing;
mod spending;

pub use cli::main;

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(cases)
    }
}
