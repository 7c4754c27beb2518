//! The numbers that stand for a packet in its headers. The model itself needs none.

use crate::packet::{Atomic, Body, Part, Service, Syndrome};

impl Body {
    /// The opcode in the base transport header.
    #[inline]
    pub(crate) fn opcode(&self, service: Service) -> u8 {
        let of_message = |part: Part, immediate: Option<u32>| match (part.first, part.last) {
            (true, false) => 0,
            (false, false) => 1,
            (false, true) => 2 + u8::from(immediate.is_some()),
            (true, true) => 4 + u8::from(immediate.is_some()),
        };
        let operation = match *self {
            Self::Send { part, revokes: Some(_), .. } => 0x16 + u8::from(part.first),
            Self::Send { part, immediate, .. } => of_message(part, immediate),
            Self::Datagram { immediate, .. } => 0x04 + u8::from(immediate.is_some()),
            Self::Write { part, immediate, .. } => 0x06 + of_message(part, immediate),
            Self::ReadRequest(_) => 0x0c,
            Self::ReadResponse(Part { first: true, last: true }) => 0x10,
            Self::ReadResponse(part) => 0x0d + of_message(part, None),
            Self::Acknowledge(_) => 0x11,
            Self::AtomicAcknowledge { .. } => 0x12,
            Self::Atomic { operation: Atomic::CompareSwap { .. }, .. } => 0x13,
            Self::Atomic { operation: Atomic::FetchAdd(_), .. } => 0x14,
        };
        service as u8 | operation
    }
}

impl Syndrome {
    /// The byte in the acknowledgement header.
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Ack => 0x1f,
            Self::ReceiverNotReady(timer) => 0x20 + timer,
            Self::SequenceError => 0x60,
            Self::InvalidRequest => 0x61,
            Self::AccessError => 0x62,
            Self::OperationError => 0x63,
        }
    }
}
