//! The list level of the device API, which takes indices and offsets.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use muslin::prelude::*;

use super::batch::{At, Batch};
use super::buffer::Allocation;
use super::send::{Layer, statuses};
use super::{Endpoint, Group, Keys, Outcome, Post};
use crate::lock;

/// One write within an element of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// The element.
    pub index: usize,
    /// Where it starts in the element's local range.
    pub local_offset: usize,
    /// Where it lands in the element's remote range.
    pub remote_offset: usize,
    /// How many bytes.
    pub length: usize,
}

/// An addition to a counter within an element of a list. The default adds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Increment {
    /// The element.
    pub index: usize,
    /// Where the counter is in the element's remote range. It is an aligned `u64`.
    pub remote_offset: usize,
    /// What to add. It wraps.
    pub value: u64,
}

/// Elements that the host has made ready for one endpoint. A clone is another handle to them.
///
/// Every thread of a `group` makes the same call, and that is one operation.
#[derive(Clone)]
pub struct MemoryList<B: Backend>(Arc<Elements<B>>);

struct Elements<B: Backend> {
    endpoint: Endpoint<B>,
    keys: Vec<Keys>,
    buffers: Mutex<Vec<Arc<Allocation<B>>>>,
    released: AtomicBool,
}

impl<B: Backend> MemoryList<B> {
    pub(super) fn new(
        endpoint: Endpoint<B>,
        keys: Vec<Keys>,
        buffers: Vec<Arc<Allocation<B>>>,
    ) -> Self {
        Self(Arc::new(Elements { endpoint, keys, buffers: buffers.into(), released: false.into() }))
    }

    /// How many elements it has, which is never 0.
    pub fn count(&self) -> usize {
        self.0.keys.len()
    }

    /// Lets go of its buffers now. Sends through its other handles are then refused.
    pub fn release(self) {
        self.0.released.store(true, Ordering::Relaxed);
        let buffers = std::mem::take(&mut *lock(&self.0.buffers));
        drop(buffers);
    }

    /// Makes one write.
    #[doc = statuses!(list)]
    #[track_caller]
    pub fn put_single<'a>(
        &self,
        group: impl Into<Group<'a, B>>,
        part: Part,
        post: Post<'_, B>,
    ) -> Outcome {
        self.send(group.into(), "put_single", write(self.batch(), &part), post)
    }

    /// Adds to a counter. A peer that sees the sum may rely on this endpoint's earlier puts.
    #[doc = statuses!(list)]
    #[track_caller]
    pub fn counter_inc<'a>(
        &self,
        group: impl Into<Group<'a, B>>,
        Increment { index, remote_offset, value }: Increment,
        post: Post<'_, B>,
    ) -> Outcome {
        let batch = self.batch().add(index, At::Offset(remote_offset), value);
        self.send(group.into(), "counter_inc", batch, post)
    }

    /// Writes every element but the last whole, and then adds `value` at the start of the last.
    ///
    /// A peer that sees the counter move may rely on all the data. A value of 0 leaves it alone.
    #[doc = statuses!(list)]
    #[track_caller]
    pub fn put_multi<'a>(
        &self,
        group: impl Into<Group<'a, B>>,
        value: u64,
        post: Post<'_, B>,
    ) -> Outcome {
        let (last, start) = (self.count() - 1, At::Offset(0));
        let batch = (0..last).fold(self.batch(), |batch, index| {
            batch.write(index, start, start, self.0.keys[index].length())
        });
        self.send(group.into(), "put_multi", batch.signal(last, start, value), post)
    }

    /// Writes `parts`, and then adds to a counter, which may be in any element.
    ///
    /// A peer that sees the counter move may rely on all the parts. A value of 0 leaves it alone.
    #[doc = statuses!(list)]
    #[track_caller]
    pub fn put_multi_partial<'a>(
        &self,
        group: impl Into<Group<'a, B>>,
        parts: &[Part],
        Increment { index, remote_offset, value }: Increment,
        post: Post<'_, B>,
    ) -> Outcome {
        let batch = parts.iter().fold(self.batch(), write);
        let batch = batch.signal(index, At::Offset(remote_offset), value);
        self.send(group.into(), "put_multi_partial", batch, post)
    }

    fn batch(&self) -> Batch<'_> {
        Batch::new(self.0.endpoint.tag(), &self.0.keys)
    }

    #[track_caller]
    fn send(
        &self,
        group: Group<'_, B>,
        call: &'static str,
        batch: Batch<'_>,
        post: Post<'_, B>,
    ) -> Outcome {
        let layer = Layer::List { released: &self.0.released };
        self.0.endpoint.send(group, (call, layer), batch.steps(), post)
    }
}

fn write<'a>(batch: Batch<'a>, part: &Part) -> Batch<'a> {
    let (from, to) = (At::Offset(part.local_offset), At::Offset(part.remote_offset));
    batch.write(part.index, from, to, part.length)
}

impl<B: Backend> fmt::Debug for MemoryList<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryList({} elements on {:?})", self.count(), self.0.endpoint)
    }
}
