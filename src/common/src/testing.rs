//! What the unit tests of several crates share.

/// The settings of a property test that tries this many cases, and the same ones in each run.
#[macro_export]
macro_rules! seeded {
    ($cases:expr) => {
        proptest::test_runner::Config {
            cases: $cases,
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        }
    };
}
