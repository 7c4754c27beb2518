//! What a run saw, with nothing in it that two correct devices may disagree on.

use muslin::{CompletionOpcode, CompletionStatus, QueuePairState};

use super::program::{End, Id, Memory};

/// What a run of a program saw.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    pub(super) steps: Vec<Seen>,
    /// Empty if the run stopped at a difference.
    pub(super) memory: Vec<Contents>,
}

/// What one step led to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Seen {
    pub(super) answer: Answer,
    /// Queue by queue, since only the order within a queue is promised.
    pub(super) completions: Vec<Done>,
    pub(super) states: [QueuePairState; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accepted,
    /// From this place in the chain on. Providers disagree on the errno.
    Refused(usize),
    /// Not run, because its outcome would have been open.
    LeftOut,
}

impl Answer {
    /// How many requests of a chain of `length` were taken.
    pub(super) fn taken(self, length: usize) -> usize {
        match self {
            Self::Accepted => length,
            Self::Refused(position) => position.min(length),
            Self::LeftOut => 0,
        }
    }
}

/// The defined fields of a completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Done {
    /// `None` if it names neither queue pair.
    pub(super) end: Option<End>,
    pub(super) is_receive: bool,
    pub(super) id: Id,
    pub(super) status: CompletionStatus,
    pub(super) opcode: Option<CompletionOpcode>,
    pub(super) length: Option<usize>,
    pub(super) immediate: Option<u32>,
    /// Whether the key that it has revoked is the window's.
    pub(super) revoked_window: Option<bool>,
    /// Whether a datagram names the other end as its source.
    pub(super) from_peer: Option<bool>,
}

impl Done {
    pub(super) fn failed(&self) -> bool {
        self.status != CompletionStatus::Success
    }
}

/// A region at the end of a run. Bytes that are left open are 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Contents {
    pub(super) end: End,
    pub(super) memory: Memory,
    pub(super) bytes: Vec<u8>,
}
