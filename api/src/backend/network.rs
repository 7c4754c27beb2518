//! The errors of the out-of-band network.

use std::io;

use crate::MESSAGE_LENGTH_MAX;
use crate::log::{Level, Log};

pub fn check_message_length(length: usize) -> io::Result<()> {
    if length <= MESSAGE_LENGTH_MAX {
        return Ok(());
    }
    let message = format!("a message of {length} bytes is over the limit of {MESSAGE_LENGTH_MAX}");
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}

pub fn connection_closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the connection")
}

/// `awaited` is "a message" or "a connection".
pub fn timed_out(awaited: &str) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("timed out waiting for {awaited}"))
}

/// Logs a failed `listen` or `dial`, and gives its error with the address added.
#[track_caller]
pub fn network_failure(log: &Log, call: &str, address: &str, error: &io::Error) -> io::Error {
    let message = format!("{call}({address}) failed: {error}");
    log.write(Level::Error, format_args!("{message}"));
    io::Error::new(error.kind(), message)
}
