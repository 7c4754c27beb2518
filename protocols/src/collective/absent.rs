//! A context that has no collectives library.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::atomic::AtomicBool;

use muslin::Host;
use muslin::backend::Sealed;
use muslin::log::Log;

use super::call::Call;
use super::library::{HostMemory, Joining, Operands};
use super::{CliqueId, CollectiveError, CollectiveErrorKind, Context, Library, Result};

/// Stands for a machine where no library is installed, so that a program can test that path.
#[derive(Debug)]
pub struct NoLibrary(Log);

/// The error of a context whose library is missing.
pub fn no_library(why: impl Display) -> CollectiveError {
    CollectiveErrorKind::Unsupported.because(format_args!(
        "collectives are unavailable ({why}). Is a collectives library installed?"
    ))
}

impl Context<NoLibrary> {
    /// A context that has buffers, and answers `Unsupported` when asked for an id or a communicator.
    pub fn without_library(host: &impl Host) -> Self {
        Self::new(NoLibrary(host.log().clone()))
    }
}

impl Sealed for NoLibrary {}

impl Library for NoLibrary {
    type Memory = HostMemory;
    type Session = Infallible;

    fn log(&self) -> &Log {
        &self.0
    }

    fn allocate(&self, length: usize) -> Result<HostMemory> {
        HostMemory::zeroed(length)
    }

    fn read(&self, memory: &HostMemory, offset: usize, into: &mut [u8]) -> Result<()> {
        memory.read(offset, into);
        Ok(())
    }

    fn write(&self, memory: &HostMemory, offset: usize, bytes: &[u8]) -> Result<()> {
        memory.write(offset, bytes);
        Ok(())
    }

    fn generate_id(&self) -> Result<CliqueId> {
        Err(no_library("this context has none"))
    }

    fn join(&self, _: Joining<'_>) -> Result<Infallible> {
        Err(no_library("this context has none"))
    }

    fn run(
        &self,
        session: &mut Infallible,
        _: Call,
        _: Operands<'_, HostMemory>,
        _: &AtomicBool,
    ) -> Result<()> {
        match *session {}
    }

    fn abort(&self, session: Infallible, _: &CollectiveError) {
        match session {}
    }
}
