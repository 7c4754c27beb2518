//! Says why a queue pair's requests do not finish, for the report of a world that is stuck.

use std::fmt;

use muslin::{QueuePairNumber, QueuePairState};

use super::QueuePair;
use crate::agenda::TimerKind;
use crate::{Fabric, NicId};

/// A send request that cannot finish unless a program does something.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub nic: NicId,
    number: QueuePairNumber,
    request: u64,
    why: &'static str,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "request {} on qp={} {}", self.request, self.number, self.why)
    }
}

impl Fabric {
    pub fn stalls(&self) -> impl Iterator<Item = Stall> {
        self.queue_pairs.values().filter_map(|queue_pair| {
            Some(Stall {
                nic: queue_pair.scope.nic,
                number: queue_pair.number,
                request: queue_pair.sends.pending.front()?.id,
                why: queue_pair.why_stalled()?,
            })
        })
    }

    /// Whether some request is sure to end, one way or another, with no help from a program.
    pub fn is_working(&self) -> bool {
        let is_working =
            |pair: &QueuePair| !pair.sends.pending.is_empty() && pair.why_stalled().is_none();
        self.queue_pairs.values().any(is_working)
    }
}

impl QueuePair {
    fn why_stalled(&self) -> Option<&'static str> {
        let running = |kind| self.timers.is_running(kind);
        if self.requester.rnr_wait.is_some() && self.attributes.rnr_retry == Some(7) {
            Some("waits for the peer to post a receive, and rnr_retry is 7 (for ever)")
        } else if [TimerKind::Transmit, TimerKind::Acknowledge, TimerKind::Rnr]
            .into_iter()
            .any(running)
        {
            None
        } else if self.requester.started > 0 {
            Some("has no answer from the peer, and timeout is 0 (for ever)")
        } else if self.state == QueuePairState::SendQueueDrain {
            Some("cannot start while the queue pair is in SQD")
        } else {
            Some("is a read or an atomic, and max_rd_atomic is 0")
        }
    }
}
