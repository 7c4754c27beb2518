//! `mtu-mismatch` and `peer-not-ready`.

use muslin::prelude::*;
use muslin::{EventKind, Mtu, QueuePairState};
use muslin_protocols::{ConnectOptions, LocalEnd, Plan};
use muslin_sim::Rule::{MtuMismatch, PeerNotReady};

use crate::end::{DEPTH, End, FLAG, Link, Outcome, SPARE};
use crate::scene::scene;

/// Connects as far as INIT.
fn plan(end: &End, link: &Link) -> Outcome<Plan> {
    let options = ConnectOptions::default();
    let local = LocalEnd::new(&end.host, &end.context, &link.queue_pair, &options)?;
    link.queue_pair.modify(&local.init())?;
    end.peer.send(&local.to_bytes())?;
    Ok(local.plan(&end.peer.receive()?)?)
}

fn planned(end: &End) -> Outcome<(Link, Plan)> {
    let link = end.unconnected(&end.new_queue(2 * DEPTH)?)?;
    let plan = plan(end, &link)?;
    Ok((link, plan))
}

#[track_caller]
fn start(link: &Link, plan: &Plan) -> Outcome {
    link.queue_pair.modify(&plan.ready_to_receive)?;
    Ok(link.queue_pair.modify(&plan.ready_to_send)?)
}

#[test]
fn both_ends_need_one_mtu_even_with_no_traffic() {
    scene(
        |a, _| {
            let (link, plan) = planned(a)?;
            start(&link, &plan)?;
            a.tell().and_then(|()| a.hear())
        },
        |b, fixed| {
            let (link, mut theirs) = planned(b)?;
            if !fixed {
                theirs.ready_to_receive.path_mtu = Some(Mtu::Bytes1024);
            }
            b.hear()?;
            start(&link, &theirs)?;
            b.tell()
        },
    )
    .breaks(MtuMismatch, &["start(&link, &theirs", "start(&link, &plan"]);
}

#[test]
fn the_ends_may_move_to_another_mtu_one_after_the_other() {
    let part = |is_first: bool| {
        move |end: &End, _| {
            let (link, mut plan) = planned(end)?;
            for mtu in [Mtu::Bytes4096, Mtu::Bytes1024] {
                if !is_first {
                    end.hear()?;
                }
                let options = ConnectOptions::default();
                let local = LocalEnd::new(&end.host, &end.context, &link.queue_pair, &options)?;
                link.move_to(QueuePairState::Reset)?;
                link.queue_pair.modify(&local.init())?;
                plan.ready_to_receive.path_mtu = Some(mtu);
                start(&link, &plan)?;
                end.tell()?;
                if is_first {
                    end.hear()?;
                }
            }
            Ok(())
        }
    };
    scene(part(true), part(false)).is_silent();
}

#[test]
fn the_first_post_needs_word_that_the_peer_is_ready() {
    for is_peer_late in [false, true] {
        let places: &[_] = if is_peer_late { &["run("] } else { &["run(", "start(&link, &theirs"] };
        scene(
            move |a, fixed| {
                let (link, plan) = planned(a)?;
                start(&link, &plan)?;
                if fixed {
                    a.hear()?;
                } else if !is_peer_late {
                    a.dawdle();
                }
                link.run(a.flag())
            },
            move |b, _| {
                let (link, theirs) = planned(b)?;
                if is_peer_late {
                    b.dawdle();
                }
                start(&link, &theirs)?;
                b.tell()?;
                b.acquire(FLAG.start, 1)
            },
        )
        .breaks(PeerNotReady, places);
    }
}

#[test]
fn the_peers_first_message_or_its_event_is_word_enough() {
    for is_event in [false, true] {
        scene(
            |a, _| {
                let (link, plan) = planned(a)?;
                start(&link, &plan)?;
                a.hear()?;
                link.run(a.send(SPARE))?;
                a.hear()
            },
            move |b, _| {
                let (link, plan) = planned(b)?;
                link.queue_pair.post_receive(&muslin::ReceiveRequest::new(b.entry(SPARE)))?;
                link.queue_pair.modify(&plan.ready_to_receive)?;
                b.tell()?;
                if is_event {
                    while b.context.wait_event()?.kind != EventKind::CommunicationEstablished {}
                } else {
                    link.wait()?;
                }
                link.queue_pair.modify(&plan.ready_to_send)?;
                link.post(b.flag())?;
                b.tell()
            },
        )
        .is_silent();
    }
}

#[test]
fn a_reconnection_needs_new_word() {
    scene(
        |a, fixed| {
            a.move_to(QueuePairState::Reset)?;
            start(a, &plan(a, a)?)?;
            if fixed {
                a.hear()?;
            } else {
                a.dawdle();
            }
            a.run(a.flag())
        },
        |b, _| {
            b.move_to(QueuePairState::Reset)?;
            start(b, &plan(b, b)?)?;
            b.tell()
        },
    )
    .breaks(PeerNotReady, &["run(", "start(b"]);
}

#[test]
fn a_peer_that_is_still_in_its_old_connection_is_not_ready() {
    scene(
        |a, fixed| {
            a.move_to(QueuePairState::Reset)?;
            start(a, &plan(a, a)?)?;
            if fixed {
                a.hear()?;
            }
            a.run(a.flag())
        },
        |b, _| {
            b.move_to(QueuePairState::Error)?;
            let local = LocalEnd::new(&b.host, &b.context, &b.queue_pair, &Default::default())?;
            b.peer.send(&local.to_bytes())?;
            let plan = local.plan(&b.peer.receive()?)?;
            b.dawdle();
            b.move_to(QueuePairState::Reset)?;
            b.queue_pair.modify(&local.init())?;
            start(b, &plan)?;
            b.tell()
        },
    )
    .breaks(PeerNotReady, &["run(", "start(b"]);
}
