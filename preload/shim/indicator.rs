//! The descriptors that programs wait on for events.
//!
//! Each is a socket that holds a byte for each waiting event, up to a few. The event itself is
//! fetched with a call. Waiting on a socket gives `O_NONBLOCK`, signals and cancellation for free.

use std::os::fd::RawFd;

use crate::sys::{EIO, MSG_DONTWAIT, MSG_PEEK, Result, receive, uncancellable};

/// A thread may be cancelled in here, so its callers hold nothing that needs to be dropped.
pub(crate) fn wait(fd: RawFd) -> Result {
    if receive(fd, &mut [0], MSG_PEEK)? == 0 { Err(EIO) } else { Ok(()) }
}

pub(crate) fn clear(fd: RawFd, stale: u32) {
    if stale > 0 {
        let _ = uncancellable(|| receive(fd, &mut vec![0; stale as usize], MSG_DONTWAIT));
    }
}
