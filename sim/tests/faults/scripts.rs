//! Scripts that miss their mark, runs that do not end, and repeating a run.

use std::time::Duration;

use muslin::CompletionStatus::{RetryExceeded, Success};
use muslin::prelude::*;
use muslin::{CompletionStatus, Errno};
use muslin_sim::{ControlCall, Fault, Outage, Packet, RunError, World};

use crate::rig::{End, Rig, SECOND};
use crate::stage::{MS, MTU, SEEDS, clock, idle, options, typical};

fn write_under(fault: impl Into<Fault>) -> Result<CompletionStatus, RunError> {
    let (mut world, a, _) = typical().world(1, |a| a.put(8).0, idle);
    world.inject(fault);
    world.run().map(|()| a.join().unwrap())
}

#[test]
fn a_fault_that_never_fired_fails_the_run() {
    let faults = [
        (Fault::drop(Packet::ack().nth(2)), "drop the 2nd ACK"),
        (Fault::drop(Packet::ack().from("a")), "drop the 1st ACK from a"),
        (Fault::drop(Packet::write().to("a")), "drop the 1st write packet to a"),
        (Fault::drop(Packet::any().nth(u32::MAX)), "drop the 4294967295th packet"),
        (Outage::crash("a").on(Packet::nak()).into(), "crash a at the 1st NAK"),
        (Outage::paused_host("a").at(SECOND).lasting(MS).into(), "pause a at 1s, for 1ms"),
        (Outage::loss(0.0).into(), "lose 0% of packets at 0ns"),
        (
            Fault::fail_call("b", ControlCall::Register, 2, Errno::ENOMEM),
            "fail the 2nd registration on b with ENOMEM",
        ),
    ];
    for (fault, words) in faults {
        assert_eq!(format!("{fault:?}"), words);
        let error = write_under(fault).unwrap_err();
        assert_eq!(error.to_string(), format!("a scripted fault never fired: {words}"));
    }
}

#[test]
fn a_fault_that_names_no_host_fails_the_run() {
    let faults = [
        Fault::drop(Packet::any().to("c")),
        Fault::fail_call("c", ControlCall::Modify, 1, Errno::EIO),
        Outage::partition("a", "c").into(),
        Outage::crash("a").on(Packet::any().from("c")).into(),
    ];
    for fault in faults {
        let expected = format!("the fault \"{fault}\" names c, which is not a host");
        assert_eq!(write_under(fault).unwrap_err().to_string(), expected);
    }
    let mut empty = World::new(1);
    empty.inject(Outage::crash("c"));
    assert!(matches!(empty.run(), Err(RunError::Setup { .. })));
}

#[test]
fn extreme_faults_mean_what_they_say() {
    let (never, write) = (Duration::MAX, Packet::write);
    let faults = [
        (Outage::partition("a", "a").into(), Success),
        (Outage::partition("a", "b").lasting(Duration::ZERO).into(), Success),
        (Outage::partition("a", "b").lasting(never).into(), RetryExceeded),
        (Fault::delay(write(), Duration::ZERO), Success),
        (Fault::delay(write(), never), RetryExceeded),
        (Fault::reorder(write(), never), Success),
        (Fault::duplicate(write(), Duration::ZERO), Success),
        (Fault::duplicate(write(), never), Success),
    ];
    for (fault, expected) in faults {
        assert_eq!(write_under(fault.clone()).unwrap(), expected, "{fault}");
    }
    let outcome = write_under(Outage::crash("a").at(never));
    assert!(matches!(outcome, Err(RunError::FaultNeverFired { .. })));
}

#[test]
fn an_outage_in_the_past_begins_now() {
    let mut world = World::new(1);
    let woke = world.host("a", |host| {
        host.sleep(11 * MS);
        clock(&host)
    });
    world.run_for(10 * MS).unwrap();
    world.inject(Outage::paused_host("a").at(MS).lasting(5 * MS));
    world.run_for(Duration::ZERO).unwrap();
    world.run().unwrap();
    assert_eq!(woke.join().unwrap(), 15);
}

#[test]
fn a_livelock_hits_the_step_limit() {
    let insists = |a: End| while a.put(8).0 != Success {};
    let (mut world, ..) = typical().world(1, insists, idle);
    world.inject(Outage::partition("a", "b"));
    world.set_step_limit(10_000);
    let error = world.run().unwrap_err();
    assert!(matches!(error, RunError::StepLimit { .. }), "{error}");
    assert!(error.to_string().contains("a made its last call at sim/tests/faults/stage.rs"));
}

fn digest(seed: u64, dropped: u32, stride: Option<Duration>) -> u64 {
    let rig = Rig { options: options(), ..Rig::default() };
    let (mut world, ..) = rig.world(seed, |a| while a.put(20 * MTU).0 == Success {}, idle);
    world.inject(Outage::loss(0.05));
    world.inject(Fault::drop(Packet::write().nth(dropped)));
    world.inject(Fault::duplicate(Packet::write().nth(9), MS));
    world.inject(Outage::stalled_nic("b").on(Packet::write().nth(30)).lasting(MS));
    world.inject(Outage::crash("b").on(Packet::write().nth(200)));
    stride.into_iter().for_each(|stride| world.run_for(stride).unwrap());
    world.run().unwrap();
    world.digest()
}

#[test]
fn the_same_seed_and_faults_give_the_same_run() {
    for seed in SEEDS {
        assert_eq!(digest(seed, 2, None), digest(seed, 2, None));
        assert_eq!(digest(seed, 2, Some(MS)), digest(seed, 2, Some(MS)));
        assert_ne!(digest(seed, 2, None), digest(seed + 1, 2, None));
    }
    assert_ne!(digest(1, 2, None), digest(1, 3, None));
}
