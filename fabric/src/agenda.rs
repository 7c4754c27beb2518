//! The clock, and the events that are still to come.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::packet::Packet;
use crate::{NicId, QueueId, QueuePairId, Time};

pub(crate) enum Event {
    Arrive(Box<Packet>),
    Timer(QueuePairId, TimerKind),
    /// A completion was lost, which is the end of every queue pair that uses the queue.
    Overrun(QueueId),
    /// These two hold the fault's index.
    OutageBegins(usize),
    OutageEnds(usize),
    ReviewHealth(NicId),
    Alarm(u64),
}

#[derive(Clone, Copy)]
pub(crate) enum TimerKind {
    /// The requester may send its next packet.
    Transmit,
    /// No acknowledgement has come.
    Acknowledge,
    /// The pause after a receiver-not-ready NAK is over.
    Rnr,
    /// The responder may send its next reply.
    Reply,
    /// Written bytes that were held back reach memory.
    Settle,
}

#[derive(Default)]
pub(crate) struct Agenda {
    now: Time,
    entries: BinaryHeap<Entry>,
    pushed: u64,
}

/// Ordered earliest first, and first in, first out at one instant.
struct Entry {
    time: Time,
    order: u64,
    event: Event,
}

impl Agenda {
    #[inline]
    pub(crate) fn now(&self) -> Time {
        self.now
    }

    #[inline]
    pub(crate) fn next(&self) -> Time {
        self.entries.peek().map_or(Time::NEVER, |entry| entry.time)
    }

    #[inline]
    pub(crate) fn advance(&mut self, time: Time) {
        debug_assert!(self.now <= time && time <= self.next(), "time must not skip or go back");
        self.now = time;
    }

    pub(crate) fn push(&mut self, time: Time, event: Event) {
        self.pushed += 1;
        self.entries.push(Entry { time: time.max(self.now), order: self.pushed, event });
    }

    /// Takes packets off the wire.
    pub(crate) fn recall(&mut self, is_recalled: impl Fn(&Packet) -> bool) {
        self.entries.retain(|entry| !matches!(&entry.event, Event::Arrive(it) if is_recalled(it)));
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        let entry = self.entries.pop()?;
        self.now = entry.time;
        Some(entry.event)
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time, other.order).cmp(&(self.time, self.order))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Entry {}

/// A queue pair's timers.
///
/// Putting one off or stopping it leaves its agenda entry alone, and the entry sorts that out when
/// it comes up. So the acknowledgement timer, which moves with every packet, costs two stores.
pub(crate) struct Timers {
    owner: QueuePairId,
    due: [Time; 5],
    queued: [Time; 5],
}

impl Timers {
    pub(crate) fn new(owner: QueuePairId) -> Self {
        Self { owner, due: [Time::NEVER; 5], queued: [Time::NEVER; 5] }
    }

    pub(crate) fn is_running(&self, kind: TimerKind) -> bool {
        self.due[kind as usize] != Time::NEVER
    }

    pub(crate) fn start(&mut self, agenda: &mut Agenda, kind: TimerKind, delay: u64) {
        self.due[kind as usize] = agenda.now + delay;
        self.enqueue(agenda, kind);
    }

    pub(crate) fn stop(&mut self, kind: TimerKind) {
        self.due[kind as usize] = Time::NEVER;
    }

    pub(crate) fn stop_all(&mut self) {
        self.due = [Time::NEVER; 5];
    }

    /// Handles an agenda entry, and says whether the timer has really run out.
    pub(crate) fn expire(&mut self, agenda: &mut Agenda, kind: TimerKind) -> bool {
        if self.queued[kind as usize] != agenda.now {
            return false;
        }
        self.queued[kind as usize] = Time::NEVER;
        let expired = self.due[kind as usize] <= agenda.now;
        if expired {
            self.stop(kind);
        } else {
            self.enqueue(agenda, kind);
        }
        expired
    }

    /// Handles an agenda entry on a stalled NIC: the timer stays due, with no entry.
    pub(crate) fn park(&mut self, agenda: &Agenda, kind: TimerKind) {
        if self.queued[kind as usize] == agenda.now {
            self.queued[kind as usize] = Time::NEVER;
        }
    }

    pub(crate) fn resume(&mut self, agenda: &mut Agenda) {
        use TimerKind::*;
        for kind in [Settle, Reply, Transmit, Rnr, Acknowledge] {
            self.enqueue(agenda, kind);
        }
    }

    fn enqueue(&mut self, agenda: &mut Agenda, kind: TimerKind) {
        let due = self.due[kind as usize].max(agenda.now);
        if due < self.queued[kind as usize] {
            self.queued[kind as usize] = due;
            agenda.push(due, Event::Timer(self.owner, kind));
        }
    }
}
