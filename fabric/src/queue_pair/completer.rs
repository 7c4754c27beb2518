//! The completer: turns responses, and their absence, into completions and retries.

use muslin::{CompletionStatus, Operation};

use super::QueuePair;
use super::requester::RnrWait;
use crate::agenda::TimerKind;
use crate::hardware::Hardware;
use crate::memory::Piece;
use crate::packet::{Body, Packet, Syndrome};
use crate::psn;

/// NICs may put a floor under the timeout. This one is above any delay of a healthy fabric.
const ACK_TIMEOUT_MIN_NS: u64 = 1 << 20;
const RNR_RETRY_FOR_EVER: u8 = 7;

/// The pause for each `min_rnr_timer` code, in units of 10 µs.
const RNR_PAUSES: [u64; 32] = [
    65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536,
    2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
];

impl QueuePair {
    pub(super) fn on_response(&mut self, hardware: &mut Hardware, packet: &Packet) {
        let oldest = self.requester.unacknowledged;
        let Ok(ahead) = u64::try_from(psn::distance(packet.psn, oldest as u32)) else {
            return;
        };
        let psn = oldest + ahead;
        if psn >= self.requester.unsent {
            return;
        }
        // Every response acknowledges all before it, and an ACK its own packet too.
        let is_ack = packet.body == Body::Acknowledge(Syndrome::Ack);
        let acknowledged = psn + u64::from(is_ack);
        self.acknowledge(hardware, acknowledged);
        if self.requester.started == 0 {
            return;
        }
        if self.requester.unacknowledged < acknowledged {
            return self.on_lost_response(hardware);
        }
        match packet.body {
            Body::Acknowledge(syndrome) => self.on_syndrome(hardware, syndrome),
            Body::AtomicAcknowledge { old } => self.on_fetched(hardware, &old.to_ne_bytes(), false),
            _ => self.on_fetched(hardware, packet.payload(), true),
        }
    }

    /// Finishes the sends and writes before `end`. A read or atomic needs its own response.
    fn acknowledge(&mut self, hardware: &mut Hardware, end: u64) {
        while self.requester.started > 0 && self.requester.unacknowledged < end {
            let work = &self.sends.pending[0];
            if work.operation.fetches() {
                return;
            }
            self.progress(hardware, work.psns.end.min(end));
        }
    }

    /// Notes that the oldest request is done up to `end`, and finishes it if that is all of it.
    fn progress(&mut self, hardware: &mut Hardware, end: u64) {
        let (work, requester) = (&self.sends.pending[0], &mut self.requester);
        requester.unacknowledged = end;
        requester.next = requester.next.max(end);
        (requester.retries_spent, requester.rnr_retries_spent) = (0, 0);
        requester.gap_retried = false;
        if requester.rnr_wait.take().is_some() {
            self.timers.stop(TimerKind::Rnr);
        }
        if end == work.psns.end && !self.retire(hardware) {
            return;
        }
        self.restart_ack_timer(hardware);
        self.ring_doorbell(hardware);
    }

    /// Finishes the oldest request, and the local ones that have run behind it. Gives false if a
    /// local error was next.
    #[inline]
    pub(super) fn retire(&mut self, hardware: &mut Hardware) -> bool {
        loop {
            let requester = &mut self.requester;
            requester.cursor = requester.cursor.saturating_sub(1);
            requester.started -= 1;
            requester.fetching -= u8::from(self.sends.pending[0].operation.fetches());
            self.finish_send(hardware, CompletionStatus::Success);
            match &mut self.requester.local_error {
                Some((1, status)) => {
                    let status = *status;
                    self.fail_oldest(hardware, status);
                    return false;
                }
                Some((position, _)) => *position -= 1,
                None => {}
            }
            if self.requester.started == 0 || !self.sends.pending[0].is_local() {
                self.announce_if_drained(hardware);
                return true;
            }
        }
    }

    fn on_syndrome(&mut self, hardware: &mut Hardware, syndrome: Syndrome) {
        let status = match syndrome {
            Syndrome::Ack => return,
            Syndrome::SequenceError => return self.retry(hardware),
            Syndrome::ReceiverNotReady(code) => return self.on_receiver_not_ready(hardware, code),
            Syndrome::InvalidRequest => CompletionStatus::RemoteInvalidRequest,
            Syndrome::AccessError => CompletionStatus::RemoteAccess,
            Syndrome::OperationError => CompletionStatus::RemoteOperation,
        };
        self.fail_oldest(hardware, status);
    }

