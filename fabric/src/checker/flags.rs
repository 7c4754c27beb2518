//! How knowledge passes through memory: what placed bytes carry, and what seeing them teaches.

use std::ops::Range;
use std::rc::Rc;

use super::Checker;
use super::claim::{Claim, Role};
use super::knowledge::{Fact, Knowledge};
use super::request::Request;
use super::shadow::{Mark, Visit};
use crate::{QueuePairId, Span};

impl Checker {
    pub(super) fn on_placed(
        &mut self,
        by: QueuePairId,
        request: &Rc<Request>,
        span: Span,
        offset: u32,
        is_result: bool,
    ) {
        let role = if is_result {
            Role::Result
        } else if request.is_atomic() {
            Role::Atomic
        } else if request.is_send() {
            Role::Receive
        } else {
            Role::Write
        };
        let progress = &request.progress;
        if !is_result {
            progress.placed.set(progress.placed.get() + span.length);
        }
        let mut released = Knowledge::default();
        // An atomic keeps what the word had released, so a counter releases for all who added.
        if matches!(role, Role::Atomic | Role::Result) {
            released.clone_from(&progress.answer.borrow());
        }
        // The NIC may have gathered a newer value than the one that was posted.
        if let Some(counter) = request.counter
            && let Some(source) = self.regions.get(counter.region())
        {
            source
                .marks
                .within(&counter.range())
                .for_each(|(_, mark)| released.join(&mark.released));
        }
        if let Some(shadow) = self.regions.get_mut(span.region()).filter(|_| span.length > 0) {
            if shadow.puts.is_some() || self.places_late {
                request.life.reaches_gpu.set(true);
            }
            let origin = span.address.wrapping_sub(offset.into());
            let writer = Some(Claim::new(request, role, origin, &self.connections[by].life));
            shadow.marks.set(&span.range(), Mark { writer, released });
        }
    }

    /// A read or an atomic acquires what it fetches, for whoever polls its completion.
    pub(super) fn on_fetched(&mut self, request: &Request, span: Span) {
        let Some(shadow) = self.regions.get(span.region()) else { return };
        let mut answer = request.progress.answer.borrow_mut();
        for (part, mark) in shadow.marks.within(&span.range()) {
            mark.teach(&part, &mut answer);
        }
    }

    pub(super) fn on_acquire(&mut self, visit: Visit, word: Span) {
        let Some(shadow) = self.regions.get(word.region()) else { return };
        for (part, mark) in shadow.marks.within(&word.range()) {
            mark.teach(&part, &mut self.knowledge);
            // Seeing an atomic's effect says nothing of its result.
            if let Some(writer) = mark.writer.as_ref().filter(|it| it.role != Role::Atomic) {
                let Range { start, end } = writer.offsets(&part);
                let start = if self.places_in_order { 0 } else { start };
                writer.request.witness(visit.stamp, start..end);
            }
        }
        self.review_suspicions(visit.caller);
    }
}

impl Mark {
    /// Adds what seeing `part` of its bytes proves.
    pub(super) fn teach(&self, part: &Range<u64>, knowledge: &mut Knowledge) {
        knowledge.join(&self.released);
        let Some(Claim { request, role, .. }) = &self.writer else { return };
        knowledge.join(&request.carried);
        // Writes are in memory before a later read or atomic runs.
        if matches!(role, Role::Atomic | Role::Result) {
            return request.teach(Fact::Flushed, knowledge);
        }
        let landed = request.sequence - u64::from(part.end - part.start != request.length);
        knowledge.learn(request.life.serial, Fact::Landed, landed);
        if request.life.reaches_gpu.get() {
            knowledge.learn(request.life.serial, Fact::Seen, landed);
        }
    }
}
