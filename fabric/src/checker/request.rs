//! The checker's note on one send request. It travels with the request's packets.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use muslin::{CompletionStatus, Operation, QueuePairNumber};

use super::knowledge::{Knowledge, Position};
use crate::{Caller, QueuePairId};

/// What the model carries for the checker, and never looks into. Empty while the checker is off.
#[derive(Clone, Default)]
pub(crate) struct Tag(pub(super) Option<Rc<Request>>);

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tag")
    }
}

/// Whether a queue pair still runs. Once it has stopped, its NIC moves no more bytes for it.
pub(super) type Running = Rc<Cell<bool>>;

pub(super) struct Request {
    /// Its queue pair's serial number, and its own place in that queue.
    pub(super) pair: u32,
    pub(super) sequence: u64,
    pub(super) queue_pair: QueuePairId,
    pub(super) number: QueuePairNumber,
    pub(super) operation: Operation,
    pub(super) length: u64,
    pub(super) signaled: bool,
    pub(super) caller: Option<Caller>,
    /// What the poster knew, which the peer learns with the message.
    pub(super) carried: RefCell<Knowledge>,
    /// What a read or an atomic learnt from the memory that it fetched.
    pub(super) fetched: RefCell<Knowledge>,
    /// How it ended at the requester. A request that is discarded counts as flushed.
    pub(super) outcome: Cell<Option<CompletionStatus>>,
    /// Whether a completion that covers it has been polled.
    pub(super) reaped: Cell<bool>,
    /// How many of its bytes are in memory.
    pub(super) placed: Cell<u64>,
    /// Whether it is so short that one acquiring load has seen all of it.
    pub(super) acquired: Cell<bool>,
    /// Who deregistered the peer's region under it.
    pub(super) target_deregistered: Cell<Option<Caller>>,
}

impl Request {
    pub(super) fn is_outstanding(&self) -> bool {
        self.outcome.get().is_none()
    }

    pub(super) fn is_atomic(&self) -> bool {
        matches!(self.operation, Operation::CompareSwap { .. } | Operation::FetchAdd { .. })
    }

    /// Whether `knowledge` has the first `bytes` of its message in the peer's memory. This is the
    /// table "When a write may be read".
    pub(super) fn has_landed(&self, knowledge: &Knowledge, bytes: u32, relaxed: bool) -> bool {
        let facts = knowledge.of(self.pair);
        let by_own_flag =
            facts.landed.request == self.sequence && facts.landed.bytes != Position::WHOLE;
        self.acquired.get()
            || facts.flushed >= self.sequence
            || facts.landed >= Position { request: self.sequence, bytes }
                && (!relaxed || by_own_flag)
    }

    pub(super) fn has_completed(&self, knowledge: &Knowledge) -> bool {
        knowledge.of(self.pair).completed >= self.sequence
    }

    /// Whether its local memory is still the NIC's, for all that `knowledge` can tell.
    ///
    /// A message that has landed may be read again for a resend, but the peer ignores that.
    pub(super) fn owns_local_memory(&self, knowledge: &Knowledge) -> bool {
        let is_dead = self.outcome.get().is_some_and(|status| status != CompletionStatus::Success);
        let is_through = if self.operation.fetches() {
            self.acquired.get()
        } else {
            self.has_landed(knowledge, self.length as u32, false)
        };
        !(self.reaped.get() || is_dead || is_through)
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.operation {
            Operation::Write(_) | Operation::WriteWithImmediate(..) => "write",
            Operation::Read(_) => "read",
            Operation::CompareSwap { .. } => "compare-and-swap",
            Operation::FetchAdd { .. } => "fetch-and-add",
            _ => "send",
        }
    }

    /// Its part in a finding.
    pub(super) fn role(&self) -> String {
        format!("posts the {} on qp={}", self.kind(), self.number)
    }
}
