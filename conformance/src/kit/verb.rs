//! The kinds of send request, for a rule that holds for several.

use muslin::{Access, IntoPayload, Operation, RemoteAddress, SendRequest, Sge};
use serde::{Deserialize, Serialize};

/// No two of its bytes are alike, so that a swap shows.
pub(crate) const IMMEDIATE: u32 = 0x1234_56f8;

/// The memory of a request of length 0.
pub(crate) const NO_ENTRIES: &[Sge] = &[];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Verb {
    Send,
    SendWithImmediate,
    Write,
    WriteWithImmediate,
    Read,
    CompareSwap,
    FetchAdd,
}

impl Verb {
    /// Those that take one of the peer's receives.
    pub(crate) const MESSAGES: &[Self] =
        &[Self::Send, Self::SendWithImmediate, Self::WriteWithImmediate];
    /// Those that the peer's program takes no part in.
    pub(crate) const ONE_SIDED: &[Self] =
        &[Self::Write, Self::Read, Self::CompareSwap, Self::FetchAdd];
    /// Those that bring data back.
    pub(crate) const FETCHES: &[Self] = &[Self::Read, Self::CompareSwap, Self::FetchAdd];
    pub(crate) const ATOMICS: &[Self] = &[Self::CompareSwap, Self::FetchAdd];

    /// A request of this kind. An atomic needs 8 bytes of `local`.
    pub(crate) fn request<'a>(
        self,
        local: impl IntoPayload<'a>,
        target: RemoteAddress,
    ) -> SendRequest<'a> {
        let operation = match self {
            Self::Send => Operation::Send,
            Self::SendWithImmediate => Operation::SendWithImmediate(IMMEDIATE),
            Self::Write => Operation::Write(target),
            Self::WriteWithImmediate => Operation::WriteWithImmediate(target, IMMEDIATE),
            Self::Read => Operation::Read(target),
            Self::CompareSwap => Operation::CompareSwap { target, compare: 0, swap: 1 },
            Self::FetchAdd => Operation::FetchAdd { target, add: 1 },
        };
        SendRequest::new(operation, local)
    }

    pub(crate) fn is_atomic(self) -> bool {
        Self::ATOMICS.contains(&self)
    }

    /// What the responder's queue pair and region must allow.
    pub(crate) fn permission(self) -> Access {
        match self {
            Self::Send | Self::SendWithImmediate => Access::empty(),
            Self::Write | Self::WriteWithImmediate => Access::REMOTE_WRITE,
            Self::Read => Access::REMOTE_READ,
            Self::CompareSwap | Self::FetchAdd => Access::REMOTE_ATOMIC,
        }
    }
}
