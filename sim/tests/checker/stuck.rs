//! The rules that explain a stuck world: `receiver-not-ready`, `lost-wakeup` and `deadlock`.

use std::sync::Arc;

use muslin::prelude::*;
use muslin::{Notify, QueuePairState, SendRequest};
use muslin_sim::Rule::{Deadlock, LostWakeup, ReceiverNotReady};
use muslin_sim::{Outage, Packet, Profile, RunError, World};

use crate::end::{FLAG, SPARE};
use crate::scene::{idle, scene};

#[test]
fn receives_must_be_posted_again_after_a_reset() {
    for is_write in [false, true] {
        scene(
            move |a, _| {
                a.move_to(QueuePairState::Reset)?;
                a.connect(a, Default::default())?;
                a.post(a.write(FLAG))?;
                let write = SendRequest::write_with_immediate(a.entry(SPARE), a.remote, 1);
                a.run(if is_write { write } else { a.send(SPARE) })
            },
            |b, fixed| {
                b.receive(SPARE)?;
                b.move_to(QueuePairState::Reset)?;
                b.connect(b, Default::default())?;
                if fixed {
                    // Late is not never.
                    b.dawdle();
                    b.receive(SPARE)?;
                }
                b.wait().map(drop)
            },
        )
        .breaks(ReceiverNotReady, &["run(if", "connect(b"]);
    }
}

#[test]
fn a_queue_must_be_polled_between_arming_and_waiting() {
    scene(
        |a, fixed| {
            a.post(a.flag().signaled())?;
            a.dawdle();
            a.completions.arm(Notify::Any)?;
            if !fixed || a.completions.poll_one()?.is_none() {
                a.channel.wait()?;
            }
            Ok(())
        },
        idle,
    )
    .breaks(LostWakeup, &["wait()"]);
}

#[test]
fn so_must_every_other_queue_of_the_channel() {
    scene(
        |a, fixed| {
            let other = a.new_link()?;
            other.post(a.flag().signaled())?;
            a.dawdle();
            a.completions.arm(Notify::Any)?;
            other.completions.arm(Notify::Any)?;
            let polled = &[&a.completions, &other.completions][..if fixed { 2 } else { 1 }];
            if polled.iter().all(|queue| queue.poll_one().unwrap().is_none()) {
                a.channel.wait()?;
            }
            a.tell()
        },
        |b, _| b.new_link().and_then(|_other| b.hear()),
    )
    .breaks(LostWakeup, &["wait()"]);
}

#[test]
fn two_hosts_must_not_each_wait_for_the_other() {
    scene(
        |a, fixed| {
            a.post(a.write(SPARE).signaled_if(fixed))?;
            a.wait()?;
            a.post(a.flag())
        },
        |b, _| b.acquire(FLAG.start, 1),
    )
    .breaks(Deadlock, &["wait()", "acquire("]);
}

#[test]
fn two_threads_must_take_their_locks_in_one_order() {
    scene(
        |a, fixed| {
            let (locks, end) = (Arc::new([(); 2].map(|()| a.host.mutex(()))), a.clone());
            let shared = Arc::clone(&locks);
            let thread = a.host.spawn(move || {
                let _first = shared[usize::from(!fixed)].lock();
                end.dawdle();
                drop(shared[usize::from(fixed)].lock());
            });
            let first = locks[0].lock();
            a.dawdle();
            drop((locks[1].lock(), first));
            thread.join().unwrap();
            a.tell()
        },
        |b, _| b.hear(),
    )
    .breaks(Deadlock, &["lock(), first", "lock());", "hear()"]);
}

#[test]
fn an_outage_that_never_ends_is_not_blamed_on_the_program() {
    let outages: [fn(&mut World); 2] = [
        |world| world.inject(Outage::paused_host("b").on(Packet::send())),
        |world| world.inject(Outage::stalled_nic("a").on(Packet::send())),
    ];
    for outage in outages {
        let scene = scene(
            |a, _| a.run(a.send(SPARE)),
            |b, _| {
                b.dawdle();
                b.receive(SPARE)
            },
        );
        let error = scene.prepared(outage).world(1, &Profile::strict(), true).0.run().unwrap_err();
        assert!(matches!(error, RunError::Stuck { .. }) && error.findings().is_empty(), "{error}");
    }
}
