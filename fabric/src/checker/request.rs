//! The checker's note on one send request. It travels with the request's packets.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use muslin::{CompletionStatus, Operation};
use smallvec::SmallVec;

use super::connection::Life;
use super::knowledge::{Fact, Knowledge, Stamp};
use super::outside::Watch;
use super::windows::Opening;
use crate::memory::Order;
use crate::packet::Service;
use crate::{Caller, Span};

/// What the model carries for the checker, and never looks into. Empty while the checker is off.
#[derive(Clone, Default)]
pub(crate) struct Tag(pub(super) Option<Rc<Request>>);

impl Tag {
    /// One of its packets is gone. Only RC sends it again.
    pub(super) fn note_loss(&self) {
        if let Some(request) = self.0.as_ref().filter(|request| !request.is_reliable()) {
            request.progress.lost.set(true);
        }
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tag")
    }
}

pub(super) struct Request {
    /// Its queue pair.
    pub(super) life: Rc<Life>,
    pub(super) id: u64,
    /// Counts from 1, and goes on across resets.
    pub(super) sequence: u64,
    pub(super) service: Service,
    pub(super) operation: Operation,
    pub(super) length: u64,
    pub(super) signaled: bool,
    pub(super) caller: Option<Caller>,
    /// Its source, if it is a write of one word.
    pub(super) counter: Option<Span>,
    /// What the poster knew, which the peer learns with the message.
    pub(super) carried: Knowledge,
    pub(super) progress: Progress,
}

/// What has become of a request. A thread knows none of this until it is taught.
#[derive(Default)]
pub(super) struct Progress {
    /// How it ended at the requester. A request that is discarded counts as flushed.
    pub(super) outcome: Cell<Option<CompletionStatus>>,
    /// Whether any thread has polled a completion that covers it.
    pub(super) reaped: Cell<bool>,
    /// Whether the rest of a UC or UD message will never land.
    pub(super) lost: Cell<bool>,
    /// The peer's window that it goes through.
    pub(super) window: OnceCell<Rc<Opening>>,
    /// How many of its bytes are in the peer's memory.
    pub(super) placed: Cell<u64>,
    /// What its success teaches: all that was released where it fetched, or known where its
    /// receive was posted.
    pub(super) answer: RefCell<Knowledge>,
    /// Set until the NIC has read the whole source once.
    pub(super) watch: Cell<Option<Box<Watch>>>,
    witnesses: RefCell<SmallVec<[Witness; 1]>>,
}

/// An acquiring load, and the bytes of the message or result that it proved to be there.
type Witness = (Stamp, Range<u64>);

impl Request {
    pub(super) fn is_reliable(&self) -> bool {
        self.service == Service::Reliable
    }

    pub(super) fn is_outside(&self) -> bool {
        self.caller.is_some_and(|caller| caller.is_outside())
    }

    pub(super) fn is_atomic(&self) -> bool {
        matches!(self.operation, Operation::CompareSwap { .. } | Operation::FetchAdd { .. })
    }

    pub(super) fn is_send(&self) -> bool {
        use Operation::{Send, SendWithImmediate, SendWithInvalidate};
        matches!(self.operation, Send | SendWithImmediate(_) | SendWithInvalidate(_))
    }

    pub(super) fn takes_receive(&self) -> bool {
        self.is_send() || matches!(self.operation, Operation::WriteWithImmediate(..))
    }

    pub(super) fn is_outstanding(&self) -> bool {
        self.progress.outcome.get().is_none()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.progress.outcome.get().is_some_and(|status| status != CompletionStatus::Success)
    }

    /// Whether no word of its success will come, as after a crash. The peer need not wait for any.
    pub(super) fn is_given_up(&self) -> bool {
        self.has_failed()
            || self.progress.lost.get()
            || !(self.life.is_running() || self.progress.reaped.get())
    }

    pub(super) fn is_known(&self, fact: Fact, knowledge: &Knowledge) -> bool {
        knowledge.has(self.life.serial, fact, self.sequence)
    }

    pub(super) fn teach(&self, fact: Fact, knowledge: &mut Knowledge) {
        knowledge.learn(self.life.serial, fact, self.sequence);
    }

    /// Whether `knowledge` has these bytes of its message in the peer's memory. This is the table
    /// "When a write may be read".
    pub(super) fn has_landed(
        &self,
        knowledge: &Knowledge,
        bytes: &Range<u64>,
        order: Order,
    ) -> bool {
        self.is_known(Fact::Received, knowledge)
            || self.is_known(Fact::Flushed, knowledge)
            || match order {
                Order::Plain => self.is_known(Fact::Landed, knowledge),
                Order::Late => self.is_known(Fact::Seen, knowledge),
                Order::Relaxed => false,
            }
            || self.is_witnessed(knowledge, bytes)
    }

    /// Whether `knowledge` has this read or atomic done with these bytes of its result.
    pub(super) fn has_fetched(&self, knowledge: &Knowledge, bytes: &Range<u64>) -> bool {
        self.is_known(Fact::Completed, knowledge)
            || self.is_known(Fact::Fetched, knowledge)
            || (self.progress.reaped.get() && self.is_outside())
            || self.is_witnessed(knowledge, bytes)
    }

    pub(super) fn is_witnessed(&self, knowledge: &Knowledge, bytes: &Range<u64>) -> bool {
        self.progress.witnesses.borrow().iter().rev().any(|(stamp, seen)| {
            seen.start <= bytes.start && bytes.end <= seen.end && knowledge.has_seen(*stamp)
        })
    }

    /// A thread's run of words keeps its first stamp, so that a long message needs one entry.
    pub(super) fn witness(&self, stamp: Stamp, bytes: Range<u64>) {
        let mut witnesses = self.progress.witnesses.borrow_mut();
        let adjoining = witnesses.iter_mut().rev().find(|(earlier, seen)| {
            earlier.shares_thread_with(stamp) && seen.start <= bytes.end && bytes.start <= seen.end
        });
        match adjoining {
            Some((_, seen)) => *seen = seen.start.min(bytes.start)..seen.end.max(bytes.end),
            None => witnesses.push((stamp, bytes)),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self.operation {
            Operation::Write(_) | Operation::WriteWithImmediate(..) => "write",
            Operation::Read(_) => "read",
            Operation::CompareSwap { .. } => "compare-and-swap",
            Operation::FetchAdd { .. } => "fetch-and-add",
            Operation::Invalidate(_) => "change of a window",
            _ => "send",
        }
    }

    /// Its part in a finding.
    pub(super) fn role(&self) -> String {
        let (kind, number) = (self.kind(), self.life.pair.number);
        match self.is_outside() {
            true => format!("posts the {kind} with wr_id={:#x} on qp={number}", self.id),
            false => format!("posts the {kind} on qp={number}"),
        }
    }
}
