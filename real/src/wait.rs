//! Timeouts on descriptors.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A running timeout. It holds no end time, which [`Duration::MAX`] would overflow.
pub(crate) struct Countdown {
    start: Instant,
    timeout: Duration,
}

impl Countdown {
    pub(crate) fn start(timeout: Duration) -> Self {
        Self { start: Instant::now(), timeout }
    }

    pub(crate) fn remaining(&self) -> Duration {
        self.timeout.saturating_sub(self.start.elapsed())
    }
}

/// Repeats `attempt` whenever `source` is readable, until it no longer gives `WouldBlock`.
///
/// Gives `None` after `timeout`. The attempt must not block, since another thread may have taken
/// what woke this one.
pub(crate) fn until_ready<T>(
    source: BorrowedFd<'_>,
    timeout: Duration,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<Option<T>> {
    let countdown = Countdown::start(timeout);
    loop {
        // The clock is read first, so that a thread that was held up still gets a last look.
        let remaining = countdown.remaining();
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome.map(Some),
        }
        if remaining.is_zero() {
            return Ok(None);
        }
        // A timeout too long for a timespec is as good as none.
        let limit = Timespec::try_from(remaining).ok();
        match poll(&mut [PollFd::new(&source, PollFlags::IN)], limit.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}
