//! The packets of the three transports, with the fields of their RoCEv2 headers.

use muslin::{QueuePairNumber, QueuePairType, RemoteAddress, RemoteKey};

use crate::address::Address;
use crate::checker::Tag;
use crate::path::Routing;

const CACHE_LINE: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Packet {
    /// Counts the packets of a fabric from 1. It is not on the wire, and neither is `tag`.
    pub(crate) serial: u64,
    pub(crate) tag: Tag,
    pub(crate) source: Address,
    pub(crate) destination: Address,
    pub(crate) routing: Routing,
    pub(crate) service: Service,
    pub(crate) queue_pair: u32,
    pub(crate) psn: u32,
    /// In a response: how many messages the responder has finished.
    pub(crate) msn: u32,
    pub(crate) ack_request: bool,
    pub(crate) solicited: bool,
    pub(crate) body: Body,
    /// Packets are recycled. The buffer only grows, so that it is never zeroed twice.
    buffer: Vec<u8>,
    /// Where the payload is in it: on a cache line, since it is copied twice.
    start: usize,
    length: usize,
}

impl Packet {
    #[cold]
    pub(crate) fn fresh() -> Box<Self> {
        Box::default()
    }

    /// That of the payload.
    pub(crate) fn length(&self) -> usize {
        self.length
    }

    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.buffer[self.start..][..self.length]
    }

    /// Makes the payload `length` bytes long, for the caller to fill.
    #[inline(always)]
    pub(crate) fn resize(&mut self, length: usize) -> &mut [u8] {
        if self.buffer.len() < self.start + length {
            self.grow(length);
        }
        self.length = length;
        &mut self.buffer[self.start..][..length]
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        self.buffer.resize(length + CACHE_LINE, 0);
        self.start = self.buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    }
}

/// A transport, as the top bits of an opcode name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Service {
    #[default]
    Reliable = 0x00,
    Unreliable = 0x20,
    Datagram = 0x60,
}

impl Service {
    pub(crate) fn of(kind: QueuePairType) -> Option<Self> {
        match kind {
            QueuePairType::ReliableConnection => Some(Self::Reliable),
            QueuePairType::UnreliableConnection => Some(Self::Unreliable),
            QueuePairType::UnreliableDatagram => Some(Self::Datagram),
            _ => None,
        }
    }
}

/// Where a packet stands in its message. Both make it "Only", and neither "Middle".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) first: bool,
    pub(crate) last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    /// Only the last packet has an `immediate`, or a key that it `revokes`.
    Send {
        part: Part,
        immediate: Option<u32>,
        revokes: Option<RemoteKey>,
    },
    Datagram {
        qkey: u32,
        from: QueuePairNumber,
        immediate: Option<u32>,
    },
    /// Only the first packet has the `extent`, and only the last the `immediate`.
    Write {
        part: Part,
        extent: Option<Extent>,
        immediate: Option<u32>,
    },
    ReadRequest(Extent),
    Atomic {
        target: RemoteAddress,
        operation: Atomic,
    },
    ReadResponse(Part),
    Acknowledge(Syndrome),
    AtomicAcknowledge {
        old: u64,
    },
}

impl Default for Body {
    fn default() -> Self {
        Self::Acknowledge(Syndrome::Ack)
    }
}

impl Body {
    pub(crate) fn is_response(&self) -> bool {
        matches!(
            self,
            Self::ReadResponse(_) | Self::Acknowledge(_) | Self::AtomicAcknowledge { .. }
        )
    }
}

/// A range of the responder's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) start: RemoteAddress,
    pub(crate) length: u32,
}

impl Extent {
    /// What is left after the first `bytes`.
    pub(crate) fn skip(self, bytes: u32) -> Self {
        Self { start: self.start.offset(bytes as usize), length: self.length - bytes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Atomic {
    CompareSwap { compare: u64, swap: u64 },
    FetchAdd(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syndrome {
    Ack,
    /// Carries the responder's `min_rnr_timer`.
    ReceiverNotReady(u8),
    SequenceError,
    InvalidRequest,
    AccessError,
    OperationError,
}
