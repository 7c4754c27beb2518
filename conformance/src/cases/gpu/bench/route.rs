//! The sends of both layers, in the same words.

use std::fmt;

use muslin_protocols::gpu::Keys;

use super::*;
use crate::gpu::{EndpointId, ListId, Span, flags};

pub(crate) const fn part(index: usize, local: usize, remote: usize, length: usize) -> Part {
    Part { index, local_offset: local, remote_offset: remote, length }
}

/// Some elements, as a list or else as keys. Its sends ring the doorbell, and must be accepted.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) transport: Transport,
    pub(crate) endpoint: EndpointId,
    pub(crate) list: Option<ListId>,
    pub(crate) keys: Vec<Keys>,
}

impl Route {
    pub(crate) fn put_single(&self, part: Part) -> Step {
        self.send([Op::ListPutSingle, Op::PutSingle], &[part], (0, 0, 0)).with_only_keys(part.index)
    }

    /// `counter_inc` or `atomic_add`.
    pub(crate) fn add(&self, index: usize, offset: usize, value: u64) -> Step {
        let counter = (index, offset, value);
        self.send([Op::ListCounterInc, Op::AtomicAdd], &[], counter).with_only_keys(index)
    }

    pub(crate) fn put_multi(&self, value: u64) -> Step {
        let last = self.keys.len() - 1;
        let whole = |index: usize| part(index, 0, 0, self.keys[index].length());
        let parts: Vec<_> = (0..last).filter(|_| self.list.is_none()).map(whole).collect();
        self.send([Op::ListPutMulti, Op::PutMulti], &parts, (last, 0, value))
    }

    /// `counter` is an index, an offset and a value.
    pub(crate) fn put_multi_partial(&self, parts: &[Part], counter: (usize, usize, u64)) -> Step {
        self.send([Op::ListPutMultiPartial, Op::PutMultiPartial], parts, counter)
    }

    /// One send of each kind, for the usual elements.
    pub(crate) fn each_send(&self) -> [Step; 4] {
        [
            self.put_single(part(0, 0, 0, 8)),
            self.add(COUNTER, 0, 1),
            self.put_multi(1),
            self.put_multi_partial(&[part(0, 0, 0, 8)], (COUNTER, 0, 1)),
        ]
    }

    /// The endpoint's `progress`, which must give `Ok`.
    pub(crate) fn progress(&self) -> Step {
        Step::new(Op::Progress, self.endpoint.0)
    }

    fn send(&self, ops: [Op; 2], parts: &[Part], counter: (usize, usize, u64)) -> Step {
        let mut step = match self.list {
            Some(list) => Step::new(ops[0], list.0),
            None => Step { keys: self.keys.clone(), ..Step::new(ops[1], self.endpoint.0) },
        };
        let starts = |index| match step.keys.get::<usize>(index) {
            Some(keys) => (keys.address(), keys.remote_address()),
            None => (0, 0),
        };
        let span = |part: &Part| Span {
            index: part.index as u64,
            local: starts(part.index).0.wrapping_add(part.local_offset as u64),
            remote: starts(part.index).1.wrapping_add(part.remote_offset as u64),
            length: part.length as u64,
        };
        let (index, offset, value) = counter;
        step.spans = parts.iter().map(span).collect();
        step.code.counter_at = starts(index).1.wrapping_add(offset as u64);
        step.code.counter_index = index as u64;
        step.code.value = value;
        step.code.flags = flags::NO_DELAY;
        step.gives(if self.transport == Transport::Rc { Status::InProgress } else { Status::Ok })
    }

    /// What a log line calls the element `index` of a `put_single` or an addition.
    pub(crate) fn logged_index(&self, index: usize) -> usize {
        if self.list.is_some() { index } else { 0 }
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.list.is_some() { "a list" } else { "keys" })
    }
}
