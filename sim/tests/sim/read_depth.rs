//! A device may answer each read before the next comes, so conformance must allow success here.
//! The simulator must still show the refusal.

use muslin::prelude::*;
use muslin::{CompletionStatus, QueuePairAttributes, QueuePairState, SendRequest};

use crate::rig::{End, Rig};

fn seeds_that_refuse_8_reads(depth: u8) -> usize {
    let reader = |end: End| {
        end.peer.receive().unwrap();
        let read = |n: usize| SendRequest::read(end.region.entry(8192 * n, 8192), end.remote);
        let reads: Vec<_> = (0..8).map(|n| read(n).signaled()).collect();
        end.queue_pair.post_send_chain(&reads).unwrap();
        (0..8).any(|_| end.next().status() == CompletionStatus::RemoteInvalidRequest)
    };
    let server = move |end: End| {
        // Only SQD allows the depth to change, and it still serves the peer.
        let drain = QueuePairAttributes::to(QueuePairState::SendQueueDrain);
        end.queue_pair.modify(&drain).unwrap();
        end.queue_pair.modify(&drain.max_dest_rd_atomic(depth)).unwrap();
        end.peer.send(b"ready").unwrap();
        end.serve();
    };
    (0..20).filter(|&seed| Rig::default().run(seed, reader, server).0).count()
}

#[test]
fn more_reads_than_the_responder_serves_are_refused() {
    assert!(seeds_that_refuse_8_reads(2) > 0);
    assert_eq!(seeds_that_refuse_8_reads(8), 0);
}
