//! The ways in which libibverbs reports failure, as one [`Errno`].

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

use muslin::Errno;

/// Runs a call that gives null and sets `errno` when it fails.
pub(super) fn non_null<T>(call: impl FnOnce() -> *mut T) -> Result<NonNull<T>, Errno> {
    // Some providers fail without setting it, and an old value would mislead.
    // SAFETY: The pointer is to this thread's errno.
    unsafe { *libc::__errno_location() = 0 };
    NonNull::new(call()).ok_or_else(last)
}

/// Reads the result of a call that gives 0 or an error number.
#[inline]
pub(super) fn check(code: c_int) -> Result<(), Errno> {
    if code == 0 { Ok(()) } else { Err(from_failure(code)) }
}

/// The manual promises a positive number, but providers also give its negation, or -1 and `errno`.
#[cold]
fn from_failure(code: c_int) -> Errno {
    if code == -1 { last() } else { Errno::from_code(code.saturating_abs()) }
}

pub(super) fn of(error: &io::Error) -> Errno {
    error.raw_os_error().filter(|&code| code != 0).map_or(Errno::EIO, Errno::from_code)
}

fn last() -> Errno {
    of(&io::Error::last_os_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_sign_gives_the_same_error() {
        assert_eq!(check(libc::ENOMEM), Err(Errno::ENOMEM));
        assert_eq!(check(-libc::ENOMEM), Err(Errno::ENOMEM));
    }

    #[test]
    fn a_silent_failure_does_not_take_an_older_errno() {
        std::fs::metadata("").unwrap_err();
        assert_eq!(non_null(std::ptr::null_mut::<u8>), Err(Errno::EIO));
    }
}