    /// Takes the next bytes of the oldest request, which must be the kind that they answer.
    fn on_fetched(&mut self, hardware: &mut Hardware, bytes: &[u8], from_read: bool) {
        let (work, psn) = (&self.sends.pending[0], self.requester.unacknowledged);
        let offset = (psn - work.psns.start) as u32 * self.mtu;
        if !work.operation.fetches()
            || matches!(work.operation, Operation::Read(_)) != from_read
            || bytes.len() != self.mtu.min(work.length as u32 - offset) as usize
        {
            return self.fail_oldest(hardware, CompletionStatus::BadResponse);
        }
        let piece = Piece { tag: &work.tag, offset, is_result: true };
        match hardware.scatter(self.scope, work.entries(), piece, bytes) {
            Ok(()) => self.progress(hardware, psn + 1),
            Err(_) => self.fail_oldest(hardware, CompletionStatus::LocalProtection),
        }
    }

    /// A response has come from beyond a read or atomic that is unanswered. More will follow it,
    /// and they must not each spend a retry.
    fn on_lost_response(&mut self, hardware: &mut Hardware) {
        if !std::mem::replace(&mut self.requester.gap_retried, true) {
            self.retry(hardware);
        }
    }

    /// A count of N allows N + 1 attempts.
    pub(super) fn retry(&mut self, hardware: &mut Hardware) {
        let is_endless = hardware.profile.departures.endless_retry_count_7
            && self.attributes.retry_count == Some(7);
        if Some(self.requester.retries_spent) >= self.attributes.retry_count {
            return self.fail_oldest(hardware, CompletionStatus::RetryExceeded);
        }
        self.requester.retries_spent += u8::from(!is_endless);
        self.requester.go_back();
        self.timers.stop(TimerKind::Acknowledge);
        self.ring_doorbell(hardware);
    }

    fn on_receiver_not_ready(&mut self, hardware: &mut Hardware, code: u8) {
        if self.timers.is_running(TimerKind::Rnr) {
            return;
        }
        let (now, requester) = (hardware.agenda.now(), &mut self.requester);
        let since = requester.rnr_wait.map_or(now, |wait| wait.since);
        let mut pause = RNR_PAUSES[usize::from(code)] * 10_000;
        requester.rnr_wait = Some(RnrWait { since, earliest_retry: now + pause });
        if self.attributes.rnr_retry == Some(RNR_RETRY_FOR_EVER) {
            // Retries that are bound to fail are thinned out, so that a long wait is cheap. The
            // code is only a minimum, and `end_rnr_backoff` hides the difference.
            pause = pause.max((now - since) / 16);
        } else if Some(requester.rnr_retries_spent) < self.attributes.rnr_retry {
            requester.rnr_retries_spent += 1;
        } else {
            return self.fail_oldest(hardware, CompletionStatus::RnrRetryExceeded);
        }
        requester.go_back();
        self.timers.stop(TimerKind::Acknowledge);
        self.timers.start(&mut hardware.agenda, TimerKind::Rnr, pause);
    }

    /// The peer has posted a receive: retry as soon as its last NAK allows.
    pub(super) fn end_rnr_backoff(&mut self, hardware: &mut Hardware) {
        let Some(wait) = &mut self.requester.rnr_wait else { return };
        // A NAK may still be on its way, and must not start a long pause either.
        wait.since = hardware.agenda.now();
        if self.timers.is_running(TimerKind::Rnr) {
            let pause = wait.earliest_retry - wait.since;
            self.timers.start(&mut hardware.agenda, TimerKind::Rnr, pause);
        }
    }

    /// The timeout is 4.096 µs × 2^code. A NIC may take up to four times that.
    #[inline]
    pub(super) fn restart_ack_timer(&mut self, hardware: &mut Hardware) {
        match self.attributes.timeout {
            Some(code @ 1..) if self.requester.unacknowledged < self.requester.next => {
                let nominal = (4096 << code).max(ACK_TIMEOUT_MIN_NS);
                let slack =
                    if hardware.profile.choices.erratic_timing { self.timer_slack } else { 0 };
                let timeout = nominal + nominal / 4 * u64::from(slack);
                self.timers.start(&mut hardware.agenda, TimerKind::Acknowledge, timeout);
            }
            _ => self.timers.stop(TimerKind::Acknowledge),
        }
    }

    #[cold]
    pub(super) fn fail_oldest(&mut self, hardware: &mut Hardware, status: CompletionStatus) {
        self.finish_send(hardware, status);
        if self.is_reliable() || hardware.profile.departures.no_send_error_state {
            self.enter_error(hardware);
        } else {
            self.enter_send_error(hardware);
        }
    }
}
