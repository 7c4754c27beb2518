//! The kinds of send request, for a rule that holds for several.

use muslin::{Access, IntoPayload, Operation, RemoteAddress, SendRequest};

/// No two of its bytes are alike, so that a swap shows.
pub(crate) const IMMEDIATE: u32 = 0x1234_56f8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        matches!(self, Self::CompareSwap | Self::FetchAdd)
    }

    pub(crate) fn takes_receive(self) -> bool {
        matches!(self, Self::Send | Self::SendWithImmediate | Self::WriteWithImmediate)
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
