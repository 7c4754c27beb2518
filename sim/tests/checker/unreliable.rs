//! The rules on UC and UD, where a completion says only "sent" and messages may be lost.

use std::time::Duration;

use muslin::prelude::*;
use muslin::{Access, QueuePairType, ReceiveRequest, SendRequest};
use muslin_sim::Rule::{
    BufferReused, CqOverrun, DeregisteredInFlight, ReadTooEarly, ReceiverNotReady,
};
use muslin_sim::{Outage, World};

use crate::end::{DATA, End, FLAG, Link, Outcome, SPARE};
use crate::scene::scene;

const UC: QueuePairType = QueuePairType::UnreliableConnection;
const UD: QueuePairType = QueuePairType::UnreliableDatagram;
const SLOT: std::ops::Range<usize> = 0..100;

fn link(end: &End, kind: QueuePairType) -> Outcome<Link> {
    end.link_of(kind, &end.new_queue(64)?, None)
}

#[test]
fn a_source_is_free_once_its_completion_is_polled() {
    for kind in [UC, UD] {
        scene(
            move |a, fixed| {
                let link = link(a, kind)?;
                link.post(a.send(FLAG).signaled())?;
                a.dawdle();
                if fixed {
                    link.wait()?;
                }
                a.store(FLAG, 1)
            },
            move |b, _| link(b, kind).map(drop),
        )
        .breaks(BufferReused, &["store(FLAG", "post(a.send"]);
    }
}

#[test]
fn a_completion_does_not_show_that_a_write_has_landed() {
    scene(
        |a, fixed| {
            let link = link(a, UC)?;
            link.run(a.write(DATA))?;
            if fixed {
                link.run(a.flag())?;
            }
            a.tell()?;
            a.hear()
        },
        |b, fixed| {
            let _link = link(b, UC)?;
            b.hear()?;
            b.dawdle();
            if fixed {
                b.acquire(FLAG.start, 1)?;
            }
            b.load(DATA)?;
            b.tell()
        },
    )
    .breaks(ReadTooEarly, &["load(DATA", "run(a.write"]);
}

#[test]
fn a_receive_is_not_to_be_read_before_its_completion() {
    for (kind, is_read_first) in [(UC, false), (UC, true), (UD, false), (UD, true)] {
        scene(
            move |a, _| {
                let link = link(a, kind)?;
                a.hear()?;
                if is_read_first {
                    a.dawdle();
                }
                link.run(a.send(FLAG))
            },
            move |b, fixed| {
                let link = link(b, kind)?;
                link.post_receive(b.entry(SLOT))?;
                b.tell()?;
                if !is_read_first {
                    b.dawdle();
                }
                if fixed {
                    link.wait()?;
                }
                // A datagram's last byte is behind its header.
                b.load(if kind == UD { 47..48 } else { 7..8 })?;
                if !fixed {
                    link.wait()?;
                }
                Ok(())
            },
        )
        .breaks(ReadTooEarly, &["load(if", "post_receive(", "run(a.send"]);
    }
}

#[test]
fn a_message_that_finds_no_receive_explains_a_stuck_world() {
    for kind in [UC, UD] {
        scene(
            move |a, _| {
                let link = link(a, kind)?;
                a.hear()?;
                link.run(a.send(FLAG))
            },
            move |b, fixed| {
                let link = link(b, kind)?;
                if !fixed {
                    b.tell()?;
                    b.dawdle();
                }
                link.post_receive(b.entry(SLOT))?;
                b.tell()?;
                link.wait().map(drop)
            },
        )
        .breaks(ReceiverNotReady, &["run(a.send", "link_of("]);
    }
}

#[test]
fn messages_overrun_a_small_queue() {
    for kind in [UC, UD] {
        scene(
            move |a, _| {
                let link = link(a, kind)?;
                a.hear()?;
                (0..3).try_for_each(|_| link.run(a.send(FLAG)))
            },
            move |b, fixed| {
                let link = b.link_of(kind, &b.new_queue(if fixed { 4 } else { 2 })?, None)?;
                (1..4).try_for_each(|slot| link.post_receive(b.region.entry(slot * 100, 100)))?;
                b.tell()?;
                b.dawdle();
                Ok(())
            },
        )
        .breaks(CqOverrun, &["run(a.send", "new_queue("]);
    }
}

#[test]
fn a_source_must_stay_registered_until_it_is_sent() {
    for kind in [UC, UD] {
        scene(
            move |a, fixed| {
                let (link, region) = (link(a, kind)?, a.domain.register(8, Access::empty())?);
                link.post(SendRequest::send(region.entry(0, 8)).signaled())?;
                a.dawdle();
                if fixed {
                    return link.wait().map(drop);
                }
                region.deregister()?;
                link.wait().map(drop)
            },
            move |b, _| link(b, kind).map(drop),
        )
        .breaks(DeregisteredInFlight, &["deregister(", "post(SendRequest"]);
    }
}

/// Each message has a length of its own, so a receive that one left half full goes to another.
#[test]
fn a_receiver_that_takes_what_comes_is_correct_under_loss() {
    for (kind, unit) in [(UC, 2500), (UD, 1000)] {
        scene(
            move |a, _| {
                let link = link(a, kind)?;
                a.hear()?;
                for round in 0..40 {
                    let bytes = 0..(4 - round % 4) * unit;
                    a.store(bytes.clone(), round as u8)?;
                    link.run(a.send(bytes))?;
                }
                Ok(())
            },
            move |b, _| {
                let (link, size) = (link(b, kind)?, 4 * unit + 40);
                let post = |slot: u64| {
                    let entry = b.region.entry(slot as usize * size, size);
                    link.queue_pair.post_receive(&ReceiveRequest::new(entry).id(slot))
                };
                (0..3).try_for_each(post)?;
                b.tell()?;
                let patience = Duration::from_millis(20);
                while let Some(done) = link.completions.poll_timeout(&b.host, patience)? {
                    let start = done.result()?.id() as usize * size;
                    let header = if kind == UD { 40 } else { 0 };
                    let message = b.load(start + header..start + done.length())?;
                    assert!(message.iter().all(|byte| *byte == message[0]));
                    assert_eq!(message.len(), (4 - usize::from(message[0]) % 4) * unit);
                    b.store(start..start + size, 0xff)?;
                    post(done.id())?;
                }
                Ok(())
            },
        )
        .prepared(|world: &mut World| world.inject(Outage::loss(0.3)))
        .is_silent();
    }
}

#[test]
fn a_write_that_is_lost_holds_no_memory() {
    scene(
        |a, _| {
            let link = link(a, UC)?;
            link.run(a.write(SPARE))?;
            a.tell()?;
            a.hear()
        },
        |b, _| {
            let _link = link(b, UC)?;
            b.hear()?;
            b.store(SPARE, 0)?;
            b.tell()
        },
    )
    .prepared(|world: &mut World| world.inject(Outage::partition("a", "b")))
    .is_silent();
}
