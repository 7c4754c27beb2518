//! Checks the model of the RC transport against a plain sequential reference, under any faults.
//!
//! Two hosts share some queue pairs. Each direction of one is a *lane*, with a region of its own
//! at the far end, because nothing orders two lanes.
//!
//! | Module | Job |
//! |---|---|
//! | `script` | The steps of a case, and how they are drawn |
//! | `reference` | What the requests do, one after another, on a perfect wire |
//! | `cluster` | Takes the steps in a world |
//! | `node` | One host of that world |
//! | `judge` | Compares the two |
//!
//! `PROPTEST_CASES` raises the number of cases, and `PROPTEST_RNG_SEED` draws others.

mod cluster;
mod judge;
mod node;
mod reference;
mod script;

use proptest::test_runner::{Config, RngSeed, contextualize_config};
use proptest_state_machine::{StateMachineTest, prop_state_machine};

use cluster::Cluster;
use reference::Reference;
use script::{STEPS_MAX, Step};

fn config() -> Config {
    contextualize_config(Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        // Preconditions turn down a few steps of each case, and the count is for the whole run.
        max_local_rejects: u32::MAX,
        max_shrink_iters: 4000,
        ..Config::default()
    })
}

prop_state_machine! {
    #![proptest_config(config())]
    #[test]
    fn the_transport_agrees_with_the_reference(sequential 1..STEPS_MAX => Cluster);
}

impl StateMachineTest for Cluster {
    type SystemUnderTest = Self;
    type Reference = Reference;

    fn init_test(reference: &Reference) -> Self {
        Self::connect(&reference.setup)
    }

    fn apply(mut cluster: Self, _: &Reference, step: Step) -> Self {
        cluster.take(step);
        cluster
    }

    fn check_invariants(cluster: &Self, reference: &Reference) {
        for (lane, seen) in cluster.seen().iter().enumerate() {
            judge::check_completions(reference, lane, seen);
        }
    }

    fn teardown(mut cluster: Self, mut reference: Reference) {
        while let Some(step) = reference.closing_step() {
            reference.take(&step);
            cluster.take(step);
        }
        cluster.finish();
        Self::check_invariants(&cluster, &reference);
        for (lane, seen) in cluster.seen().iter().enumerate() {
            judge::check_outcome(&reference, lane, seen);
        }
    }
}
