//! The responder's answers. They leave in sequence, so an ACK waits behind a read's responses.

use muslin::Access;

use super::QueuePair;
use super::responder::{Fault, Report};
use crate::agenda::TimerKind;
use crate::checker::Tag;
use crate::hardware::Hardware;
use crate::observe::Observation;
use crate::packet::{Body, Extent, Part, Syndrome};
use crate::wire::serialization;
use crate::{Sweep, psn};

/// How long the memory behind a read or an atomic takes to answer.
const FETCH_NS: u64 = 100;
const HESITATION_NS: u32 = 512;

pub(super) struct Reply {
    psn: u32,
    answer: Answer,
}

pub(super) enum Answer {
    Syndrome(Syndrome),
    Read(Reading),
    Atomic { old: u64, duplicate: bool },
    Fatal(Fault),
}

/// What is left of a read.
pub(super) struct Reading {
    pub(super) rest: Extent,
    pub(super) first: bool,
    pub(super) duplicate: bool,
    pub(super) tag: Tag,
}

impl Reply {
    /// Whether it counts against `max_dest_rd_atomic`. The requester may be done with a duplicate.
    pub(super) fn takes_resource(&self) -> bool {
        matches!(
            self.answer,
            Answer::Read(Reading { duplicate: false, .. })
                | Answer::Atomic { duplicate: false, .. }
        )
    }

    fn fetches(&self) -> bool {
        matches!(self.answer, Answer::Read(_) | Answer::Atomic { .. })
    }
}

impl QueuePair {
    /// The same as [`Self::reply`], for the answer that nearly every message gets.
    pub(super) fn send_ack(&mut self, hardware: &mut Hardware, psn: u32) {
        if !self.responder.replies.is_empty() {
            return self.reply(hardware, psn, Answer::Syndrome(Syndrome::Ack));
        }
        let packet = hardware.packet(psn, Body::Acknowledge(Syndrome::Ack));
        self.send(hardware, packet);
    }

    pub(super) fn reply(&mut self, hardware: &mut Hardware, psn: u32, answer: Answer) {
        let reply = Reply { psn, answer };
        if self.responder.replies.is_empty() && !reply.fetches() {
            self.send_reply(hardware, reply);
            return;
        }
        self.responder.replies.push_back(reply);
        if !self.timers.is_running(TimerKind::Reply) {
            self.schedule_reply(hardware, 0);
        }
    }

    /// The requester has gone back to `psn`, and will ask again for all that follows it.
    pub(super) fn reply_again(&mut self, hardware: &mut Hardware, psn: u32, answer: Answer) {
        // A reply that has not left yet will serve as well, unless it is past the wanted part.
        if self.responder.replies.iter().any(|reply| reply.fetches() && reply.psn == psn) {
            return;
        }
        self.responder.replies.retain(|reply| psn::distance(reply.psn, psn) < 0);
        self.reply(hardware, psn, answer);
    }

    pub(super) fn send_next_reply(&mut self, hardware: &mut Hardware) {
        if let Some(reply) = self.responder.replies.pop_front() {
            let busy = self.send_reply(hardware, reply);
            self.schedule_reply(hardware, busy);
        }
    }

    fn schedule_reply(&mut self, hardware: &mut Hardware, busy: u64) {
        let Some(next) = self.responder.replies.front() else { return };
        let delay = match next.answer {
            Answer::Read(Reading { first: true, .. }) | Answer::Atomic { .. } => {
                FETCH_NS + hardware.hesitation(&mut self.rng, HESITATION_NS)
            }
            _ => 0,
        };
        self.timers.start(&mut hardware.agenda, TimerKind::Reply, busy + delay);
    }

    /// Sends one packet of `reply`, and says how long that keeps the wire busy.
    fn send_reply(&mut self, hardware: &mut Hardware, Reply { psn, answer }: Reply) -> u64 {
        let body = match answer {
            Answer::Read(reading) => {
                return self.send_read_response(hardware, psn, reading);
            }
            Answer::Syndrome(syndrome) | Answer::Fatal(Fault { syndrome, .. }) => {
                Body::Acknowledge(syndrome)
            }
            Answer::Atomic { old, .. } => Body::AtomicAcknowledge { old },
        };
        let packet = hardware.packet(psn, body);
        self.send(hardware, packet);
        if let Answer::Fatal(fault) = answer {
            match fault.report {
                Report::Event(_) if hardware.profile.departures.no_responder_fault_events => {}
                Report::Event(kind) => self.raise(hardware, kind),
                Report::Receive(status) => self.finish_receive_badly(hardware, status),
            }
            self.enter_error(hardware);
        }
        serialization(0)
    }

    fn send_read_response(&mut self, hardware: &mut Hardware, psn: u32, reading: Reading) -> u64 {
        let Reading { rest, first, .. } = reading;
        let length = rest.length.min(self.mtu);
        let last = length == rest.length;
        let mut packet = hardware.packet(psn, Body::ReadResponse(Part { first, last }));
        if length > 0 {
            // The region may have been deregistered since the request was checked.
            let read = hardware.remote(self.scope, rest, Access::REMOTE_READ).and_then(|view| {
                let sweep = Sweep { by: (self.id, true), rest: rest.length };
                view.read_packet(packet.resize(length as usize), sweep)?;
                Ok(view.span(self.scope.nic, length))
            });
            let Ok(span) = read else {
                return self
                    .send_reply(hardware, Reply { psn, answer: Answer::Fatal(Fault::ACCESS) });
            };
            hardware.observe(Observation::Fetched { tag: &reading.tag, span });
        }
        self.send(hardware, packet);
        if !last {
            let answer = Answer::Read(Reading { rest: rest.skip(length), first: false, ..reading });
            self.responder.replies.push_front(Reply { psn: psn::add(psn, 1), answer });
        }
        serialization(length as usize)
    }
}
