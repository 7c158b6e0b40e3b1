//! What the tests of several modules share.

use proptest::test_runner::{Config, RngSeed};

/// Returns a configuration that runs the same cases every time, so that a failure can be repeated.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(cases)
    }
}
