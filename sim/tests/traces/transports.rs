//! UC, UD, shared receives and windows: their packets, what faults do to them, and their timeline.

use std::time::Duration;

use muslin::prelude::*;
use muslin::{
    Access, BindRequest, Payload, QueuePairCapabilities, QueuePairOptions, QueuePairType,
    ReceiveRequest, RemoteAddress, SendRequest, WindowType,
};
use muslin_protocols::{PeerAddress, connect};
use muslin_sim::{Fault, Packet, SimHost, World};

use crate::rig::{End, SECOND};
use crate::scenes::{MTU, options, pair, trace};

type QueuePair = <SimHost as Backend>::QueuePair;

const LONG: usize = 2 * MTU + MTU / 2;
/// The opcodes that [`other_transports`] sends, but for acknowledgements.
pub(crate) const OPCODES: [u8; 22] = [
    0x24, 0x25, 0x2a, 0x2b, 0x20, 0x21, 0x22, 0x20, 0x21, 0x23, 0x26, 0x27, 0x28, 0x26, 0x27, 0x29,
    0x64, 0x65, 0x17, 0x00, 0x01, 0x16,
];

fn another(end: &End, kind: QueuePairType) -> (QueuePair, PeerAddress) {
    let sizes = QueuePairCapabilities { max_inline_data: 16, ..Default::default() };
    let spec = QueuePairOptions::new(&end.completions, &end.completions).capabilities(sizes);
    let queue_pair = end.domain.create_queue_pair(&spec.queue_pair_type(kind)).unwrap();
    let plan = connect(&end.host, &end.context, &queue_pair, &end.peer, &options()).unwrap();
    (queue_pair, plan.peer)
}

fn post_receives(end: &End, queue_pair: &QueuePair, slots: std::ops::Range<u64>) {
    for slot in slots {
        let into = end.region.entry((1 + slot as usize) * 4 * MTU, 4 * MTU);
        queue_pair.post_receive(&ReceiveRequest::new(into).id(slot)).unwrap();
    }
}

fn run(end: &End, queue_pair: &QueuePair, request: SendRequest<'_>) {
    queue_pair.post_send(&request.signaled()).unwrap();
    end.next().result().unwrap();
}

/// Every opcode of UC and UD, and RC's two with a key to invalidate.
pub(crate) fn other_transports() -> World {
    let requester = |end: End| {
        let (connection, _) = another(&end, QueuePairType::UnreliableConnection);
        let (port, peer) = another(&end, QueuePairType::UnreliableDatagram);
        let window = || RemoteAddress::from_bytes(&end.peer.receive().unwrap()).unwrap();
        let (windows, entries) =
            ([window(), window()], [16, LONG].map(|it| end.region.entry(0, it)));
        for entry in entries {
            run(&end, &connection, SendRequest::send(entry));
            run(&end, &connection, SendRequest::send_with_immediate(entry, 1));
            run(&end, &connection, SendRequest::write(entry, end.remote));
            run(&end, &connection, SendRequest::write_with_immediate(entry, end.remote, 2));
        }
        let handle = end.domain.create_address_handle(&peer.path).unwrap();
        let to = handle.destination(peer.queue_pair, peer.qkey);
        run(&end, &port, SendRequest::send(entries[0]).to(to));
        run(&end, &port, SendRequest::send_with_immediate(entries[0], 3).to(to));
        for (entry, window) in entries.into_iter().zip(windows) {
            run(&end, &end.queue_pair, SendRequest::send_with_invalidate(entry, window.key));
        }
    };
    let responder = |end: End| {
        let (connection, _) = another(&end, QueuePairType::UnreliableConnection);
        let (port, _) = another(&end, QueuePairType::UnreliableDatagram);
        post_receives(&end, &connection, 0..6);
        post_receives(&end, &port, 6..7);
        post_receives(&end, &end.queue_pair, 7..9);
        let region = end.domain.register(64, Access::WINDOW_BIND).unwrap();
        let _windows = [(); 2].map(|()| {
            let window = end.domain.create_window(WindowType::Two).unwrap();
            let bind = BindRequest::new(&region, 8, 16, Access::REMOTE_READ).signaled();
            let address = window.bind(&end.queue_pair, &bind).unwrap();
            end.next().result().unwrap();
            end.peer.send(&address.to_bytes()).unwrap();
            window
        });
        end.serve();
    };
    pair(options(), requester, responder)
}

#[track_caller]
fn assert_has(timeline: &str, parts: &[&str]) {
    for part in parts {
        assert!(timeline.contains(part), "{part:?} is not in\n{timeline}");
    }
}

#[test]
fn the_timeline_names_transports_windows_and_drops() {
    assert_has(
        &trace(other_transports(), []).timeline(),
        &[
            "post_send BIND_MW qp=0x200 id=0 16 B at mr1+8 rkey=0x20201 REMOTE_READ signaled",
            "poll_cq BIND_MW qp=0x200 id=0 ",
            "UC WRITE_FIRST..LAST dqp=0x201 psn=113..115 2560 B imm=2",
            "post_send SEND qp=0x102 id=0 16 B from mr0+0 to b dqp=0x202 signaled",
            "UD SEND_ONLY dqp=0x202 psn=101 16 B qkey=0x11111111 imm=3 [DROPPED: no receive]",
            "completion RECV qp=0x202 id=6 56 B",
            "SEND_FIRST..LAST dqp=0x200 psn=101..103 2560 B inv=0x20301",
            "completion RECV qp=0x200 id=8 2560 B inv=0x20301",
        ],
    );
}

