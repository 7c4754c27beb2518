//! Faults of single packets, and how the transport recovers from them.

use std::time::Duration;

use muslin::CompletionStatus::{RetryExceeded, Success};
use muslin::prelude::*;
use muslin::{ReceiveRequest, SendRequest};
use muslin_sim::{Fault, Outage, Packet};

use crate::rig::{End, Rig};
use crate::stage::{MS, MTU, idle, options, pattern, timeouts, typical};

const LENGTH: usize = 4 * MTU;

/// How long a write of four packets takes. It must succeed, and land whole.
fn write_under(faults: impl IntoIterator<Item = impl Into<Fault>>) -> Duration {
    let ((status, took), landed) =
        typical().suffer(1, faults, |a| a.put(LENGTH), |b| b.serve().peek(LENGTH));
    assert_eq!((status, landed), (Success, pattern(LENGTH)));
    took
}

fn read_under(faults: impl IntoIterator<Item = Fault>) -> Duration {
    let reader = |a: End| {
        a.peer.receive().unwrap();
        (a.time(SendRequest::read(a.region.entry(0, LENGTH), a.remote)), a.peek(LENGTH))
    };
    let (((status, took), read), ()) = typical().suffer(1, faults, reader, |b| {
        b.region.write(0, &pattern(LENGTH)).unwrap();
        b.peer.send(b"filled").unwrap();
        idle(b);
    });
    assert_eq!((status, read), (Success, pattern(LENGTH)));
    took
}

#[test]
fn a_dropped_ack_costs_a_timeout() {
    assert_eq!(timeouts(write_under([Fault::drop(Packet::ack().from("b"))])), 1);
}

#[test]
fn a_gap_draws_a_nak_and_needs_no_timeout() {
    assert!(write_under([Fault::drop(Packet::write().nth(2))]) < MS);
    assert!(write_under([Fault::reorder(Packet::write().nth(2), 5 * MS)]) < MS);
}

#[test]
fn a_lost_last_packet_shows_no_gap() {
    assert_eq!(timeouts(write_under([Fault::drop(Packet::write().nth(4))])), 1);
}

#[test]
fn a_gap_draws_only_one_nak() {
    let faults = [Fault::drop(Packet::write()), Fault::drop(Packet::nak())];
    assert_eq!(timeouts(write_under(faults)), 1);
}

#[test]
fn a_delayed_packet_holds_up_those_behind_it() {
    assert_eq!(write_under([Fault::delay(Packet::write().nth(2), 5 * MS)]).as_millis(), 5);
}

#[test]
fn two_faults_for_one_packet_take_one_each() {
    assert_eq!(timeouts(write_under([Fault::drop(Packet::ack()), Fault::drop(Packet::ack())])), 2);
}

#[test]
fn a_retry_count_of_two_allows_three_attempts() {
    let rig = Rig { options: options().retry_count(2), ..typical() };
    for (lost, expected) in [(2, Success), (3, RetryExceeded)] {
        let faults = (1..=lost).map(|nth| Fault::drop(Packet::write().nth(nth)));
        let ((status, took), ()) = rig.suffer(1, faults, |a| a.put(8), idle);
        assert_eq!((status, timeouts(took)), (expected, lost.into()));
    }
}

#[test]
fn progress_refills_the_retries() {
    let rig = Rig { options: options().retry_count(1), ..typical() };
    let faults = [1, 3, 5].map(|nth| Fault::drop(Packet::write().nth(nth)));
    let (outcomes, ()) = rig.suffer(1, faults, |a| [a.put(8), a.put(8), a.put(8)], idle);
    assert_eq!(outcomes.map(|(status, took)| (status, timeouts(took))), [(Success, 1); 3]);
}

#[test]
fn a_later_ack_makes_up_for_a_lost_one() {
    let writer = |a: End| {
        let write = SendRequest::write(a.region.entry(0, 8), a.remote);
        a.queue_pair.post_send(&write).unwrap();
        a.time(write)
    };
    let ((status, took), ()) = typical().suffer(1, [Fault::drop(Packet::ack())], writer, idle);
    assert_eq!((status, timeouts(took)), (Success, 0));
}

#[test]
fn a_read_recovers_from_the_loss_of_any_of_its_packets() {
    assert_eq!(timeouts(read_under([Fault::drop(Packet::read_request())])), 1);
    for (nth, expected) in [(1, 0), (2, 0), (3, 0), (4, 1)] {
        let took = read_under([Fault::drop(Packet::read_response().nth(nth))]);
        assert_eq!(timeouts(took), expected, "response {nth}");
    }
}

