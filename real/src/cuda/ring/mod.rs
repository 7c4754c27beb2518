//! The host's half of the two rings that it shares with kernels.
//!
//! Each word has one writer, so no atomic operation crosses PCIe. A kernel's threads take turns
//! under a lock in device memory.

mod lines;
#[cfg(test)]
mod model;
mod requests;

use std::sync::atomic::{AtomicU64, Ordering};

use super::driver::{Memory, Place};
use super::{Cuda, CudaError};
pub(super) use lines::{FILE_NAME_MAX, LOG_LINES, Lines};
pub(super) use requests::Requests;

/// The most bytes in a log line's message, and in the cause of a failure.
pub(super) const MESSAGE_MAX: usize = 384;

/// Shared memory, by the index of a word. It is a trait so that loom can stand in.
pub(super) trait Words {
    /// For the words that say who may touch the others.
    fn load(&self, index: usize, ordering: Ordering) -> u64;
    fn store(&self, index: usize, value: u64, ordering: Ordering);
    /// For the others. Such an access must not race.
    fn read(&self, index: usize) -> u64;
    fn write(&self, index: usize, value: u64);
}

/// Words in pinned memory.
pub(super) struct Pinned(Memory);

impl Pinned {
    pub(super) fn new(cuda: Cuda, words: usize) -> Result<Self, CudaError> {
        Memory::new(cuda, Place::Pinned, words * 8).map(Self)
    }

    pub(super) fn address(&self) -> u64 {
        self.0.address()
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.0.length() / 8);
        // SAFETY: It is an aligned word of the host's memory, which the CPU reaches only this way.
        unsafe { AtomicU64::from_ptr(self.0.pointer(index * 8).cast()) }
    }
}

impl Words for Pinned {
    fn load(&self, index: usize, ordering: Ordering) -> u64 {
        self.word(index).load(ordering)
    }

    fn store(&self, index: usize, value: u64, ordering: Ordering) {
        self.word(index).store(value, ordering);
    }

    fn read(&self, index: usize) -> u64 {
        self.load(index, Ordering::Relaxed)
    }

    fn write(&self, index: usize, value: u64) {
        self.store(index, value, Ordering::Relaxed);
    }
}
