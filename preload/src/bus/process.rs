//! Copies to and from another process's memory.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use libc::iovec;

use crate::shared::memory::stamp;
use crate::tree;

/// How many of the NIC's latest writes are remembered.
const WRITES_KEPT: usize = 256;

pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) name: String,
    /// One that was last found alive.
    pub(crate) thread: Cell<u32>,
    /// A word at a random address, which every copy touches first. After an exec, or if the id has
    /// gone to another process, that fails and the copy goes no further.
    pub(crate) guard: Cell<u64>,
    writes: RefCell<VecDeque<(Range<u64>, u64)>>,
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// The process has ended, or become another program.
    Gone,
    /// The system does not let this process reach it.
    Forbidden(io::Error),
    /// Only this many bytes were copied.
    Unmapped(usize),
}

fn piece(start: usize, length: usize) -> iovec {
    iovec { iov_base: start as *mut _, iov_len: length }
}

impl Process {
    pub(crate) fn new(pid: u32, name: String) -> Self {
        Self { pid, name, thread: pid.into(), guard: Cell::new(0), writes: RefCell::default() }
    }

    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Failure> {
        let mut guard = 0u8;
        let local =
            [piece(&raw mut guard as usize, 1), piece(into.as_mut_ptr() as usize, into.len())];
        let remote = [piece(self.guard.get() as usize, 1), piece(address as usize, into.len())];
        self.copy(into.len(), |thread| {
            // SAFETY: The local pieces are writable for their lengths. The kernel checks the others.
            unsafe { libc::process_vm_readv(thread, local.as_ptr(), 2, remote.as_ptr(), 2, 0) }
        })
    }

    /// Spreads `bytes` over `ranges`, in their order.
    pub(crate) fn write(&self, ranges: &[Range<u64>], bytes: &[u8]) -> Result<(), Failure> {
        let local =
            [piece(&raw const self.pid as usize, 1), piece(bytes.as_ptr() as usize, bytes.len())];
        let mut remote = Vec::with_capacity(1 + 2 * ranges.len());
        remote.push(piece(self.guard.get() as usize, 1));
        for Range { start, end } in ranges.iter().cloned() {
            // One copy lands in any order, and programs spin on the last word of a message.
            let last = end.saturating_sub(8).max(start);
            let parts = [start..last, last..end].into_iter().filter(|part| !part.is_empty());
            remote.extend(
                parts.map(|part| piece(part.start as usize, (part.end - part.start) as usize)),
            );
        }
        let result = self.copy(bytes.len(), |thread| {
            // SAFETY: The local pieces are readable for their lengths. The kernel checks the others.
            unsafe {
                libc::process_vm_writev(
                    thread,
                    local.as_ptr(),
                    2,
                    remote.as_ptr(),
                    remote.len() as _,
                    0,
                )
            }
        });
        let (mut writes, now) = (self.writes.borrow_mut(), stamp());
        writes.extend(ranges.iter().map(|range| (range.clone(), now)));
        let surplus = writes.len().saturating_sub(WRITES_KEPT);
        writes.drain(..surplus);
        result
    }

    /// A process whose first thread has ended is reached through another.
    fn copy(&self, length: usize, call: impl Fn(i32) -> isize) -> Result<(), Failure> {
        let attempt = |thread: u32| match judge(call(thread as i32), length) {
            Err(Failure::Gone) => None,
            result => {
                self.thread.set(thread);
                Some(result)
            }
        };
        let result =
            attempt(self.thread.get()).or_else(|| tree::threads(self.pid).find_map(attempt));
        result.unwrap_or(Err(Failure::Gone))
    }

    /// Whether a NIC may have written to any of `range` at or after `since`.
    pub(crate) fn may_have_written(&self, range: &Range<u64>, since: u64) -> bool {
        let writes = self.writes.borrow();
        let recent = || writes.iter().rev().take_while(|(_, at)| *at >= since);
        recent().count() == WRITES_KEPT
            || recent().any(|(written, _)| written.start < range.end && range.start < written.end)
    }
}

fn judge(copied: isize, wanted: usize) -> Result<(), Failure> {
    match usize::try_from(copied - 1) {
        Ok(copied) if copied == wanted => Ok(()),
        Ok(copied) => Err(Failure::Unmapped(copied)),
        Err(_) => match io::Error::last_os_error() {
            error if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT)) => {
                Err(Failure::Gone)
            }
            error => Err(Failure::Forbidden(error)),
        },
    }
}
