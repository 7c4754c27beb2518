//! Numbers for queues, which events find in a queue's `cq_context` or `srq_context`.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// Counts the queues of one kind that a context has made.
#[derive(Debug, Default)]
pub(super) struct Ids(AtomicU64);

impl Ids {
    /// The next id, and its tag, which is its complement. That lies at the top of the address
    /// space, so it is not the pointer or small number that a queue made by other code holds.
    pub(super) fn issue(&self) -> (u64, *mut c_void) {
        let id = self.0.fetch_add(1, Ordering::Relaxed);
        (id, ptr::without_provenance_mut(!(id as usize)))
    }

    /// The id of the queue that holds `tag`, if this crate made it.
    pub(super) fn of(&self, tag: *mut c_void) -> Option<u64> {
        let id = !tag.addr() as u64;
        (id < self.0.load(Ordering::Relaxed)).then_some(id)
    }
}
