//! Scripted failures at the awkward moments.

use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::collective::CollectiveErrorKind::{self, Aborted, PeerLost, TimedOut};
use muslin_protocols::collective::Result;
use muslin_sim::{Fault, HostHandle, Outage, Packet, World};

use crate::clique::{TIMEOUT, clique, results, sum};

const LARGE: usize = 32 << 10;
const SECOND: Duration = Duration::from_secs(1);

fn kinds(hosts: Vec<HostHandle<Result<()>>>) -> Vec<Option<CollectiveErrorKind>> {
    hosts.into_iter().map(|host| host.join().ok()?.err().map(|error| error.kind())).collect()
}

/// Five ranks join, connect the ring, and go on. Gives when they had all done each of the first two.
fn join_and_connect(world: &mut World) -> Vec<HostHandle<Result<[Duration; 2]>>> {
    clique(world, (5, TIMEOUT), |host, mut it| {
        let joined = host.now();
        sum(&mut it, LARGE)?;
        let connected = host.now();
        sum(&mut it, 8)?;
        sum(&mut it, 8)?;
        Ok([joined, connected])
    })
}

fn milestones() -> [Duration; 2] {
    let mut world = World::new(1);
    let hosts = join_and_connect(&mut world);
    world.run().unwrap();
    let times = hosts.into_iter().map(|host| host.join().unwrap().unwrap());
    times.reduce(|a, b| [a[0].max(b[0]), a[1].max(b[1])]).unwrap()
}

/// Crashes ranks at moments in between, and gives the longest that the others took to fail.
fn longest_after_crashes(start: Duration, end: Duration) -> Duration {
    let after_crash = |moment: u32| {
        let (mut world, time) = (World::new(1), start + (end - start) * moment / 60);
        world.inject(Outage::crash(format!("rank{}", moment % 5)).at(time));
        let hosts = join_and_connect(&mut world);
        world.run().unwrap();
        let survivors = Vec::from_iter(hosts.into_iter().filter_map(|host| host.join().ok()));
        assert!(survivors.len() == 4 && survivors.iter().all(Result::is_err), "{survivors:?}");
        world.elapsed() - time
    };
    (0..60).map(after_crash).max().unwrap()
}

#[test]
fn a_crash_during_joining_fails_the_others_within_the_timeout() {
    let longest = longest_after_crashes(Duration::ZERO, milestones()[0]);
    assert!(longest <= TIMEOUT + SECOND, "{longest:?}");
}

#[test]
fn a_crash_while_the_ring_is_connected_needs_no_timeout() {
    let [joined, connected] = milestones();
    let longest = longest_after_crashes(joined, connected);
    assert!(longest <= 6 * SECOND, "{longest:?}");
}

#[test]
fn a_rank_may_leave_though_its_last_acknowledgement_is_lost() {
    for (bytes, from) in [(8, "rank0"), (8, "rank1"), (LARGE, "rank0"), (LARGE, "rank1")] {
        let mut world = World::new(1);
        world.record();
        results(&mut world, 2, move |_, mut it| sum(&mut it, bytes));
        let (timeline, ack) = (world.trace().unwrap().timeline(), format!("{from} > "));
        let acks = timeline.lines().filter(|line| line.contains(&ack) && line.contains(" ACK "));
        for nth in 1..=acks.count() as u32 {
            let mut world = World::new(1);
            world.inject(Fault::drop(Packet::ack().from(from).nth(nth)));
            results(&mut world, 2, move |_, mut it| sum(&mut it, bytes));
        }
    }
}

#[test]
fn a_pause_fails_the_call_only_if_it_outlasts_the_timeout() {
    for (pause, fate) in [(TIMEOUT / 2, None), (TIMEOUT * 2, Some(TimedOut))] {
        let mut world = World::new(1);
        world.inject(Outage::paused_host("rank2").at(SECOND / 2).lasting(pause));
        let hosts = clique(&mut world, (5, TIMEOUT), |host, mut it| {
            host.sleep(SECOND);
            sum(&mut it, LARGE)
        });
        world.run().unwrap();
        assert_eq!(kinds(hosts), [fate; 5]);
    }
}

#[test]
fn an_aborter_ends_every_ranks_wait() {
    let mut world = World::new(1);
    let hosts = clique(&mut world, (7, Duration::MAX), |host, mut it| {
        let (aborter, clock) = (it.aborter(), host.clone());
        match it.rank() {
            3 => drop(host.spawn(move || (clock.sleep(SECOND), aborter.abort()))),
            5 => host.sleep(3 * SECOND),
            _ => {}
        }
        let result = sum(&mut it, 8);
        assert!(it.rank() == 5 || host.now() < 3 * SECOND);
        result
    });
    world.run().unwrap();
    assert_eq!(kinds(hosts), [Some(Aborted); 7]);
}

#[test]
fn a_crash_between_calls_fails_the_next_even_with_no_timeout() {
    let mut world = World::new(1);
    world.inject(Outage::crash("rank0").at(SECOND));
    let hosts = clique(&mut world, (4, Duration::MAX), |host, mut it| {
        host.sleep(2 * SECOND);
        sum(&mut it, 8)
    });
    world.run().unwrap();
    assert_eq!(kinds(hosts), [None, Some(PeerLost), Some(PeerLost), Some(PeerLost)]);
}
