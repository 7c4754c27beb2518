//! The rules on receives that several connections take from.

use muslin::prelude::*;
use muslin::{Access, QueuePairType, ReceiveRequest};
use muslin_sim::Rule::{BufferReused, CqOverrun, DeregisteredInFlight, ReceiverNotReady};

use crate::end::{DATA, End, FLAG, Link, Outcome, SharedQueue};
use crate::scene::scene;

/// Two connections that share a receive queue, and a completion queue of `size`.
fn sharing(end: &End, size: u32) -> Outcome<([Link; 2], SharedQueue)> {
    let (shared, queue) = (end.domain.create_shared_receive_queue(8, 1)?, end.new_queue(size)?);
    let link = || end.link_of(QueuePairType::ReliableConnection, &queue, Some(&shared));
    Ok(([link()?, link()?], shared))
}

/// Sends `count` messages, on two connections in turn.
fn sender(count: usize) -> impl Fn(&End, bool) -> Outcome {
    move |a, _| {
        let links = [a.new_link()?, a.new_link()?];
        // The peer's receive may fail, and the send with it.
        let _ = links.iter().cycle().take(count).try_for_each(|link| link.run(a.send(FLAG)));
        Ok(())
    }
}

#[test]
fn two_streams_through_two_slots_are_correct() {
    scene(
        |a, _| {
            let links = [a.new_link()?, a.new_link()?];
            for _ in 0..6 {
                links.iter().try_for_each(|link| link.post(a.send(DATA).signaled()))?;
                links.iter().try_for_each(|link| link.wait().map(drop))?;
            }
            Ok(())
        },
        |b, _| {
            let (links, shared) = sharing(b, 8)?;
            let slot = |id: u64| id as usize * DATA.end..(id as usize + 1) * DATA.end;
            let post = |id| shared.post_receive(&ReceiveRequest::new(b.entry(slot(id))).id(id));
            (0..2).try_for_each(post)?;
            for _ in 0..12 {
                let id = links[0].wait()?.id();
                b.load(slot(id))?;
                b.store(slot(id), 0)?;
                post(id)?;
            }
            b.dawdle();
            Ok(())
        },
    )
    .is_silent();
}

#[test]
fn a_posted_buffer_is_not_to_be_cleared() {
    scene(sender(1), |b, fixed| {
        let (links, shared) = sharing(b, 8)?;
        if fixed {
            b.store(FLAG, 0)?;
        }
        shared.post_receive(&ReceiveRequest::new(b.entry(FLAG)))?;
        if !fixed {
            b.store(FLAG, 1)?;
        }
        links[0].wait().map(drop)
    })
    .breaks(BufferReused, &["store(FLAG, 1", "post_receive(", "run(a.send"]);
}

#[test]
fn a_queue_that_runs_dry_explains_a_stuck_world() {
    scene(sender(2), |b, fixed| {
        let (links, shared) = sharing(b, 8)?;
        shared.post_receive(&ReceiveRequest::new(b.entry(FLAG)))?;
        links[0].wait()?;
        if fixed {
            b.dawdle();
            shared.post_receive(&ReceiveRequest::new(b.entry(FLAG)))?;
        }
        links[0].wait().map(drop)
    })
    .breaks(ReceiverNotReady, &["run(a.send", "link_of("]);
}

#[test]
fn the_completion_queue_needs_room_for_all_connections() {
    scene(sender(3), |b, fixed| {
        let (_links, shared) = sharing(b, if fixed { 4 } else { 2 })?;
        for slot in 0..3 {
            shared.post_receive(&ReceiveRequest::new(b.region.entry(slot * 8, 8)))?;
        }
        b.dawdle();
        Ok(())
    })
    .breaks(CqOverrun, &["run(a.send", "new_queue("]);
}

#[test]
fn a_posted_buffer_must_stay_registered() {
    scene(
        |a, _| {
            let links = [a.new_link()?, a.new_link()?];
            a.hear()?;
            let _ = links[1].run(a.send(FLAG));
            Ok(())
        },
        |b, fixed| {
            let (links, shared) = sharing(b, 8)?;
            let region = b.domain.register(8, Access::LOCAL_WRITE)?;
            shared.post_receive(&ReceiveRequest::new(region.entry(0, 8)))?;
            if !fixed {
                region.deregister()?;
            }
            b.tell()?;
            links[0].wait().map(drop)
        },
    )
    .breaks(DeregisteredInFlight, &["deregister(", "post_receive("]);
}
