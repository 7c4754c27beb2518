//! Hosts that come back after a crash.

use std::cell::RefCell;
use std::time::Duration;

use muslin::CompletionStatus::{RemoteAccess, RetryExceeded, Success};
use muslin::SendRequest;
use muslin::prelude::*;
use muslin_sim::{HostHandle, Outage, RunError, World};

use crate::rig::{Rig, SECOND};
use crate::stage::{MS, SEEDS, clock, idle, on_drop};

fn down(from: u32, to: u32) -> Outage {
    Outage::crash("a").at(from * MS).lasting((to - from) * MS)
}

/// A host that works for 100 ms. It gives the time at which each life began, and its restarts.
fn diarist(world: &mut World) -> HostHandle<(Vec<u8>, u32)> {
    world.restartable_host("a", |host, store| {
        let mut births = store.get("births").unwrap_or_default();
        births.push(clock(&host) as u8);
        store.put("births", births.clone());
        let _guard = on_drop(|| store.put("births", []));
        host.sleep(100 * MS);
        (births, store.restarts())
    })
}

fn births_under(outages: impl IntoIterator<Item = Outage>) -> Option<(Vec<u8>, u32)> {
    let mut world = World::new(1);
    let host = diarist(&mut world);
    outages.into_iter().for_each(|outage| world.inject(outage));
    world.run().unwrap();
    host.join().ok()
}

#[test]
fn the_store_survives_and_a_destructor_cannot_add_to_it() {
    assert_eq!(births_under([down(5, 9)]), Some((vec![0, 9], 1)));
}

#[test]
fn a_host_can_crash_twice() {
    assert_eq!(births_under([down(5, 9), down(20, 30)]), Some((vec![0, 9, 30], 2)));
}

#[test]
fn overlapping_crashes_are_one() {
    assert_eq!(births_under([down(5, 20), down(10, 30), down(11, 12)]), Some((vec![0, 30], 1)));
}

#[test]
fn a_crash_of_no_length_restarts_at_once() {
    assert_eq!(births_under([down(5, 5)]), Some((vec![0, 5], 1)));
}

#[test]
fn a_crash_before_the_start_puts_it_off() {
    assert_eq!(births_under([down(0, 9)]), Some((vec![9], 1)));
}

#[test]
fn a_restart_waits_for_a_pause() {
    let pause = Outage::paused_host("a").at(2 * MS).lasting(40 * MS);
    assert_eq!(births_under([pause, down(5, 9)]), Some((vec![0, 42], 1)));
}

#[test]
fn the_run_does_not_wait_for_a_restart_that_cannot_come() {
    let for_good = Outage::crash("a").at(7 * MS);
    assert_eq!(births_under([for_good.clone()]), None);
    assert_eq!(births_under([for_good.clone().lasting(Duration::MAX)]), None);
    assert_eq!(births_under([down(5, 9), for_good]), None);
}

#[test]
fn a_host_that_has_finished_does_not_restart() {
    let mut world = World::new(1);
    let host = diarist(&mut world);
    world.host("b", |host| host.sleep(SECOND));
    world.inject(down(150, 160));
    world.run().unwrap();
    assert_eq!(host.join().unwrap(), (vec![0], 0));
}

#[test]
fn healing_restarts_a_host_though_no_other_is_left() {
    let heals: [fn(&mut World); 3] = [
        |world| world.heal_at(50 * MS),
        |world| {
            world.run_for(50 * MS).unwrap();
            world.heal();
        },
        |world| {
            world.run_for(20 * MS).unwrap();
            world.heal_at(50 * MS);
        },
    ];
    for heal in heals {
        let mut world = World::new(1);
        let host = diarist(&mut world);
        world.inject(Outage::crash("a").at(5 * MS));
        heal(&mut world);
        world.run().unwrap();
        assert_eq!(host.join().unwrap(), (vec![0, 50], 1));
    }
}

#[test]
fn a_listener_of_the_old_life_has_no_hold_on_its_port() {
    let (mut world, kept) = (World::new(1), RefCell::new(None));
    world.restartable_host("a", move |host, _| {
        kept.replace(Some(host.listen("a:1").unwrap()));
        host.sleep(SECOND);
    });
    world.host("b", |host| {
        host.sleep(20 * MS);
        host.dial("a:1", MS).unwrap();
    });
    world.inject(down(5, 9));
    world.run().unwrap();
}

#[test]
fn the_keys_and_queue_pairs_of_the_old_life_are_dead() {
    for seed in SEEDS {
        let mut world = World::new(seed);
        world.restartable_host("a", |host, _| {
            idle(Rig::default().end(host.listen("a:1").unwrap().accept().unwrap(), host));
        });
        world.host("b", |host| {
            let join = || Rig::default().end(host.dial("a:1", SECOND).unwrap(), host.clone());
            let (old, new) = (join().serve(), join());
            assert_eq!((old.put(8).0, new.put(8).0), (RetryExceeded, Success));
            let old_key = muslin::RemoteAddress { key: old.remote.key, ..new.remote };
            assert_eq!(
                new.time(SendRequest::write(new.region.entry(0, 8), old_key)).0,
                RemoteAccess
            );
        });
        world.inject(down(5, 9));
        world.run().unwrap();
    }
}

#[test]
fn a_destructor_that_never_ends_is_reported() {
    let mut world = World::new(1);
    world.restartable_host("a", |host, _| {
        let _guard = on_drop(|| {
            loop {
                host.sleep(MS);
            }
        });
        host.sleep(SECOND);
    });
    world.inject(down(5, 9));
    world.set_horizon(SECOND);
    let error = world.run().unwrap_err();
    assert!(matches!(error, RunError::Stuck { .. }), "{error}");
    assert!(error.to_string().contains("restarts.rs"), "{error}");
}
