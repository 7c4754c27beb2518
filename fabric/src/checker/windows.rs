//! Memory windows. A request through one claims the region behind it, and a thread that knows the
//! window to be revoked knows that request to be over, whatever became of it.

use std::cell::OnceCell;
use std::rc::Rc;

use muslin::RemoteKey;

use super::Checker;
use super::claim::Role;
use super::knowledge::{Fact, Knowledge, Serial};
use super::request::{Request, Tag};
use crate::{Grant, NicId, QueuePairId, Span};

/// One binding of a window.
pub(super) struct Opening {
    grant: Grant,
    only_through: Option<QueuePairId>,
    closed: OnceCell<Closed>,
}

enum Closed {
    /// By a request, as its queue pair's serial number, the fact that shows it, and its number.
    By(Serial, Fact, u64),
    /// As with a queue pair, what is destroyed holds no memory for anybody.
    Destroyed,
}

impl Opening {
    pub(super) fn new(grant: Grant, only_through: Option<QueuePairId>) -> Rc<Self> {
        Rc::new(Self { grant, only_through, closed: OnceCell::new() })
    }

    pub(super) fn is_known_closed(&self, knowledge: &Knowledge) -> bool {
        self.closed.get().is_some_and(|closed| match *closed {
            Closed::By(serial, fact, sequence) => knowledge.has(serial, fact, sequence),
            Closed::Destroyed => true,
        })
    }
}

impl Checker {
    pub(super) fn on_revoked(&mut self, nic: NicId, key: RemoteKey, Tag(by): &Tag) {
        let Some(opening) = self.windows.remove(&(nic, key.0)) else { return };
        opening.closed.get_or_init(|| match by {
            Some(request) => {
                let fact = if request.is_send() { Fact::Received } else { Fact::Completed };
                Closed::By(request.life.serial, fact, request.sequence)
            }
            None => Closed::Destroyed,
        });
    }

    /// The bytes that the queue pair `through` would let a peer's request reach, under a key of
    /// their region.
    pub(super) fn reach(
        &self,
        through: QueuePairId,
        span: Span,
        role: Role,
        request: &Request,
    ) -> Option<Span> {
        if let Some(shadow) = self.regions.get(span.region()) {
            return shadow.admits(span, role).then_some(span);
        }
        let opening = self.windows.get(&(span.nic, span.key)).filter(|opening| {
            opening.only_through.is_none_or(|only| only == through)
                && opening.grant.covers(span.address, span.length, role.needs())
                && span.length > 0
        })?;
        request.progress.window.get_or_init(|| Rc::clone(opening));
        Some(Span { key: opening.grant.region.0, ..span })
    }
}
