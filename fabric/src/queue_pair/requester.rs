//! The requester: starts requests in order, cuts them into packets, and goes back to resend.
//!
//! A packet's bytes are read from memory each time that it is sent, never at the post.

use muslin::{CompletionStatus, EventKind, Operation, QueuePairState};

use super::QueuePair;
use super::work::{SendWork, Source};
use crate::agenda::TimerKind;
use crate::hardware::Hardware;
use crate::packet::{Atomic, Body, Extent, Packet, Part};
use crate::wire::serialization;
use crate::{DmaFault, Time, psn};

/// From the doorbell to the first packet.
const DOORBELL_NS: u64 = 150;
const HESITATION_NS: u32 = 512;
/// A long message asks for an acknowledgement this often, so that its timer keeps being put off.
const ACK_INTERVAL: u64 = 32;

/// Sequence numbers here are 64 bits wide and never wrap. The wire has their low 24 bits.
///
/// `unacknowledged <= next <= unsent` always holds.
#[derive(Default)]
pub(super) struct Requester {
    /// The oldest packet that has not been acknowledged.
    pub(super) unacknowledged: u64,
    /// The packet to send next.
    pub(super) next: u64,
    /// The first packet that has never been sent.
    pub(super) unsent: u64,
    /// The position in the send queue of the request that `next` belongs to.
    pub(super) cursor: usize,
    /// How many of the pending requests have started.
    pub(super) started: usize,
    /// How many of those are reads and atomics.
    pub(super) fetching: u8,
    /// A local error, and the position of its request. Those before it may still succeed.
    pub(super) local_error: Option<(usize, CompletionStatus)>,
    pub(super) retries_spent: u8,
    pub(super) rnr_retries_spent: u8,
    /// Whether a lost response has already caused a retry, since the last progress.
    pub(super) gap_retried: bool,
    pub(super) rnr_wait: Option<RnrWait>,
    pub(super) announce_drained: bool,
}

/// A run of receiver-not-ready NAKs with no progress between them.
#[derive(Clone, Copy)]
pub(super) struct RnrWait {
    pub(super) since: Time,
    /// The end of the pause that the last NAK asked for.
    pub(super) earliest_retry: Time,
}

impl Requester {
    pub(super) fn starting_at(psn: u32) -> Self {
        let first = u64::from(psn);
        Self { unacknowledged: first, next: first, unsent: first, ..Self::default() }
    }

    pub(super) fn go_back(&mut self) {
        (self.next, self.cursor) = (self.unacknowledged, 0);
    }
}

impl QueuePair {
    /// Has the requester look at its queue soon, if there is anything to look at.
    pub(super) fn ring_doorbell(&mut self, hardware: &mut Hardware) {
        let has_work = self.requester.cursor < self.sends.pending.len();
        if (has_work || self.state == QueuePairState::Error)
            && !self.timers.is_running(TimerKind::Transmit)
        {
            let delay = DOORBELL_NS + hardware.hesitation(&mut self.rng, HESITATION_NS);
            self.timers.start(&mut hardware.agenda, TimerKind::Transmit, delay);
        }
    }

    /// Sends one packet. Whatever makes it stop short rings the doorbell once it has passed.
    pub(super) fn transmit(&mut self, hardware: &mut Hardware) {
        let Requester { cursor, started, next, unacknowledged, local_error, .. } = self.requester;
        if cursor == self.sends.pending.len()
            || self.timers.is_running(TimerKind::Rnr)
            || local_error.is_some_and(|(position, _)| position <= cursor)
            || next - unacknowledged >= psn::WINDOW
            || (cursor == started && !self.start_request(hardware))
        {
            return;
        }
        if hardware.profile.departures.fences_block_resends
            && self.sends.pending[cursor].fenced
            && cursor < started
            && self.requester.fetching > 0
        {
            return;
        }
        if self.sends.pending[cursor].is_local() {
            return self.pass_local(hardware);
        }
        let Ok(packet) = self.next_packet(hardware) else {
            return self.fail_locally(hardware, CompletionStatus::LocalProtection);
        };
        let busy = serialization(packet.length());
        self.send(hardware, packet);

        let (work, requester) = (&self.sends.pending[cursor], &mut self.requester);
        // A read is one packet, but takes the sequence numbers of all its responses.
        requester.next = if work.operation.fetches() { work.psns.end } else { next + 1 };
        requester.unsent = requester.unsent.max(requester.next);
        if requester.next < work.psns.end {
            self.timers.start(&mut hardware.agenda, TimerKind::Transmit, busy);
        } else {
            requester.cursor += 1;
            if requester.cursor < self.sends.pending.len() {
                let delay = busy + hardware.hesitation(&mut self.rng, HESITATION_NS);
                self.timers.start(&mut hardware.agenda, TimerKind::Transmit, delay);
            }
        }
        if !self.timers.is_running(TimerKind::Acknowledge) {
            self.restart_ack_timer(hardware);
        }
    }

