//! The ring that mirrors the oldest entries of a completion queue.
//!
//! The entries stay in the model until a record says that they were polled. That record also frees
//! their places here, so this ring needs no head.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::attributes::Wc;
use super::memory::Words;
use super::plain::{Plain, plain};

/// Holds a [`Level`], in one word so that its parts are seen together.
pub(crate) const LEVEL: usize = 0;
pub(crate) const HEADER: usize = 8;
pub(crate) const ENTRY_WORDS: usize = size_of::<Entry>() / 8;

/// In entries.
pub(crate) const CAPACITY: u64 = 512;
pub(crate) const WORDS: usize = HEADER + CAPACITY as usize * ENTRY_WORDS;

plain! {
    struct Entry {
        wc: Wc,
        stamp: u64,
        /// The queue pair whose slots polling it frees, or 0.
        pair: u64,
        /// How many requests of that work queue are then free, all told.
        covered: u32,
        is_receive: u32,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Level {
    /// How many entries have been written.
    pub(crate) tail: u64,
    /// Whether the queue has entries that did not fit.
    pub(crate) has_more: bool,
    pub(crate) has_overrun: bool,
}

pub(crate) struct Ring<W, const N: u64 = CAPACITY>(pub(crate) W);

impl<W: Words, const N: u64> Ring<W, N> {
    pub(crate) fn level(&self) -> Level {
        let word = self.0.load(LEVEL, Acquire);
        Level { tail: word >> 2, has_more: word & 2 != 0, has_overrun: word & 1 != 0 }
    }

    pub(crate) fn publish(&self, Level { tail, has_more, has_overrun }: Level) {
        self.0.store(LEVEL, tail << 2 | u64::from(has_more) << 1 | u64::from(has_overrun), Release);
    }

    pub(crate) fn read(&self, position: u64) -> Entry {
        let words: [u64; ENTRY_WORDS] =
            std::array::from_fn(|word| self.0.read(Self::start(position) + word));
        Entry::from_bytes(words.bytes())
    }

    pub(crate) fn write(&self, position: u64, entry: &Entry) {
        for (word, value) in <[u64; ENTRY_WORDS]>::from_bytes(entry.bytes()).iter().enumerate() {
            self.0.write(Self::start(position) + word, *value);
        }
    }

    fn start(position: u64) -> usize {
        HEADER + (position % N) as usize * ENTRY_WORDS
    }
}
