//! Small programs, and a runner that leaves nothing in the tree.

use std::time::Duration;

use muslin::prelude::*;
use muslin::{CompletionStatus, SendRequest};
use muslin_sim::{Check, CheckError, Failure, Faults, HostHandle, Summary, World};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::rig::{End, Rig};

pub(crate) fn checker(faults: Faults) -> Check {
    Check::new(faults).without_scenarios().traces_in(env!("CARGO_TARGET_TMPDIR"))
}

#[track_caller]
pub(crate) fn failure(result: Result<Summary, CheckError>) -> Failure {
    match result {
        Err(CheckError::Failed(failure)) => *failure,
        other => panic!("no failure, but {other:?}"),
    }
}

#[track_caller]
pub(crate) fn refusal(result: Result<Summary, CheckError>) -> String {
    match result {
        Err(CheckError::Setup { why, .. }) => why,
        other => panic!("no refusal, but {other:?}"),
    }
}

pub(crate) fn faults_of(failure: &Failure) -> Vec<String> {
    failure.faults().iter().map(ToString::to_string).collect()
}

/// What came of one request.
pub(crate) struct Added {
    pub(crate) amount: u64,
    pub(crate) status: CompletionStatus,
    pub(crate) took: Duration,
}

/// `a` adds each amount to a word of `b`'s, until one fails.
pub(crate) fn add_hosts(world: &mut World, amounts: Vec<u64>) -> HostHandle<Vec<Added>> {
    let adder = move |end: End| {
        let mut outcomes = Vec::new();
        for amount in amounts {
            let start = end.host.now();
            let add = SendRequest::fetch_add(end.region.entry(0, 8), end.remote, amount);
            end.queue_pair.post_send(&add.signaled()).unwrap();
            let done = end.completions.poll_timeout(&end.host, Duration::MAX).unwrap().unwrap();
            outcomes.push(Added { amount, status: done.status(), took: end.host.now() - start });
            if done.result().is_err() {
                break;
            }
        }
        outcomes
    };
    Rig::default().add_hosts(world, adder, |end| drop(end.serve())).0
}

pub(crate) fn add_all(world: &mut World, amounts: Vec<u64>) -> Result<Vec<Added>, TestCaseError> {
    let adder = add_hosts(world, amounts);
    world.run()?;
    Ok(adder.join()?)
}

pub(crate) fn amounts() -> impl Strategy<Value = Vec<u64>> {
    proptest::collection::vec(0..100_u64, 1..30)
}

/// Holds whatever happens.
pub(crate) fn runs_to_its_end(world: &mut World, amounts: Vec<u64>) -> TestCaseResult {
    add_all(world, amounts).map(drop)
}

/// Fails only if a fault hits the addition of 80 or more.
pub(crate) fn large_amounts_are_prompt(world: &mut World, amounts: Vec<u64>) -> TestCaseResult {
    for added in add_all(world, amounts)? {
        prop_assert!(added.amount < 80 || added.took < Duration::from_millis(50), "it was slow");
    }
    Ok(())
}

/// A world with nothing in it but one host that does `body`.
pub(crate) fn alone(
    world: &mut World,
    body: impl FnOnce(muslin_sim::SimHost) + 'static,
) -> TestCaseResult {
    world.host("node", body);
    Ok(world.run()?)
}