    /// Gives the request at the cursor its sequence numbers, if it may start now.
    #[inline(always)]
    pub(super) fn start_request(&mut self, hardware: &mut Hardware) -> bool {
        let requester = &self.requester;
        let work = &self.sends.pending[requester.cursor];
        if self.state != QueuePairState::ReadyToSend
            || (work.fenced && requester.fetching > 0)
            || (work.operation.fetches()
                && Some(requester.fetching) >= self.attributes.max_rd_atomic)
        {
            return false;
        }
        if work.is_local() {
            return self.start_local(hardware);
        }
        if let Err(status) = self.check_locally(hardware, work) {
            self.fail_locally(hardware, status);
            return false;
        }
        let end = requester.next + u64::from(psn::count(work.length as u32, self.mtu));
        if end - requester.unacknowledged > psn::WINDOW {
            return false;
        }
        let work = &mut self.sends.pending[requester.cursor];
        work.psns = requester.next..end;
        self.requester.started += 1;
        self.requester.fetching += u8::from(work.operation.fetches());
        true
    }

    /// The entries of a read or atomic are checked only when its response lands.
    fn check_locally(&self, hardware: &Hardware, work: &SendWork) -> Result<(), CompletionStatus> {
        let length_is_valid = match work.operation {
            Operation::CompareSwap { .. } | Operation::FetchAdd { .. } => work.length == 8,
            _ if hardware.profile.departures.sends_oversized_messages => {
                work.length <= u32::MAX.into()
            }
            _ => work.length <= hardware.profile.limits.max_msg_sz.into(),
        };
        if !length_is_valid {
            return Err(CompletionStatus::LocalLength);
        }
        // Gathering a single packet checks every entry anyway.
        if work.operation.fetches() || work.length <= self.mtu.into() {
            return Ok(());
        }
        let checked = hardware.check_sources(self.scope, work.entries());
        checked.map_err(|DmaFault| CompletionStatus::LocalProtection)
    }

    #[inline(always)]
    pub(super) fn next_packet(&self, hardware: &mut Hardware) -> Result<Box<Packet>, DmaFault> {
        let (work, psn) = (&self.sends.pending[self.requester.cursor], self.requester.next);
        let index = psn - work.psns.start;
        let part = Part { first: index == 0, last: psn + 1 == work.psns.end };
        let (offset, length) = (index as u32 * self.mtu, work.length as u32);
        let body = body(work.operation, part, offset, length);
        let mut packet = hardware.packet(psn as u32 & psn::MASK, body);
        packet.tag = work.tag.clone();
        packet.ack_request = part.last || index % ACK_INTERVAL == ACK_INTERVAL - 1;
        if !work.operation.fetches() {
            packet.solicited = work.solicited && part.last;
            let payload = packet.resize(self.mtu.min(length - offset) as usize);
            match &work.source {
                Source::Entries(entries) => {
                    hardware.gather(self.scope, entries, offset, payload)?
                }
                Source::Inline(bytes) => {
                    payload.copy_from_slice(&bytes[offset as usize..][..payload.len()]);
                }
            }
        }
        Ok(packet)
    }

    /// Fails the request at the cursor, once all before it have finished.
    #[cold]
    pub(super) fn fail_locally(&mut self, hardware: &mut Hardware, status: CompletionStatus) {
        let is_hidden = hardware.profile.departures.flushes_local_errors;
        let status = if is_hidden { CompletionStatus::Flushed } else { status };
        match self.requester.cursor {
            0 => self.fail_oldest(hardware, status),
            position => self.requester.local_error = Some((position, status)),
        }
    }

    pub(super) fn announce_if_drained(&mut self, hardware: &mut Hardware) {
        if self.requester.started == 0 && std::mem::take(&mut self.requester.announce_drained) {
            self.raise(hardware, EventKind::SendQueueDrained);
        }
    }
}

/// The headers of the packet that starts `offset` bytes into a message of `length`.
fn body(operation: Operation, part: Part, offset: u32, length: u32) -> Body {
    let on_last = |immediate| part.last.then_some(immediate);
    let on_first = |start| part.first.then_some(Extent { start, length });
    match operation {
        Operation::Send => Body::Send { part, immediate: None, revokes: None },
        Operation::SendWithImmediate(word) => {
            Body::Send { part, immediate: on_last(word), revokes: None }
        }
        Operation::SendWithInvalidate(key) => {
            Body::Send { part, immediate: None, revokes: part.last.then_some(key) }
        }
        Operation::Write(target) => Body::Write { part, extent: on_first(target), immediate: None },
        Operation::WriteWithImmediate(target, word) => {
            Body::Write { part, extent: on_first(target), immediate: on_last(word) }
        }
        // A retried read asks only for what is still missing.
        Operation::Read(start) => Body::ReadRequest(Extent { start, length }.skip(offset)),
        Operation::CompareSwap { target, compare, swap } => {
            Body::Atomic { target, operation: Atomic::CompareSwap { compare, swap } }
        }
        Operation::FetchAdd { target, add } => {
            Body::Atomic { target, operation: Atomic::FetchAdd(add) }
        }
        _ => unreachable!("the model has every operation of its own version of the API"),
    }
}
