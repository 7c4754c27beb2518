//! What carries out collectives. Every check of a call's arguments comes before it.
#![allow(missing_docs, reason = "the hidden types")]

use std::sync::atomic::AtomicBool;

use muslin::backend::Sealed;
use muslin::log::Log;

use super::call::Call;
use super::{CliqueId, CollectiveError, CollectiveErrorKind, Result};

/// An implementation of collectives. Only muslin's own crates implement it.
pub trait Library: Sealed + Send + Sync + 'static {
    #[doc(hidden)]
    type Memory: Send + Sync + 'static;
    /// Dropping it leaves the clique in good order.
    #[doc(hidden)]
    type Session: Send + 'static;

    #[doc(hidden)]
    fn log(&self) -> &Log;

    /// The memory is zeroed.
    #[doc(hidden)]
    fn allocate(&self, length: usize) -> Result<Self::Memory>;

    #[doc(hidden)]
    fn read(&self, memory: &Self::Memory, offset: usize, into: &mut [u8]) -> Result<()>;

    #[doc(hidden)]
    fn write(&self, memory: &Self::Memory, offset: usize, bytes: &[u8]) -> Result<()>;

    #[doc(hidden)]
    #[track_caller]
    fn generate_id(&self) -> Result<CliqueId>;

    #[doc(hidden)]
    #[track_caller]
    fn join(&self, joining: Joining<'_>) -> Result<Self::Session>;

    /// Returns once the destination is filled. After any error but a mismatch, `abort` follows.
    #[doc(hidden)]
    #[track_caller]
    fn run(
        &self,
        session: &mut Self::Session,
        call: Call,
        operands: Operands<'_, Self::Memory>,
        aborted: &AtomicBool,
    ) -> Result<()>;

    /// Leaves at once, and tells the other ranks why if it can.
    #[doc(hidden)]
    #[track_caller]
    fn abort(&self, session: Self::Session, why: &CollectiveError);
}

#[derive(Clone, Copy)]
pub struct Joining<'a> {
    pub id: &'a CliqueId,
    pub count: usize,
    pub rank: usize,
}

/// Memory and byte offsets that have been checked. One that only the root needs is `None` elsewhere.
pub struct Operands<'a, M> {
    pub source: Option<(&'a M, usize)>,
    pub destination: Option<(&'a M, usize)>,
}

/// The memory of the libraries that compute on the CPU. No API call is made while it is locked.
pub struct HostMemory(std::sync::Mutex<Vec<u8>>);

impl HostMemory {
    pub(super) fn zeroed(length: usize) -> Result<Self> {
        let bytes = bytemuck::try_zeroed_vec(length).map_err(|()| {
            CollectiveErrorKind::OutOfMemory.because(format_args!("{length} bytes are too many"))
        })?;
        Ok(Self(bytes.into()))
    }

    pub(super) fn read(&self, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&crate::lock(&self.0)[offset..][..into.len()]);
    }

    pub(super) fn write(&self, offset: usize, bytes: &[u8]) {
        crate::lock(&self.0)[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}
