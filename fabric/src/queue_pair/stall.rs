//! Says why a queue pair's requests do not finish, for the report of a world that is stuck.

use std::fmt;

use muslin::{QueuePairNumber, QueuePairState};

use super::QueuePair;
use crate::agenda::TimerKind;
use crate::hardware::Hardware;
use crate::{Fabric, NicId, QueuePairId};

const LACKS_RECEIVE: &str = "waits for the peer to post a receive, and rnr_retry is 7 (for ever)";

/// A send request that cannot finish unless a program does something.
#[derive(Clone, Copy, Debug)]
pub struct Stall {
    pub nic: NicId,
    pub(crate) id: QueuePairId,
    pub(crate) lacks_receive: bool,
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
            let why = queue_pair.why_stalled(&self.hardware)?;
            Some(Stall {
                nic: queue_pair.scope.nic,
                id: queue_pair.id,
                lacks_receive: why == LACKS_RECEIVE,
                number: queue_pair.number,
                request: queue_pair.sends.pending.front()?.id,
                why,
            })
        })
    }

    /// Whether some request or outage is sure to end, with no help from a program.
    pub fn is_working(&self) -> bool {
        let is_working = |pair: &QueuePair| {
            !pair.sends.pending.is_empty() && pair.why_stalled(&self.hardware).is_none()
        };
        self.hardware.faults.will_change() || self.queue_pairs.values().any(is_working)
    }
}

impl QueuePair {
    fn why_stalled(&self, hardware: &Hardware) -> Option<&'static str> {
        let running = |kind| self.timers.is_running(kind);
        if hardware.nics[self.scope.nic.index()].health.stalled {
            Some("is on a NIC that is stalled")
        } else if self.requester.rnr_wait.is_some() && self.attributes.rnr_retry == Some(7) {
            Some(LACKS_RECEIVE)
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
