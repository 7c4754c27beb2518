//! The property-test runner, through its public API.

mod coverage;
mod environment;
mod failures;
mod nondeterminism;
mod programs;
#[expect(dead_code, reason = "it is shared with other tests")]
#[path = "../sim/rig.rs"]
mod rig;
mod scenarios;
mod shrinking;
mod strategies;
mod threads;
