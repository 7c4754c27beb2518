//! The ring from a process to the supervisor. The process's threads take turns under a lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::memory::Words;
use super::plain::Plain;

/// How many words have been published. The process writes this cache line.
pub(crate) const TAIL: usize = 0;
/// Set while a thread is ringing the doorbell, and so has yet to return from its post.
pub(crate) const RINGING: usize = 1;
/// How many words have been taken. The supervisor writes this cache line.
pub(crate) const HEAD: usize = 8;
/// Set by a supervisor that needs the doorbell, and cleared by whoever rings it.
pub(crate) const ASLEEP: usize = 9;
/// A word that the supervisor touches to tell that the process still has this address space.
pub(crate) const GUARD: usize = 10;
pub(crate) const HEADER: usize = 16;

/// In words.
pub(crate) const CAPACITY: usize = 1 << 15;

pub(crate) struct Producer<W, const N: usize = CAPACITY> {
    pub(crate) words: W,
    tail: u64,
}

impl<W: Words, const N: usize> Producer<W, N> {
    pub(crate) fn new(words: W) -> Self {
        Self { words, tail: 0 }
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        let used = self.tail.wrapping_sub(self.words.load(HEAD, Acquire));
        used.saturating_add(bytes.div_ceil(8) as u64) <= N as u64
    }

    /// Pads the bytes to whole words. There must be room.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        for word in bytes.chunks(8) {
            self.words.write(HEADER + self.tail as usize % N, u64::from_bytes(word));
            self.tail += 1;
        }
    }

    pub(crate) fn publish(&self) {
        self.words.store(TAIL, self.tail, Release);
    }

    /// Whether what has been published would go unseen without the doorbell. If so, ring it.
    pub(crate) fn needs_doorbell(&self) -> bool {
        self.words.fence();
        let is_asleep = self.words.load(ASLEEP, Relaxed) != 0;
        if is_asleep {
            self.words.store(ASLEEP, 0, Relaxed);
        }
        is_asleep
    }
}

pub(crate) struct Consumer<W, const N: usize = CAPACITY> {
    words: W,
    head: u64,
}

/// The tail is where no honest process could have put it.
#[derive(Debug)]
pub(crate) struct Corrupt;

impl<W: Words, const N: usize> Consumer<W, N> {
    pub(crate) fn new(words: W) -> Self {
        Self { words, head: 0 }
    }

    /// Copies out all that has been published, so that it cannot change while it is checked.
    pub(crate) fn take(&mut self, into: &mut Vec<u8>) -> Result<(), Corrupt> {
        let tail = self.words.load(TAIL, Acquire);
        match tail.wrapping_sub(self.head) {
            0 => return Ok(()),
            count if count > N as u64 => return Err(Corrupt),
            _ => {}
        }
        for index in self.head..tail {
            into.extend_from_slice(self.words.read(HEADER + index as usize % N).bytes());
        }
        self.head = tail;
        self.words.store(HEAD, tail, Release);
        Ok(())
    }

    /// Asks for the doorbell. If this is false, there are records already.
    pub(crate) fn may_sleep(&self) -> bool {
        self.words.store(ASLEEP, 1, Relaxed);
        self.words.fence();
        self.words.load(TAIL, Relaxed) == self.head
    }

    pub(crate) fn wake(&self) {
        self.words.store(ASLEEP, 0, Relaxed);
    }

    pub(crate) fn is_ringing(&self) -> bool {
        self.words.load(RINGING, Relaxed) != 0
    }
}
