//! Standard output that outlasts its reader.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

/// A reader that has left, as `head` does, is no error: the report and the exit status still count.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(harmless(text).as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// A file or a peer must not be able to steer the terminal.
pub(crate) fn harmless(text: impl Display) -> String {
    let text = text.to_string().replace("\r\n", "\n");
    text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
}
