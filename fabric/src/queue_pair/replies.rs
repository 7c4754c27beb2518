//! The responder's answers. They leave in sequence, so an ACK waits behind a read's responses.

use muslin::Access;

use super::QueuePair;
use super::responder::{Fault, Report};
use crate::agenda::TimerKind;
use crate::hardware::Hardware;
use crate::packet::{Body, Extent, Part, Syndrome};
use crate::psn;
use crate::wire::serialization;

/// How long the memory behind a read or an atomic takes to answer.
const FETCH_NS: u64 = 100;
const HESITATION_NS: u32 = 512;

#[derive(Clone, Copy)]
pub(super) struct Reply {
    psn: u32,
    answer: Answer,
}

#[derive(Clone, Copy)]
pub(super) enum Answer {
    Syndrome(Syndrome),
    Read { rest: Extent, first: bool, duplicate: bool },
    Atomic { old: u64, duplicate: bool },
    Fatal(Fault),
}

impl Reply {
    /// Whether it counts against `max_dest_rd_atomic`. The requester may be done with a duplicate.
    pub(super) fn takes_resource(&self) -> bool {
        matches!(
            self.answer,
            Answer::Read { duplicate: false, .. } | Answer::Atomic { duplicate: false, .. }
        )
    }

    fn fetches(&self) -> bool {
        matches!(self.answer, Answer::Read { .. } | Answer::Atomic { .. })
    }
}

impl QueuePair {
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
            Answer::Read { first: true, .. } | Answer::Atomic { .. } => {
                FETCH_NS + hardware.hesitation(&mut self.rng, HESITATION_NS)
            }
            _ => 0,
        };
        self.timers.start(&mut hardware.agenda, TimerKind::Reply, busy + delay);
    }

    /// Sends one packet of `reply`, and says how long that keeps the wire busy.
    fn send_reply(&mut self, hardware: &mut Hardware, Reply { psn, answer }: Reply) -> u64 {
        let body = match answer {
            Answer::Read { rest, first, duplicate } => {
                return self.send_read_response(hardware, psn, rest, first, duplicate);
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
                Report::Event(kind) => self.raise(hardware, kind),
                Report::Receive(status) => self.finish_receive(hardware, Err(status)),
            }
            self.enter_error(hardware);
        }
        serialization(0)
    }

    fn send_read_response(
        &mut self,
        hardware: &mut Hardware,
        psn: u32,
        rest: Extent,
        first: bool,
        duplicate: bool,
    ) -> u64 {
        let length = rest.length.min(self.mtu);
        let last = length == rest.length;
        let mut packet = hardware.packet(psn, Body::ReadResponse(Part { first, last }));
        if length > 0 {
            // The region may have been deregistered since the request was checked.
            let window = hardware.remote(self.scope, rest, Access::REMOTE_READ);
            if window.and_then(|window| window.read(packet.resize(length as usize))).is_err() {
                return self
                    .send_reply(hardware, Reply { psn, answer: Answer::Fatal(Fault::ACCESS) });
            }
        }
        self.send(hardware, packet);
        if !last {
            let answer = Answer::Read { rest: rest.skip(length), first: false, duplicate };
            self.responder.replies.push_front(Reply { psn: psn::add(psn, 1), answer });
        }
        serialization(length as usize)
    }
}
