//! The wire: 100 Gb/s for each queue pair, in order within a flow and in no order across flows.

use muslin::QueuePairNumber;

use crate::agenda::Event;
use crate::hardware::Hardware;
use crate::observe::Observation;
use crate::packet::{Body, Packet, Service};
use crate::path::Way;
use crate::{Fabric, Mishap, NicId, Rng, Time};

const LATENCY_NS: u64 = 600;
const JITTER_NS: u32 = 128;
/// Ethernet, IPv4, UDP, the base transport header and the checksums.
const HEADER_BYTES: u64 = 62;

/// The way from one queue pair to its peer, or to where its latest datagram goes.
#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) way: Way,
    service: Service,
    from: QueuePairNumber,
    pub(crate) queue_pair: QueuePairNumber,
    last_arrival: Time,
}

impl Flow {
    pub(crate) fn new(from: QueuePairNumber, service: Service) -> Self {
        Self { from, service, ..Self::default() }
    }

    /// Whether `packet` comes from the address that this flow goes to, and the other way round.
    pub(crate) fn is_answered_by(&self, packet: &Packet) -> bool {
        self.way.destination == Some(packet.source) && self.way.source == packet.destination
    }
}

/// How long a packet keeps its sender busy, in nanoseconds.
pub(crate) fn serialization(payload: usize) -> u64 {
    (payload as u64 + HEADER_BYTES) * 8 / 100
}

impl Hardware {
    /// A packet with no flags and no payload.
    #[inline]
    pub(crate) fn packet(&mut self, psn: u32, body: Body) -> Box<Packet> {
        let mut packet = self.spare_packets.pop().unwrap_or_else(Packet::fresh);
        (packet.psn, packet.body) = (psn, body);
        (packet.ack_request, packet.solicited) = (false, false);
        packet.tag = Default::default();
        packet.clear();
        packet
    }

    #[inline(always)]
    pub(crate) fn send(&mut self, flow: &mut Flow, rng: &mut Rng, mut packet: Box<Packet>) {
        let Some(destination) = flow.way.destination else {
            return self.spare_packets.push(packet);
        };
        (packet.source, packet.destination) = (flow.way.source, destination);
        (packet.routing, packet.service) = (flow.way.routing, flow.service);
        packet.queue_pair = flow.queue_pair.0;
        self.packets_sent += 1;
        packet.serial = self.packets_sent;
        self.observe(Observation::Sent { from: flow.from, packet: &packet });
        let flight = serialization(packet.length()) + LATENCY_NS;
        let arrival = self.agenda.now() + flight + self.hesitation(rng, JITTER_NS);
        flow.last_arrival = flow.last_arrival.max(arrival);
        if self.faults.is_empty() && self.census.is_none() && flow.last_arrival != Time::NEVER {
            self.agenda.push(flow.last_arrival, Event::Arrive(packet));
        } else {
            self.send_at_risk(flow, packet);
        }
    }

    #[inline(never)]
    fn send_at_risk(&mut self, flow: &mut Flow, packet: Box<Packet>) {
        let arrival = flow.last_arrival;
        let mishap = if self.faults.is_empty() { None } else { self.judge(&packet) };
        if let Some(census) = &mut self.census {
            census.count_packet(&packet, mishap == Some(Mishap::Drop));
        }
        let arrival = match mishap {
            None => arrival,
            Some(Mishap::Drop) => return self.lose(packet),
            Some(Mishap::Delay(by)) => {
                flow.last_arrival = arrival.after(by);
                flow.last_arrival
            }
            Some(Mishap::Reorder(by)) => arrival.after(by),
            Some(Mishap::Duplicate(after)) => {
                self.agenda.push(arrival.after(after), Event::Arrive(packet.clone()));
                arrival
            }
        };
        if arrival == Time::NEVER {
            return self.lose(packet);
        }
        self.agenda.push(arrival, Event::Arrive(packet));
    }

    #[cold]
    fn lose(&mut self, packet: Box<Packet>) {
        self.observe(Observation::Lost(&packet));
        self.spare_packets.push(packet);
    }
}

impl Fabric {
    /// A packet for a NIC or a queue pair that does not exist vanishes.
    pub(crate) fn deliver(&mut self, packet: Box<Packet>) {
        let target = self.find_queue_pair(packet.destination, packet.queue_pair);
        let hardware = &mut self.hardware;
        let Some(nic) = hardware.nics.get_mut(packet.destination.nic.index()) else {
            return hardware.lose(packet);
        };
        if nic.health.port_down {
            return hardware.lose(packet);
        }
        if nic.health.stalled {
            return nic.backlog.push(packet);
        }
        if hardware.profile.departures.keeps_receives_posted_in_error
            && let Some(id) = target
        {
            self.queue_pairs[id].flush_on_arrival(hardware, &packet);
        }
        let target =
            target.map(|id| &mut self.queue_pairs[id]).filter(|pair| pair.accepts(&packet));
        hardware.observe(Observation::Arrived { packet: &packet, accepted: target.is_some() });
        if let Some(queue_pair) = target {
            queue_pair.on_packet(hardware, &packet);
        }
        hardware.spare_packets.push(packet);
    }

    /// A NIC that was stalled takes its packets first, so that its timers need not fire.
    pub(crate) fn resume_nic(&mut self, nic: NicId) {
        for packet in std::mem::take(&mut self.hardware.nics[nic.index()].backlog) {
            self.deliver(packet);
        }
        self.resume_timers(nic);
    }
}
