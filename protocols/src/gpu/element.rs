//! Plain data that says what goes where: a peer's buffer, and the elements of a list.
#![allow(missing_docs, reason = "the fields of the hidden types")]

use muslin::LocalKey;
use serde::{Deserialize, Serialize};

/// The digit is the version of the encoding.
const PREFIX: &[u8] = b"muslin buffer 1";

/// A buffer of this GPU's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalMemory {
    pub gpu: u64,
    /// Counts the GPU's buffers.
    pub serial: u64,
    pub address: u64,
    pub length: u64,
    pub key: LocalKey,
}

/// A buffer, as its owner describes it to a peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteMemory {
    pub gpu: u64,
    pub address: u64,
    pub length: u64,
    pub key: u32,
    /// What the `ipc` transport opens it with. Empty if it cannot.
    pub ipc_handle: Vec<u8>,
}

/// What a peer needs in order to put into a buffer. It does not keep the buffer alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteBuffer(#[doc(hidden)] pub RemoteMemory);

impl RemoteBuffer {
    /// The address of the first byte, as an endpoint's calls take it.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// The length in bytes.
    pub fn length(&self) -> usize {
        self.0.length as usize
    }

    /// What to send to the peer, by any means.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(&self.0, PREFIX.to_vec()).expect("a vector has room")
    }

    /// Reads what [`Self::to_bytes`] wrote, and gives `None` for anything else.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (memory, rest): (RemoteMemory, _) =
            postcard::take_from_bytes(bytes.strip_prefix(PREFIX)?).ok()?;
        let fits = memory.address.checked_add(memory.length).is_some();
        (fits && rest.is_empty()).then_some(Self(memory))
    }
}

/// A range of a local buffer and one of a peer's, of the same length.
///
/// Start from a buffer's `element`, or from [`Self::counter`]. The ranges are checked when a list
/// or keys are made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Element {
    #[doc(hidden)]
    pub local: Option<LocalMemory>,
    #[doc(hidden)]
    pub remote: RemoteMemory,
    pub(super) local_offset: u64,
    pub(super) remote_offset: u64,
    pub(super) length: Option<u64>,
}

impl Element {
    #[doc(hidden)]
    pub fn new(local: Option<LocalMemory>, remote: &RemoteBuffer) -> Self {
        Self { local, remote: remote.0.clone(), local_offset: 0, remote_offset: 0, length: None }
    }

    /// The counter at `offset` of the peer's buffer. It has no local range.
    ///
    /// For several counters in a row, set a longer [`Self::length`].
    pub fn counter(remote: &RemoteBuffer, offset: usize) -> Self {
        Self::new(None, remote).remote_offset(offset).length(size_of::<u64>())
    }

    /// Where it starts in the local buffer. The default is 0.
    pub fn local_offset(self, offset: usize) -> Self {
        Self { local_offset: offset as u64, ..self }
    }

    /// Where it starts in the peer's buffer. The default is 0.
    pub fn remote_offset(self, offset: usize) -> Self {
        Self { remote_offset: offset as u64, ..self }
    }

    /// Its length in bytes. The default is as many as both buffers have from there on.
    pub fn length(self, length: usize) -> Self {
        Self { length: Some(length as u64), ..self }
    }
}
