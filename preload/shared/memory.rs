//! Memory and a clock that two processes share.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{self, AtomicU64, Ordering};

unsafe extern "C" {
    fn mmap(
        at: usize,
        size: usize,
        rights: c_int,
        flags: c_int,
        fd: c_int,
        from: i64,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, size: usize) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
}

const READ_AND_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const CLOCK_MONOTONIC: c_int = 1;

/// Nanoseconds on the machine's monotonic clock.
pub(crate) fn stamp() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    (time[0] as u64).wrapping_mul(1_000_000_000).wrapping_add(time[1] as u64)
}

/// Shared memory, by the index of a word. It is a trait so that loom can stand in.
pub(crate) trait Words {
    /// For the words that say who may touch the others.
    fn load(&self, index: usize, ordering: Ordering) -> u64;
    fn store(&self, index: usize, value: u64, ordering: Ordering);
    /// A sequentially consistent one.
    fn fence(&self);
    /// For the others. Between honest processes, such an access does not race.
    fn read(&self, index: usize) -> u64;
    fn write(&self, index: usize, value: u64);
}

/// A file whose size is sealed, as words.
pub(crate) struct Mapping {
    start: *mut AtomicU64,
    words: usize,
}

// SAFETY: It is reached only through atomics.
unsafe impl Send for Mapping {}

impl Mapping {
    /// It goes to the address `hint` if that is free.
    pub(crate) fn new(file: BorrowedFd<'_>, words: usize, hint: usize) -> io::Result<Self> {
        // SAFETY: Without `MAP_FIXED`, a mapping replaces nothing.
        let start =
            unsafe { mmap(hint, words * 8, READ_AND_WRITE, MAP_SHARED, file.as_raw_fd(), 0) };
        match start as isize {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(Self { start: start.cast(), words }),
        }
    }

    pub(crate) fn address(&self) -> u64 {
        self.start as u64
    }

    #[inline]
    fn word(&self, index: usize) -> &AtomicU64 {
        assert!(index < self.words);
        // SAFETY: It lies in the mapping, whose file cannot shrink. Any value is valid.
        unsafe { &*self.start.add(index) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: It is the whole mapping, and no reference into it is left.
        unsafe { munmap(self.start.cast(), self.words * 8) };
    }
}

impl Words for Mapping {
    fn load(&self, index: usize, ordering: Ordering) -> u64 {
        self.word(index).load(ordering)
    }

    fn store(&self, index: usize, value: u64, ordering: Ordering) {
        self.word(index).store(value, ordering);
    }

    fn fence(&self) {
        atomic::fence(Ordering::SeqCst);
    }

    fn read(&self, index: usize) -> u64 {
        self.load(index, Ordering::Relaxed)
    }

    fn write(&self, index: usize, value: u64) {
        self.store(index, value, Ordering::Relaxed);
    }
}
