//! How a run, or one host of it, can fail.

use std::fmt;

/// A world did not run to its end. Its text is a report for a person.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// Nothing can make progress.
    #[error("{report}")]
    #[non_exhaustive]
    Stuck {
        /// Who waits for what, and where.
        report: String,
    },
    /// A thread panicked.
    #[error("host {host} panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The thread's host.
        host: String,
        /// What the panic said.
        message: String,
    },
    /// The world cannot be run as it was set up.
    #[error("{why}")]
    #[non_exhaustive]
    Setup {
        /// What is wrong.
        why: String,
    },
}

/// The same as `Display`, so that `unwrap` and `?` in a test print a readable report.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A host has no result, because its function has not returned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("host {host} did not finish")]
pub struct JoinError {
    pub(crate) host: String,
}