#[test]
fn a_repeated_read_runs_again_from_where_it_broke_off() {
    let rig = Rig { checked: false, ..typical() };
    let reader = |a: End| {
        let (status, _) = a.time(SendRequest::read(a.region.entry(0, 2 * MTU), a.remote));
        (status, a.peek(2 * MTU))
    };
    let (outcome, ()) = rig.suffer(1, [Fault::drop(Packet::read_response().nth(2))], reader, |b| {
        b.host.sleep(10 * MS);
        b.region.write(0, &[7; 2 * MTU]).unwrap();
        idle(b);
    });
    assert_eq!(outcome, (Success, [[0; MTU], [7; MTU]].concat()));
}

#[test]
fn an_ack_past_an_unanswered_read_starts_a_retry() {
    let reader = |a: End| {
        a.queue_pair.post_send(&SendRequest::read(a.region.entry(0, 8), a.remote)).unwrap();
        a.time(SendRequest::write(a.region.entry(8, 8), a.remote.offset(8)))
    };
    let faults = [Fault::drop(Packet::read_response())];
    let ((status, took), ()) = typical().suffer(1, faults, reader, idle);
    assert_eq!((status, timeouts(took)), (Success, 0));
}

#[test]
fn a_repeated_atomic_is_answered_from_its_saved_result() {
    let adder = |a: End| {
        [5, 6].map(|add| {
            let (status, _) = a.time(SendRequest::fetch_add(a.region.entry(0, 8), a.remote, add));
            a.host.sleep(10 * MS);
            (status, a.region.load_acquire(0).unwrap())
        })
    };
    for fault in [Fault::drop(Packet::ack()), Fault::duplicate(Packet::atomic(), MS)] {
        let (olds, sum) =
            typical().suffer(1, [fault], adder, |b| b.serve().region.load_acquire(0).unwrap());
        assert_eq!((olds, sum), ([(Success, 0), (Success, 5)], 11));
    }
}

#[test]
fn a_repeated_send_takes_no_second_receive() {
    let sender = |a: End| {
        let (status, _) = a.time(SendRequest::send(a.region.entry(0, 8)));
        a.host.sleep(10 * MS);
        status
    };
    let receiver = |b: End| {
        for at in [0, 8] {
            b.queue_pair.post_receive(&ReceiveRequest::new(b.region.entry(at, 8))).unwrap();
        }
        let b = b.serve();
        std::iter::from_fn(|| b.completions.poll_one().unwrap()).count()
    };
    for fault in [Fault::drop(Packet::ack()), Fault::duplicate(Packet::send(), MS)] {
        assert_eq!(typical().suffer(1, [fault], sender, receiver), (Success, 1));
    }
}

#[test]
fn a_late_copy_of_a_write_is_acknowledged_and_undoes_nothing() {
    let writer = |a: End| {
        a.put(8);
        a.region.write(0, &[9; 8]).unwrap();
        a.time(SendRequest::write(a.region.entry(0, 8), a.remote));
        a.host.sleep(10 * MS);
    };
    // The run fails unless the copy draws a third ACK.
    let faults = [Fault::duplicate(Packet::write(), 5 * MS), Fault::drop(Packet::ack().nth(3))];
    assert_eq!(typical().suffer(1, faults, writer, |b| b.serve().peek(8)).1, [9; 8]);
}

#[test]
fn random_loss_is_repaired() {
    let writer = |a: End| a.put(200 * MTU).0;
    let outcome = typical().suffer(1, [Outage::loss(0.05)], writer, |b| b.serve().peek(200 * MTU));
    assert_eq!(outcome, (Success, pattern(200 * MTU)));
    let ((status, _), ()) = typical().suffer(1, [Outage::loss(1.0)], |a| a.put(8), idle);
    assert_eq!(status, RetryExceeded);
}

#[test]
fn a_delay_ends_with_its_connection() {
    let reconnect = |end: &End| {
        end.queue_pair.modify(&muslin::QueuePairAttributes::to(muslin::QueuePairState::Reset))?;
        muslin_protocols::connect(&end.host, &end.context, &end.queue_pair, &end.peer, &options())
    };
    let writer = move |a: End| {
        let first = a.put(8).0;
        reconnect(&a).unwrap();
        (first, a.put(8).0)
    };
    let faults = [Fault::delay(Packet::write(), Duration::MAX)];
    let (statuses, ()) = typical().suffer(1, faults, writer, move |b| {
        reconnect(&b).unwrap();
        idle(b);
    });
    assert_eq!(statuses, (RetryExceeded, Success));
}

#[test]
fn a_late_copy_of_a_read_does_not_crowd_out_the_next() {
    let rig = Rig { options: options().read_depth(1), ..typical() };
    let reader = |a: End| {
        let read = |at| SendRequest::read(a.region.entry(at, 64 * MTU), a.remote);
        a.queue_pair.post_send(&read(0)).unwrap();
        a.time(read(64 * MTU)).0
    };
    for late in (0..40).map(|step| Duration::from_nanos(100 * step)) {
        let copy = [Fault::duplicate(Packet::read_request(), late)];
        assert_eq!(rig.suffer(1, copy, reader, idle).0, Success, "{late:?}");
    }
}
