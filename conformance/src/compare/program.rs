//! A program: two queue pairs on one device, and what is done to them.

use std::ops::Range;

use muslin::{Access, Mtu, QueuePairState, QueuePairType, WindowType};

/// Each region starts with the bytes that requests send. Those that the peer aims at follow, and
/// then a place of its own for every receive, read and atomic to land in.
pub(super) const SOURCE_LENGTH: usize = 1024;
pub(super) const TARGET_LENGTH: usize = 1024;
/// The most requests in a chain, and entries in a request.
pub(super) const CHAIN_MAX: usize = 3;
pub(super) const STEPS_MAX: usize = 12;
pub(super) const INLINE_MAX: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Program {
    pub(super) setup: Setup,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Setup {
    pub(super) service: QueuePairType,
    pub(super) mtu: Mtu,
    pub(super) signal_all: bool,
    pub(super) shared_receives: bool,
    pub(super) window: WindowType,
    pub(super) rnr_retry: u8,
    pub(super) first_psn: u32,
    /// How far A's first sequence number is from the one that B expects.
    pub(super) psn_skew: i32,
    pub(super) read_depth: u8,
    pub(super) b_serves_reads: bool,
    /// The remote operations that B's queue pair does not enable.
    pub(super) b_forbids: Access,
    /// How far B is taken before the first step.
    pub(super) b_state: QueuePairState,
}

impl Setup {
    pub(super) const PLAIN: Self = Self {
        service: QueuePairType::ReliableConnection,
        mtu: Mtu::Bytes256,
        signal_all: false,
        shared_receives: false,
        window: WindowType::Two,
        rnr_retry: 7,
        first_psn: 0,
        psn_skew: 0,
        read_depth: 4,
        b_serves_reads: true,
        b_forbids: Access::empty(),
        b_state: QueuePairState::ReadyToSend,
    };

    pub(super) fn is_reliable(&self) -> bool {
        self.service == QueuePairType::ReliableConnection
    }

    pub(super) fn is_datagram(&self) -> bool {
        self.service == QueuePairType::UnreliableDatagram
    }

    pub(super) fn offers(&self, verb: Verb) -> bool {
        match verb {
            Verb::Send | Verb::SendWithImmediate => true,
            Verb::Write | Verb::WriteWithImmediate | Verb::Invalidate => !self.is_datagram(),
            _ => self.is_reliable(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum End {
    A,
    B,
}

impl End {
    pub(super) const BOTH: [Self; 2] = [Self::A, Self::B];

    pub(super) fn peer(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

/// The device comes to rest after each step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Post(End, Vec<Request>),
    Receive(End, Vec<Buffer>),
    /// Binds the end's window to the first bytes of its target.
    Bind {
        end: End,
        memory: Memory,
        length: usize,
        access: Access,
    },
    Move(End, QueuePairState),
    /// Deregisters the end's spare region.
    Deregister(End),
    /// Resets both ends, and connects them again.
    Reconnect,
}

/// Names a request by its step and its place in the chain, both from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Id(pub(super) u64);

impl Id {
    pub(super) fn new(step: usize, position: usize) -> Self {
        Self((step * CHAIN_MAX + position) as u64)
    }

    pub(super) fn step(self) -> usize {
        self.0 as usize / CHAIN_MAX
    }

    pub(super) fn position(self) -> usize {
        self.0 as usize % CHAIN_MAX
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub(super) verb: Verb,
    pub(super) local: Buffer,
    /// The memory that it aims at, or whose key it revokes.
    pub(super) remote: Memory,
    /// Where it aims, within the target.
    pub(super) offset: usize,
    pub(super) address: Address,
    pub(super) signaled: bool,
    pub(super) fenced: bool,
    pub(super) solicited: bool,
}

impl Request {
    pub(super) fn target(&self) -> Range<usize> {
        let length = if self.verb.is_atomic() { 8 } else { self.local.length };
        let start = SOURCE_LENGTH + self.offset;
        start..start + if self.verb.aims() { length } else { 0 }
    }

    /// The end whose memory it names, if `poster` posts it.
    pub(super) fn owner(&self, poster: End) -> End {
        if self.verb == Verb::Invalidate { poster } else { poster.peer() }
    }

    pub(super) fn revokes_window_of(&self, poster: End) -> Option<End> {
        (self.verb.revokes() && self.remote == Memory::Window).then(|| self.owner(poster))
    }

    pub(super) fn is_misaligned(&self) -> bool {
        self.verb.is_atomic() && !self.offset.is_multiple_of(8)
    }

    pub(super) fn has_wrong_length(&self) -> bool {
        self.verb.is_atomic() && self.local.length != 8
    }

    /// Whether the outcome is open unless `later`, on the same queue, is fenced.
    pub(super) fn needs_fence_before(&self, later: &Self) -> bool {
        let (ours, theirs) = (self.target(), later.target());
        let overlap = ours.start < theirs.end && theirs.start < ours.end;
        let both_read = self.verb == Verb::Read && later.verb == Verb::Read;
        // If it fails as its answer lands, the later one may or may not have run.
        let may_fail_late = self.local.memory != Memory::Main || self.has_wrong_length();
        let revokes = later.verb == Verb::SendWithInvalidate;
        self.verb.fetches() && (may_fail_late || revokes || overlap && !both_read)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Send,
    SendWithImmediate,
    SendWithInvalidate,
    Write,
    WriteWithImmediate,
    Read,
    CompareSwap,
    FetchAdd,
    Invalidate,
}

impl Verb {
    pub(super) const ALL: [Self; 9] = [
        Self::Send,
        Self::SendWithImmediate,
        Self::SendWithInvalidate,
        Self::Write,
        Self::WriteWithImmediate,
        Self::Read,
        Self::CompareSwap,
        Self::FetchAdd,
        Self::Invalidate,
    ];

    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::CompareSwap | Self::FetchAdd)
    }

    pub(super) fn fetches(self) -> bool {
        self == Self::Read || self.is_atomic()
    }

    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::WriteWithImmediate)
    }

    pub(super) fn aims(self) -> bool {
        self.writes() || self.fetches()
    }

    pub(super) fn revokes(self) -> bool {
        matches!(self, Self::SendWithInvalidate | Self::Invalidate)
    }

    pub(super) fn takes_receive(self) -> bool {
        self == Self::WriteWithImmediate || !self.aims() && self != Self::Invalidate
    }
}

/// The local memory of a request or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Buffer {
    pub(super) memory: Memory,
    pub(super) length: usize,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// Split over this many entries, or fewer if it has fewer bytes.
    Entries(usize),
    Inline,
    /// One entry more than the queue takes.
    TooManyEntries,
    /// One inline byte more than the queue takes.
    TooMuchInline,
    /// One byte more than the port's MTU.
    PastMtu,
}

/// Where an entry or a remote address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    Main,
    /// As good as the main region, until it is deregistered.
    Spare,
    /// A region with no access flags.
    Bare,
    /// A region of another domain.
    Foreign,
    /// The main region, under a key that nothing has.
    BadKey,
    /// A range that ends past the main region.
    PastEnd,
    /// The main region, through the window.
    Window,
}

/// How a datagram is addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Address {
    Right,
    /// Bit 31 of the key is set, which stands for the sender's own.
    OwnKey,
    WrongKey,
    WrongNumber,
}

impl Program {
    pub(super) fn request(&self, id: Id) -> Option<&Request> {
        match self.steps.get(id.step())? {
            Step::Post(_, chain) => chain.get(id.position()),
            _ => None,
        }
    }

    pub(super) fn receive(&self, id: Id) -> Option<&Buffer> {
        match self.steps.get(id.step())? {
            Step::Receive(_, chain) => chain.get(id.position()),
            _ => None,
        }
    }

    /// Whether any step names this memory of `owner`'s. What none names is not made.
    pub(super) fn names(&self, owner: End, memory: Memory) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Post(end, chain) => chain.iter().any(|request| {
                *end == owner && request.local.memory == memory
                    || request.owner(*end) == owner && request.remote == memory
            }),
            Step::Receive(end, chain) => {
                *end == owner && chain.iter().any(|buffer| buffer.memory == memory)
            }
            Step::Bind { end, memory: bound, .. } => {
                *end == owner && [*bound, Memory::Window].contains(&memory)
            }
            Step::Deregister(end) => *end == owner && memory == Memory::Spare,
            Step::Move(..) | Step::Reconnect => false,
        })
    }
}