#[test]
fn the_timeline_shows_shared_receives_and_where_a_window_leads() {
    let writer = |end: End| {
        let target = RemoteAddress::from_bytes(&end.peer.receive().unwrap()).unwrap();
        run(&end, &end.queue_pair, SendRequest::write(end.region.entry(0, 8), target));
    };
    let lender = |end: End| {
        let shared = end.domain.create_shared_receive_queue(1, 1).unwrap();
        shared.post_receive(&ReceiveRequest::new(end.region.entry(64, 8)).id(7)).unwrap();
        let region = end.domain.register(64, Access::WINDOW_BIND | Access::LOCAL_WRITE).unwrap();
        let window = end.domain.create_window(WindowType::One).unwrap();
        let bind = BindRequest::new(&region, 24, 8, Access::REMOTE_WRITE).signaled();
        let address = window.bind(&end.queue_pair, &bind).unwrap();
        end.next().result().unwrap();
        end.peer.send(&address.to_bytes()).unwrap();
        end.serve();
    };
    assert_has(
        &trace(pair(options(), writer, lender), []).timeline(),
        &["post_srq_recv srq=0 id=7 8 B to mr0+64", "8 B from mr0+0 to b:mr1+24"],
    );
}

/// Sends messages of three packets and of one, numbered 1 and 2 by their immediates. Gives the
/// receive and the number of each that completes, and the timeline.
fn two_messages(fault: Fault) -> (Vec<(u64, u32)>, String) {
    let sender = |end: End| {
        let (connection, _) = another(&end, QueuePairType::UnreliableConnection);
        end.peer.receive().unwrap();
        run(&end, &connection, SendRequest::send_with_immediate(end.region.entry(0, LONG), 1));
        run(&end, &connection, SendRequest::send_with_immediate(Payload::Inline(b"two"), 2));
    };
    let receiver = |end: End| {
        let (connection, _) = another(&end, QueuePairType::UnreliableConnection);
        post_receives(&end, &connection, 0..4);
        end.peer.send(b"ready").unwrap();
        std::iter::from_fn(|| end.completions.poll_timeout(&end.host, SECOND).unwrap())
            .map(|done| (done.result().unwrap().id(), done.immediate().unwrap()))
            .collect()
    };
    let (mut world, _, received) = crate::rig::Rig::default().world(1, sender, receiver);
    world.record();
    world.inject(fault);
    world.run().unwrap();
    (received.join().unwrap(), world.trace().unwrap().timeline())
}

#[test]
fn a_lost_packet_costs_its_message_and_no_receive() {
    for nth in 1..=3 {
        let (received, timeline) = two_messages(Fault::drop(Packet::send().nth(nth)));
        assert_eq!(received, [(0, 2)], "packet {nth}");
        assert_eq!(timeline.contains("[DROPPED: out of sequence]"), nth < 3, "{timeline}");
        assert!(!timeline.contains("ACK") && !timeline.contains("resent"), "{timeline}");
    }
}

/// A First or Only packet is taken whatever its number, as in `check_psn` of Linux's `rxe_resp.c`.
#[test]
fn a_late_packet_starts_a_message_or_is_dropped() {
    let late = Duration::from_millis(10);
    let send = |nth| Packet::send().nth(nth);
    assert_eq!(two_messages(Fault::duplicate(send(4), late)).0, [(0, 1), (1, 2), (2, 2)]);
    assert_eq!(two_messages(Fault::duplicate(send(3), late)).0, [(0, 1), (1, 2)]);
    assert_eq!(two_messages(Fault::reorder(send(3), late)).0, [(0, 2)]);
    assert_eq!(two_messages(Fault::delay(send(3), late)).0, [(0, 1), (1, 2)]);
}

/// A type 2 window that was bound twice would fail.
#[test]
fn a_resend_passes_a_bind_without_running_it_again() {
    let binder = |end: End| {
        let region = end.domain.register(64, Access::WINDOW_BIND).unwrap();
        let window = end.domain.create_window(WindowType::Two).unwrap();
        let write = SendRequest::write(end.region.entry(0, 8), end.remote).signaled();
        end.queue_pair.post_send(&write.id(1)).unwrap();
        let bind = BindRequest::new(&region, 0, 8, Access::REMOTE_READ).id(2).signaled();
        window.bind(&end.queue_pair, &bind).unwrap();
        end.queue_pair.post_send(&write.id(3)).unwrap();
        assert_eq!([(); 3].map(|()| end.next().result().unwrap().id()), [1, 2, 3]);
    };
    let mut world = pair(options(), binder, |end| {
        end.serve();
    });
    world.inject(Fault::drop(Packet::write()));
    world.run().unwrap();
}
