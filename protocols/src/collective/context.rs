//! What buffers and communicators are made from.

use std::fmt;
use std::sync::{Arc, Mutex};

use muslin::log::Level;

use super::library::Joining;
use super::{Buffer, CliqueId, CollectiveErrorKind, Communicator, Library, Result};
use crate::lock;

/// The most ranks in a communicator.
const RANKS_MAX: usize = 1 << 16;

/// A device with its collectives library. A clone is another handle to it, and equal to it.
pub struct Context<L: Library>(Arc<Shared<L>>);

struct Shared<L> {
    library: L,
    last_error: Mutex<Option<String>>,
}

impl<L: Library> Context<L> {
    #[doc(hidden)]
    pub fn new(library: L) -> Self {
        Self(Arc::new(Shared { library, last_error: Mutex::default() }))
    }

    #[doc(hidden)]
    pub fn library(&self) -> &L {
        &self.0.library
    }

    /// Allocates `length` zeroed bytes.
    #[track_caller]
    pub fn allocate(&self, length: usize) -> Result<Buffer<L>> {
        let memory = self.noted("allocate", self.library().allocate(length))?;
        Ok(Buffer::new(self.clone(), memory, length))
    }

    /// Makes the id of a new clique, for every rank to pass to [`Self::create_communicator`].
    ///
    /// The ranks meet at a port that this opens, so keep the context until they have.
    #[track_caller]
    pub fn generate_clique_id(&self) -> Result<CliqueId> {
        self.noted("generate_clique_id", self.library().generate_id())
    }

    /// Joins the clique as `rank` of `count`, and returns once all ranks have.
    #[track_caller]
    pub fn create_communicator(
        &self,
        id: &CliqueId,
        count: usize,
        rank: usize,
    ) -> Result<Communicator<L>> {
        let session = if !(1..=RANKS_MAX).contains(&count) {
            let why = format_args!("a clique has 1 to {RANKS_MAX} ranks, not {count}");
            Err(CollectiveErrorKind::Rank.because(why))
        } else if rank >= count {
            let why = format_args!("rank {rank} is not among the {count} ranks");
            Err(CollectiveErrorKind::Rank.because(why))
        } else {
            self.library().join(Joining { id, count, rank })
        };
        let session = self.noted("create_communicator", session)?;
        Ok(Communicator::new(self.clone(), session, count, rank))
    }

    /// The message of the last call that failed on this context, its buffers or its communicators.
    /// A call that succeeds leaves it.
    pub fn last_error(&self) -> Option<String> {
        lock(&self.0.last_error).clone()
    }

    /// Names `call` in a failure, logs it and keeps it.
    #[track_caller]
    pub(super) fn noted<T>(&self, call: impl fmt::Display, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| error.within(format_args!("{call} failed")));
        if let Err(error) = &result {
            self.library().log().write(Level::Error, format_args!("{error}"));
            *lock(&self.0.last_error) = Some(error.to_string());
        }
        result
    }
}

impl<L: Library> Clone for Context<L> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<L: Library> PartialEq for Context<L> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<L: Library> Eq for Context<L> {}

impl<L: Library> fmt::Debug for Context<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}
