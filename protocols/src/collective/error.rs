//! What goes wrong in a collective call.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of every call of this module.
pub type Result<T> = std::result::Result<T, CollectiveError>;

/// The cause of a failure, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CollectiveErrorKind {
    /// The context has no collectives library, or its library cannot do this.
    Unsupported,
    /// A buffer or an array has too few elements, or too many.
    Size,
    /// An offset is past its buffer's end, or is no multiple of the element's size.
    Offset,
    /// The element type is unknown.
    Type,
    /// The reduction is unknown.
    Reduction,
    /// The root is not one of the ranks, or lacks the buffer that only it needs.
    Root,
    /// The rank or the count of ranks is out of range, or clashes with another process's.
    Rank,
    /// A buffer belongs to another context than the communicator.
    Context,
    /// The source and the destination overlap, and are not in place.
    Overlap,
    /// An array is not contiguous in row-major order.
    NotContiguous,
    /// Two arrays have the right sizes, and shapes that do not go together.
    Shape,
    /// The clique id is damaged, or its clique cannot be joined.
    CliqueId,
    /// The launcher's environment is missing or wrong.
    Launcher,
    /// The ranks made different calls. Nothing was sent, and the communicator still works.
    Mismatch,
    /// A rank has died, has left or cannot be reached. The communicator is dead.
    PeerLost,
    /// Nothing happened for as long as the context's timeout. The communicator is dead.
    TimedOut,
    /// This rank or another was aborted. The communicator is dead.
    Aborted,
    /// There is not enough memory.
    OutOfMemory,
    /// The NIC, the GPU or the library has failed. The communicator is dead.
    Device,
}

/// A call failed. The message has been logged, and its context keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct CollectiveError {
    kind: CollectiveErrorKind,
    message: String,
}

impl CollectiveError {
    /// The cause.
    pub fn kind(&self) -> CollectiveErrorKind {
        self.kind
    }

    /// The same error, with `context` before its message.
    pub(super) fn within(self, context: impl fmt::Display) -> Self {
        self.kind.because(format_args!("{context}: {self}"))
    }
}

impl CollectiveErrorKind {
    #[doc(hidden)]
    pub fn because(self, why: impl fmt::Display) -> CollectiveError {
        CollectiveError { kind: self, message: why.to_string() }
    }
}
