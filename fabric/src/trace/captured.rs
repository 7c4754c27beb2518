//! A packet as a recording keeps it.

use muslin::QueuePairNumber;

use crate::NicId;
use crate::address::Address;
use crate::packet::{Body, Packet, Part, Service, Syndrome};
use crate::path::Routing;

/// One end of a connection.
pub(super) type End = (NicId, QueuePairNumber);

/// Plain data, unlike a live packet, so that a trace can go to another thread.
#[derive(Debug)]
pub struct Captured {
    pub(super) serial: u64,
    pub(super) source: Address,
    pub(super) destination: Address,
    pub(super) routing: Routing,
    pub(super) service: Service,
    pub(super) from: QueuePairNumber,
    pub(super) to: QueuePairNumber,
    pub(super) psn: u32,
    pub(super) msn: u32,
    pub(super) ack_request: bool,
    pub(super) solicited: bool,
    pub(super) body: Body,
    pub(super) payload: Box<[u8]>,
}

impl Captured {
    pub(super) fn new(from: QueuePairNumber, packet: &Packet) -> Self {
        Self {
            serial: packet.serial,
            source: packet.source,
            destination: packet.destination,
            routing: packet.routing,
            service: packet.service,
            from,
            to: QueuePairNumber(packet.queue_pair),
            psn: packet.psn,
            msn: packet.msn,
            ack_request: packet.ack_request,
            solicited: packet.solicited,
            body: packet.body,
            payload: packet.payload().into(),
        }
    }

    pub(super) fn sender(&self) -> End {
        (self.source.nic, self.from)
    }

    pub(super) fn receiver(&self) -> End {
        (self.destination.nic, self.to)
    }

    /// Where it stands in its message, if that can have several packets.
    pub(super) fn part(&self) -> Option<Part> {
        match self.body {
            Body::Send { part, .. } | Body::Write { part, .. } | Body::ReadResponse(part) => {
                Some(part)
            }
            _ => None,
        }
    }

    pub(super) fn immediate(&self) -> Option<u32> {
        match self.body {
            Body::Datagram { immediate, .. } => immediate,
            Body::Send { part, immediate, .. } | Body::Write { part, immediate, .. } => {
                immediate.filter(|_| part.last)
            }
            _ => None,
        }
    }

    pub(super) fn is_nak(&self) -> bool {
        matches!(self.body, Body::Acknowledge(syndrome) if syndrome != Syndrome::Ack)
    }
}
