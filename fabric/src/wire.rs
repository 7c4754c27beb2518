//! The wire: 100 Gb/s for each queue pair, in order within a flow and in no order across flows.

use muslin::QueuePairNumber;

use crate::address::Address;
use crate::agenda::Event;
use crate::hardware::Hardware;
use crate::packet::{Body, Packet};
use crate::{Fabric, Rng, Time, trace};

const LATENCY_NS: u64 = 600;
const JITTER_NS: u32 = 128;
/// Ethernet, IPv4, UDP, the base transport header and the checksums.
const HEADER_BYTES: u64 = 62;

/// The way from one queue pair to its peer.
#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) source: Address,
    /// `None` for a GID that no NIC could have.
    pub(crate) destination: Option<Address>,
    pub(crate) queue_pair: QueuePairNumber,
    last_arrival: Time,
}

impl Flow {
    /// Whether `packet` comes from the address that this flow goes to, and the other way round.
    pub(crate) fn is_answered_by(&self, packet: &Packet) -> bool {
        self.destination == Some(packet.source) && self.source == packet.destination
    }
}

/// How long a packet keeps its sender busy, in nanoseconds.
pub(crate) fn serialization(payload: usize) -> u64 {
    (payload as u64 + HEADER_BYTES) * 8 / 100
}

impl Hardware {
    /// A packet with no flags and no payload.
    pub(crate) fn packet(&mut self, psn: u32, body: Body) -> Box<Packet> {
        let mut packet = self.spare_packets.pop().unwrap_or_default();
        (packet.psn, packet.body) = (psn, body);
        (packet.ack_request, packet.solicited) = (false, false);
        packet.resize(0);
        packet
    }

    pub(crate) fn send(&mut self, flow: &mut Flow, rng: &mut Rng, mut packet: Box<Packet>) {
        let Some(destination) = flow.destination else {
            return self.spare_packets.push(packet);
        };
        (packet.source, packet.destination) = (flow.source, destination);
        packet.queue_pair = flow.queue_pair.0;
        self.record(trace::Event::Sent(&packet));
        let flight = serialization(packet.payload().len()) + LATENCY_NS;
        let arrival = self.agenda.now() + flight + self.hesitation(rng, JITTER_NS);
        flow.last_arrival = flow.last_arrival.max(arrival);
        self.agenda.push(flow.last_arrival, Event::Arrive(packet));
    }
}

impl Fabric {
    /// A packet for a NIC or a queue pair that does not exist vanishes.
    pub(crate) fn deliver(&mut self, packet: Box<Packet>) {
        if let Some(id) = self.find_queue_pair(packet.destination, packet.queue_pair) {
            self.queue_pairs[id].on_packet(&mut self.hardware, &packet);
        }
        self.hardware.spare_packets.push(packet);
    }
}
