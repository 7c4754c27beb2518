//! The rule `collective-mismatch`: what it says, and when it keeps silent.

use std::time::Duration;

use insta::assert_snapshot;
use muslin::prelude::*;
use muslin_protocols::collective::Reduction::Max;
use muslin_protocols::collective::Result;
use muslin_sim::{Fault, Outage, Packet, Rule, RunError, SimHost, World};

use crate::clique::{Rank, TIMEOUT, clique, sum};

const SECOND: Duration = Duration::from_secs(1);

/// All make one call. Then rank 1 does `odd`, while the others make a second.
fn run(
    mut world: World,
    size: (usize, Duration),
    odd: fn(&SimHost, Rank) -> Result<()>,
) -> Option<RunError> {
    world.set_horizon(60 * SECOND);
    clique(&mut world, size, move |host, mut it| {
        sum(&mut it, 8)?; // first
        host.sleep(SECOND - host.now());
        if it.rank() == 1 {
            return odd(host, it);
        }
        sum(&mut it, 16) // second
    });
    world.run().err()
}

/// The finding, with each line of this file named by its comment.
fn report(size: (usize, Duration), odd: fn(&SimHost, Rank) -> Result<()>) -> String {
    let error = run(World::new(1), size, odd).unwrap();
    let [finding] = error.findings() else { panic!("{error}") };
    assert_eq!(finding.rule(), Rule::CollectiveMismatch, "{error}");
    finding.places().iter().fold(finding.to_string(), |report, place| {
        assert_eq!(place.file(), file!(), "{error}");
        let line = include_str!("mismatch.rs").lines().nth(place.line() as usize - 1).unwrap();
        let name = line.split_once("// ").map_or(line, |(_, name)| name);
        report.replace(&format!("{place}\n"), &format!("<{name}>\n"))
    })
}

fn calls_another(_: &SimHost, mut it: Rank) -> Result<()> {
    it.arrays().reduce_in_place(&mut [0.0_f32; 3], Max, 2) // odd
}

fn waits_for_ever(host: &SimHost, _it: Rank) -> Result<()> {
    let listener = host.listen("0.0.0.0:1").unwrap();
    listener.accept().unwrap(); // elsewhere
    Ok(())
}

fn is_late(host: &SimHost, mut it: Rank) -> Result<()> {
    host.sleep(2 * TIMEOUT); // elsewhere
    sum(&mut it, 16)
}

#[test]
fn calls_that_differ() {
    assert_snapshot!(report((3, TIMEOUT), calls_another));
}

#[test]
fn many_ranks_are_folded() {
    assert_snapshot!(report((40, TIMEOUT), calls_another));
}

#[test]
fn a_rank_whose_thread_has_ended() {
    assert_snapshot!(report((3, TIMEOUT), |_, _| Ok(())));
}

#[test]
fn a_rank_that_is_busy_until_the_timeout() {
    assert_snapshot!(report((3, TIMEOUT), is_late));
}

#[test]
fn a_rank_that_never_comes_in_a_stuck_world() {
    assert_snapshot!(report((3, Duration::MAX), waits_for_ever));
}

fn suffering(fault: impl Into<Fault>) -> World {
    let mut world = World::new(1);
    world.inject(fault);
    world
}

#[test]
fn an_abort_a_crash_or_another_fault_excuses_a_rank() {
    let aborts = |_: &SimHost, it: Rank| {
        it.abort();
        Ok(())
    };
    for error in [
        run(World::new(1), (3, TIMEOUT), aborts),
        run(suffering(Outage::crash("rank1").at(2 * SECOND)), (3, TIMEOUT), is_late),
        run(suffering(Fault::drop(Packet::write())), (3, TIMEOUT), is_late),
        run(suffering(Fault::drop(Packet::write())), (3, TIMEOUT), |_, _| Ok(())),
    ] {
        assert!(error.is_none(), "{error:?}");
    }
}

#[test]
fn a_fault_does_not_excuse_calls_that_differ() {
    let error = run(suffering(Fault::drop(Packet::write())), (3, TIMEOUT), calls_another).unwrap();
    assert_eq!(error.findings()[0].rule(), Rule::CollectiveMismatch);
}

#[test]
fn a_rank_that_is_paused_for_good_is_not_blamed() {
    let world = suffering(Outage::paused_host("rank1").at(SECOND / 2));
    let error = run(world, (3, Duration::MAX), |_, mut it| sum(&mut it, 16)).unwrap();
    assert!(matches!(error, RunError::Stuck { .. }) && error.findings().is_empty(), "{error}");
}

#[test]
fn a_run_that_is_merely_long_is_not_blamed() {
    for limit in (5000..10_000).step_by(250) {
        let mut world = World::new(1);
        world.set_step_limit(limit);
        clique(&mut world, (5, TIMEOUT), |_, mut it| {
            (0..u64::MAX).try_for_each(|_| sum(&mut it, 8))
        });
        let error = world.run().unwrap_err();
        assert!(matches!(error, RunError::StepLimit { .. }), "{error}");
    }
}
