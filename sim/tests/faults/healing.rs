//! Ending faults, and then demanding progress.

use std::time::Duration;

use muslin::CompletionStatus::{Flushed, RetryExceeded, Success};
use muslin::prelude::*;
use muslin_sim::{Fault, Outage, Packet, RunError, World};

use crate::rig::{End, SECOND};
use crate::stage::{MS, clock, idle, timeouts, typical};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_request_finishes_once_every_outage_is_healed() {
    let heals: [fn(&mut World); 2] = [
        |world| world.heal_at(100 * MS),
        |world| {
            world.run_for(100 * MS).unwrap();
            assert_eq!(world.elapsed(), 100 * MS);
            world.heal();
        },
    ];
    for heal in heals {
        let (mut world, a, _) = typical().world(1, |a| a.put(8), idle);
        world.inject(Outage::partition("a", "b"));
        world.inject(Outage::loss(1.0).lasting(HOUR));
        world.inject(Outage::stalled_nic("b"));
        world.inject(Outage::port_down("a").on(Packet::write()));
        world.inject(Outage::paused_host("a").at(MS));
        heal(&mut world);
        world.run().unwrap();
        let (status, took) = a.join().unwrap();
        assert_eq!((status, timeouts(took)), (Success, 2));
    }
}

#[test]
fn healing_does_not_revive_a_queue_pair() {
    let writer = |a: End| {
        let first = a.put(8).0;
        a.host.sleep(2 * SECOND);
        (first, a.put(8).0)
    };
    let (mut world, a, _) = typical().world(1, writer, idle);
    world.inject(Outage::partition("a", "b"));
    world.heal_at(SECOND);
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), (RetryExceeded, Flushed));
}

#[test]
fn a_fault_that_was_healed_before_it_fired_never_does() {
    let heals: [fn(&mut World); 2] = [World::heal, |world| world.heal_at(MS)];
    for heal in heals {
        let writer = |a: End| {
            a.host.sleep(5 * MS);
            a.put(8).1
        };
        let (mut world, a, _) = typical().world(1, writer, idle);
        world.inject(Fault::drop(Packet::write()));
        heal(&mut world);
        assert!(matches!(world.run(), Err(RunError::FaultNeverFired { .. })));
        assert_eq!(timeouts(a.join().unwrap()), 0);
    }
}

#[test]
fn a_fault_injected_after_healing_is_spared() {
    let heals: [fn(&mut World); 2] = [World::heal, |world| world.heal_at(Duration::ZERO)];
    for heal in heals {
        let (mut world, a, _) = typical().world(1, |a| a.put(8), idle);
        world.inject(Outage::partition("a", "b"));
        world.run_for(MS).unwrap();
        heal(&mut world);
        world.inject(Fault::drop(Packet::ack()));
        world.run().unwrap();
        let (status, took) = a.join().unwrap();
        assert_eq!((status, timeouts(took)), (Success, 2));
    }
}

#[test]
fn packets_count_from_the_run_after_the_injection() {
    let writer = |a: End| {
        [(); 3].map(|()| {
            a.host.sleep(10 * MS);
            timeouts(a.put(8).1)
        })
    };
    let (mut world, a, _) = typical().world(1, writer, idle);
    world.run_for(15 * MS).unwrap();
    world.inject(Fault::drop(Packet::write().nth(2)));
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), [0, 0, 1]);
}

#[test]
fn run_for_sets_a_deadline_for_progress() {
    for (limit, finishes) in [(4 * MS, false), (6 * MS, true), (Duration::MAX, true)] {
        let mut world = World::new(1);
        let host = world.host("a", |host| host.sleep(5 * MS));
        world.run_for(limit).unwrap();
        assert_eq!(host.join().is_ok(), finishes);
    }
}

/// Host `a` polls for a word that `b` sends as soon as it runs.
fn waiting_for_b() -> (World, muslin_sim::HostHandle<u128>) {
    let mut world = World::new(1);
    let a = world.host("a", |host| {
        let listener = host.listen("a:1").unwrap();
        while listener.accept_timeout(SECOND).is_err() {}
        clock(&host)
    });
    world.host("b", |host| host.dial("a:1", SECOND).map(drop));
    (world, a)
}

#[test]
fn a_world_is_not_stuck_while_an_outage_is_due_to_end() {
    let (mut world, a) = waiting_for_b();
    world.inject(Outage::paused_host("b").lasting(5 * HOUR));
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), (5 * HOUR).as_millis());

    let (mut world, a) = waiting_for_b();
    world.inject(Outage::paused_host("b"));
    world.heal_at(5 * HOUR);
    world.run().unwrap();
    assert_eq!(a.join().unwrap(), (5 * HOUR).as_millis());
}

#[test]
fn a_world_is_not_stuck_while_an_outage_is_due_to_begin() {
    let mut world = World::new(1);
    world.host("a", |host| {
        loop {
            host.sleep(SECOND);
        }
    });
    world.inject(Outage::crash("a").at(5 * HOUR));
    world.run().unwrap();
}

#[test]
fn an_outage_that_never_ends_shows_in_the_report() {
    let endless = Outage::paused_host("b");
    for pause in [endless.clone(), endless.lasting(Duration::MAX)] {
        let (mut world, _) = waiting_for_b();
        world.set_step_limit(100_000);
        world.inject(pause);
        world.heal_at(Duration::MAX);
        let report = world.run().unwrap_err().to_string();
        assert!(report.contains("b is paused by a fault before its start"), "{report}");
    }
    let (mut world, ..) = typical().world(1, |a| a.put(8), idle);
    world.inject(Outage::stalled_nic("a"));
    let report = world.run().unwrap_err().to_string();
    assert!(report.contains("is on a NIC that is stalled"), "{report}");
}
