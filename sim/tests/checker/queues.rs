//! `send-queue-stuck` and `cq-overrun`.

use muslin::prelude::*;
use muslin::{QueuePairState, ReceiveRequest};
use muslin_sim::Rule::{CqOverrun, SendQueueStuck};
use muslin_sim::{Outage, Packet};

use crate::end::{DEPTH, End, FLAG, Link, Outcome, SPARE};
use crate::scene::{idle, scene};

fn post_receives(end: &End, link: &Link, count: u32) -> Outcome {
    let receive = ReceiveRequest::new(end.entry(SPARE));
    Ok(link.queue_pair.post_receive_chain(&vec![receive; count as usize])?)
}

#[test]
fn a_queueful_needs_one_signalled_request() {
    scene(
        |a, fixed| {
            for count in 1..=DEPTH {
                a.post(a.write(FLAG).signaled_if(fixed && count == DEPTH))?;
            }
            // A full queue is no mistake in itself.
            assert!(a.post(a.write(SPARE)).is_err());
            if fixed {
                a.wait()?;
                a.post(a.write(SPARE))?;
            }
            Ok(())
        },
        idle,
    )
    .breaks(SendQueueStuck, &["post(a.write(SPARE", "post(a.write(FLAG"]);
}

#[test]
fn signalled_requests_must_fit_their_queue_together() {
    scene(
        |a, fixed| {
            let queue = a.new_queue(if fixed { 8 } else { 4 })?;
            let links = [a.link_on(&queue)?, a.link_on(&queue)?];
            for _ in 0..3 {
                for link in &links {
                    link.queue_pair.post_send_chain(&[a.write(FLAG).signaled(); 4])?;
                }
                (0..8).try_for_each(|_| links[0].wait().map(drop))?;
            }
            a.tell()
        },
        |b, _| {
            let _links = [b.new_link()?, b.new_link()?];
            b.hear()
        },
    )
    .breaks(CqOverrun, &["post_send_chain(", "new_queue("]);
}

#[test]
fn messages_on_their_way_count_but_idle_receives_do_not() {
    scene(
        |a, fixed| {
            let link = a.new_link()?;
            a.hear()?;
            for _ in 0..2 {
                link.queue_pair.post_send_chain(&vec![a.send(0..8); if fixed { 4 } else { 5 }])?;
                a.hear()?;
            }
            Ok(())
        },
        |b, _| {
            let link = b.link_on(&b.new_queue(4)?)?;
            post_receives(b, &link, DEPTH)?;
            for _ in 0..2 {
                b.tell()?;
                (0..4).try_for_each(|_| link.wait().map(drop))?;
            }
            b.tell()
        },
    )
    .breaks(CqOverrun, &["post_send_chain(", "new_queue("]);
}

#[test]
fn messages_that_find_no_receive_do_not_count() {
    scene(
        |a, _| {
            let link = a.new_link()?;
            link.queue_pair.post_send_chain(&[a.send(0..8); 8])?;
            a.hear()
        },
        |b, _| {
            let link = b.link_on(&b.new_queue(1)?)?;
            for _ in 0..8 {
                post_receives(b, &link, 1)?;
                link.wait()?;
            }
            b.tell()
        },
    )
    .is_silent();
}

#[test]
fn a_flush_must_fit_too() {
    scene(
        |a, fixed| {
            let link = a.link_on(&a.new_queue(if fixed { DEPTH } else { 4 })?)?;
            post_receives(a, &link, DEPTH)?;
            link.move_to(QueuePairState::Error)
        },
        |b, _| b.new_link().map(drop),
    )
    .breaks(CqOverrun, &["new_queue("]);
}

#[test]
fn the_flush_of_a_crash_is_nobodys_mistake() {
    scene(
        |a, _| {
            let link = a.link_on(&a.new_queue(4)?)?;
            post_receives(a, &link, DEPTH)?;
            a.run(a.flag())
        },
        |b, _| b.new_link().map(drop).and_then(|()| b.hear().or(Ok(()))),
    )
    .prepared(|world| world.inject(Outage::crash("a").on(Packet::write())))
    .world(1, &muslin_sim::Profile::strict(), true)
    .0
    .run()
    .unwrap();
}
