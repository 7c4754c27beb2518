//! Slots from kernels, and their completions back. The layout is `Ring` in `rc.cuh`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use muslin::{LocalKey, RemoteAddress, RemoteKey, Sge};
use muslin_protocols::gpu::backend::{Breakdown, Slot};

use super::{MESSAGE_MAX, Words};

/// How many slots kernels have written, how many of them they have rung the doorbell for, and how
/// many completions they have taken.
pub(super) const WRITTEN: usize = 0;
pub(super) const RUNG: usize = 1;
pub(super) const TAKEN: usize = 2;
/// How many completions there have been.
pub(super) const PRODUCED: usize = 16;
/// As `RUNG` and `TAKEN`, for the host's flush.
pub(super) const FLUSH_RUNG: usize = 17;
pub(super) const FLUSH_TAKEN: usize = 18;
pub(super) const FAILED_SLOT: usize = 19;
pub(super) const FAILED_STATUS: usize = 20;
const CAUSE: usize = 32;
pub(super) const SLOTS: usize = CAUSE + MESSAGE_MAX / 8;
pub(super) const SLOT_WORDS: usize = 4;

const ADDS: u32 = 1;
const SIGNALED: u32 = 2;
/// As a completion, it says that the ring has the failure. As a failed slot, it is the NIC.
pub(super) const NONE: u64 = u64::MAX;

pub(in crate::cuda) struct Requests<W> {
    words: W,
    size: u64,
    fetched: u64,
    flush_rung: u64,
    produced: u64,
}

impl<W: Words> Requests<W> {
    /// A completion frees at least one slot, and a failure may come on top.
    pub(in crate::cuda) fn words_for(size: u32) -> usize {
        SLOTS + size as usize * (SLOT_WORDS + 1) + 1
    }

    pub(in crate::cuda) fn new(words: W, size: u32) -> Self {
        Self { words, size: size.into(), fetched: 0, flush_rung: 0, produced: 0 }
    }

    /// The slots that a doorbell has rung for since the last call, and the number of the first.
    pub(in crate::cuda) fn fetch(&mut self) -> (u64, Vec<(Slot, bool)>) {
        let first = self.fetched;
        // The upper bound only matters if a kernel has written over the ring.
        let rung = self.words.load(RUNG, Acquire).max(self.flush_rung);
        self.fetched = rung.clamp(first, first + self.size);
        (first, (first..self.fetched).map(|number| self.slot(number)).collect())
    }

    /// Says that this many slots have succeeded since the start. Kernels may then write over them.
    pub(in crate::cuda) fn complete(&mut self, slots: u64) {
        let completions = SLOTS + self.size as usize * SLOT_WORDS;
        self.words.write(completions + (self.produced % (self.size + 1)) as usize, slots);
        self.produced += 1;
        self.words.store(PRODUCED, self.produced, Release);
    }

    /// The last completion.
    pub(in crate::cuda) fn fail(&mut self, breakdown: &Breakdown) {
        self.words.write(FAILED_SLOT, breakdown.slot.unwrap_or(NONE));
        self.words.write(FAILED_STATUS, i64::from(breakdown.status.code()) as u64);
        // The zeroes after it end the text.
        let cause = &breakdown.cause[..breakdown.cause.floor_char_boundary(MESSAGE_MAX - 1)];
        for (index, letters) in (CAUSE..).zip(cause.as_bytes().chunks(8)) {
            let mut word = [0; 8];
            word[..letters.len()].copy_from_slice(letters);
            self.words.write(index, u64::from_ne_bytes(word));
        }
        self.complete(NONE);
    }

    /// Rings the doorbell from the host, and gives how many slots there have been.
    pub(in crate::cuda) fn ring(&mut self) -> u64 {
        self.flush_rung = self.words.load(WRITTEN, Acquire);
        self.words.store(FLUSH_RUNG, self.flush_rung, Relaxed);
        self.flush_rung
    }

    /// Takes every completion, as progress would. False if nobody had left one to take.
    pub(in crate::cuda) fn take_all(&mut self) -> bool {
        let taken = self.words.load(TAKEN, Relaxed).max(self.words.load(FLUSH_TAKEN, Relaxed));
        self.words.store(FLUSH_TAKEN, self.produced, Release);
        taken < self.produced
    }

    fn slot(&self, number: u64) -> (Slot, bool) {
        let start = SLOTS + (number % self.size) as usize * SLOT_WORDS;
        let [source, target, keys, rest] = std::array::from_fn(|i| self.words.read(start + i));
        let halves = |word: u64| (word as u32, (word >> 32) as u32);
        let ((local_key, remote_key), (length, flags)) = (halves(keys), halves(rest));
        let target = RemoteAddress { address: target, key: RemoteKey(remote_key) };
        let slot = if flags & ADDS == 0 {
            Slot::Write {
                source: Sge { address: source, length, key: LocalKey(local_key) },
                target,
            }
        } else {
            Slot::Add { target, value: source }
        };
        (slot, flags & SIGNALED != 0)
    }
}
