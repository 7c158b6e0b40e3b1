//! The `recommend` program. It reads a job file, sizes the job from its recorded runs, chooses its
//! machine, and corrects the file. `docs/architecture.md` shows how the modules fit together.

mod cli;
mod document;
mod history;
mod import;
mod pipeline;
mod platform;
mod prices;
mod progress;
mod render;
mod report;
mod signals;
mod terminal;

pub use cli::main;

/// Returns a configuration that runs the same cases every time, so that a failure can be repeated.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(cases)
    }
}
