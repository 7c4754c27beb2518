//! Receive queues. Messages take receives in order, so a receive is claimed as soon as both it and
//! its message have been posted. Until then it is idle, and its buffer is the program's.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use muslin::{CompletionStatus, Sge};
use smallvec::SmallVec;

use super::Checker;
use super::claim::{Claim, Role};
use super::knowledge::{Fact, Knowledge};
use super::request::Request;
use super::sends::{is_same_thread, span_of};
use crate::{Caller, QueueId, QueuePairId, Span};

pub(super) struct Receives {
    completions: QueueId,
    /// Oldest first.
    unpolled: VecDeque<Receive>,
    /// How many of them have a message on its way, or there.
    matched: usize,
}

struct Receive {
    caller: Option<Caller>,
    /// What the poster knew, and the count of accesses until then.
    carried: Knowledge,
    tick: u64,
    entries: SmallVec<[Entry; 1]>,
}

#[derive(Clone)]
struct Entry {
    span: Span,
    deregistered_by: Option<Rc<Cell<Option<Caller>>>>,
}

impl Receives {
    pub(super) fn new(completions: QueueId) -> Self {
        Self { completions, unpolled: VecDeque::new(), matched: 0 }
    }

    pub(super) fn discard(&mut self) {
        self.unpolled.clear();
    }
}

impl Checker {
    pub(super) fn on_posted_receive(
        &mut self,
        caller: Option<Caller>,
        id: QueuePairId,
        entries: &[Sge],
    ) {
        let connection = &mut self.connections[id];
        let entries = entries.iter().map(|entry| {
            let span = span_of(connection.life.pair.nic, entry);
            let deregistered_by = self.regions.get_mut(&span.region()).map(|shadow| {
                shadow.is_exposed = true;
                Rc::clone(&shadow.deregistered_by)
            });
            Entry { span, deregistered_by }
        });
        let (carried, entries) = (self.knowledge.clone(), entries.collect());
        let receive = Receive { caller, carried, tick: self.tick, entries };
        connection.receives.unpolled.push_back(receive);
        if let Some(partner) = connection.partner {
            self.match_receives(partner, id);
        }
    }

    pub(super) fn match_receives(&mut self, from: QueuePairId, to: QueuePairId) {
        while let receives = &self.connections[to].receives
            && receives.matched < receives.unpolled.len()
            && let Some(message) = self.connections[from].sends.unmatched.pop_front()
        {
            let connection = &mut self.connections[to];
            let receives = &mut connection.receives;
            let Receive { caller, carried, tick, entries } = &receives.unpolled[receives.matched];
            receives.matched += 1;
            message.progress.answer.replace(carried.clone());
            let claim = Claim::new(&message, Role::Receive, 0, &connection.life);
            let mut claim = Claim { receive_posted_by: *caller, ..claim };
            let (queue, tick, entries) = (receives.completions, *tick, entries.clone());

            self.promise_completion(queue, &message);
            let mut offset = 0;
            for Entry { span, .. } in entries.into_iter().filter(|_| message.is_send()) {
                let length = span.length.min(message.length - offset);
                claim.origin = span.address.wrapping_sub(offset);
                self.claim_for_peer(Span { length, ..span }, &claim, tick);
                offset += length;
            }
        }
    }

    /// One end has stopped, so the messages that were on their way may never come.
    pub(super) fn forget_matches(&mut self, id: QueuePairId) {
        let receives = &mut self.connections[id].receives;
        self.queues[receives.completions].promised -= std::mem::take(&mut receives.matched) as u32;
    }

    /// A receive's completion makes its message, and all before it, visible.
    pub(super) fn on_polled_receive(
        &mut self,
        caller: Option<Caller>,
        id: QueuePairId,
        message: Option<&Request>,
        status: CompletionStatus,
    ) {
        if let Some(message) = message {
            self.knowledge.join(&message.carried);
            message.teach(Fact::Received, &mut self.knowledge);
        }
        let receives = &mut self.connections[id].receives;
        let Some(receive) = receives.unpolled.pop_front() else { return };
        if receives.matched > 0 {
            receives.matched -= 1;
            self.queues[receives.completions].promised -= 1;
        }
        if !is_same_thread(receive.caller, caller) {
            self.knowledge.join(&receive.carried);
        }
        if status == CompletionStatus::LocalProtection {
            let deregistered_by = |entry: &Entry| entry.deregistered_by.as_ref()?.get();
            if let Some(by) = receive.entries.iter().find_map(deregistered_by) {
                self.report_orphaned_receive(by, receive.caller, id);
            }
        }
    }
}
