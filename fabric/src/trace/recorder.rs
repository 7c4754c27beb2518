//! Keeps the latest observations as records.

use std::collections::VecDeque;
use std::sync::Arc;

use muslin::{Operation, RemoteAddress, Sge};

use super::regions::{Regions, Spot};
use super::{Captured, Record, Trace, What};
use crate::memory::total_length;
use crate::observe::{Observation, Pair};
use crate::queue_pair::{SendWork, Source};
use crate::window::Bind;
use crate::{Caller, Discard, Fault, NicId, Start, Time};

const RECORDS_MAX: usize = 200_000;
const PAYLOAD_BYTES_MAX: usize = 128 << 20;
/// How many records are spared before the first finding, since they explain it.
const LEAD_UP: u64 = 1_000;
const SPARED_MAX: usize = 4_000;

#[derive(Default)]
pub(crate) struct Recorder {
    /// Old records that matter too much to be let go.
    spared: Vec<Record>,
    latest: VecDeque<Record>,
    payload_bytes: usize,
    omitted: u64,
    /// How many records came before the first finding.
    first_finding: Option<u64>,
    regions: Regions,
    pub(crate) held: bool,
}

impl Recorder {
    pub(crate) fn trace(&self, hosts: Vec<String>) -> Trace {
        let records = self.spared.iter().chain(&self.latest).cloned().collect();
        let whole_from = if self.omitted == 0 { 0 } else { self.spared.len() };
        Trace { hosts, records, omitted: self.omitted, whole_from }
    }

    pub(crate) fn push(&mut self, record: Record) {
        if self.held {
            return;
        }
        if let What::Finding(_) = record.what {
            self.first_finding.get_or_insert(self.retired() + self.latest.len() as u64);
        }
        self.payload_bytes += payload_length(&record);
        self.latest.push_back(record);
        while self.latest.len() > RECORDS_MAX || self.payload_bytes > PAYLOAD_BYTES_MAX {
            self.retire_oldest();
        }
    }

    fn retired(&self) -> u64 {
        self.omitted + self.spared.len() as u64
    }

    fn retire_oldest(&mut self) {
        let Some(record) = self.latest.pop_front() else { return };
        self.payload_bytes -= payload_length(&record);
        let ahead = self.first_finding.and_then(|finding| finding.checked_sub(self.retired()));
        let is_landmark =
            matches!(record.what, What::Fault { .. } | What::Finding(_) | What::Note(_));
        if ahead.is_some_and(|ahead| ahead <= LEAD_UP)
            || is_landmark && self.spared.len() < SPARED_MAX
        {
            self.spared.push(record);
        } else {
            self.omitted += 1;
        }
    }

    pub(crate) fn observe(&mut self, time: Time, caller: Option<Caller>, seen: &Observation<'_>) {
        let (host, what) = match *seen {
            Observation::Registered { nic, local, remote, address, length, .. } => {
                let region = self.regions.add(nic, local, remote, address, length);
                (nic, What::Registered { region, local, remote, length })
            }
            Observation::Deregistered { nic, key } => {
                (nic, What::Deregistered { region: self.regions.remove(nic, key), key })
            }
            Observation::Bound { nic, key, grant, .. } => {
                return self.regions.open_window(nic, key, grant.region);
            }
            Observation::Revoked { nic, key, .. } => return self.regions.close_window(nic, key),
            Observation::Moved { pair, state } => {
                (pair.nic, What::Moved { queue_pair: pair.number, state })
            }
            Observation::Destroyed(pair) => (pair.nic, What::Destroyed(pair.number)),
            Observation::PostedSend { pair, work } => (pair.nic, self.posted(pair, work)),
            Observation::PostedReceive { pair, id, entries } => {
                let (length, local) = (total_length(entries), self.first_spot(entries));
                (pair.nic, What::PostedReceive { queue_pair: pair.number, id, length, local })
            }
            Observation::PostedShared { nic, name, id, entries, .. } => {
                let (length, local) = (total_length(entries), self.first_spot(entries));
                (nic, What::PostedShared { queue: name, id, length, local })
            }
            Observation::SendRefused { pair, errno } => {
                (pair.nic, What::SendRefused { queue_pair: pair.number, errno })
            }
            Observation::Touched { span, touch } => {
                let spot = self.regions.spot(span.key, span.address);
                (span.nic, What::Touched { spot, length: span.length, touch })
            }
            Observation::Held { pair, source } => {
                let source = source.map(|it| (self.regions.spot(it.key.0, it.address), it.length));
                (pair.nic, What::Held { queue_pair: pair.number, source })
            }
            Observation::Copied { source, target } => {
                let (host, length) = (source.nic, source.length);
                let [source, target] =
                    [source, target].map(|it| self.regions.spot(it.key, it.address));
                (host, What::Copied { source, target, length })
            }
            Observation::Added { word, value } => {
                let host = caller.map_or(word.nic, |caller| caller.host);
                (host, What::Added { word: self.regions.spot(word.key, word.address), value })
            }
            Observation::Sent { from, packet } => {
                (packet.source.nic, What::Sent(Arc::new(Captured::new(from, packet))))
            }
            Observation::Lost(packet) => (packet.source.nic, What::Lost { serial: packet.serial }),
            Observation::Arrived { packet, accepted } => {
                let serial = packet.serial;
                (packet.destination.nic, What::Arrived { serial, accepted, discarded: None })
            }
            Observation::Discarded { why, .. } => return self.note_discard(why),
            Observation::Completed { nic, completion } => {
                (nic, What::Completed((*completion).into()))
            }
            Observation::Polled { nic, entry } => (nic, What::Polled(entry.completion.into())),
            Observation::Raised { nic, event } => (nic, What::Raised(event)),
            Observation::Fault { fault, ended } => {
                return self.push_fault(time, caller, fault, ended);
            }
            _ => return,
        };
        // A NIC may act within a call, which does not make that the caller's doing.
        let by_nic = matches!(
            what,
            What::Sent(_)
                | What::Lost { .. }
                | What::Arrived { .. }
                | What::Completed(_)
                | What::Raised(_)
        );
        let caller = caller.filter(|caller| !by_nic && caller.host == host);
        self.push(Record { time, host: Some(host), caller, what });
    }

    /// It is the packet that has arrived last.
    fn note_discard(&mut self, why: Discard) {
        let latest = self.latest.iter_mut().rev().find_map(|record| match &mut record.what {
            What::Arrived { discarded, .. } => Some(discarded),
            _ => None,
        });
        if let Some(discarded) = latest.filter(|_| !self.held) {
            *discarded = Some(why);
        }
    }

    /// A packet sets its fault off, but the fault reads better first.
    fn push_fault(
        &mut self,
        time: Time,
        caller: Option<Caller>,
        fault: &Fault<NicId>,
        ended: bool,
    ) {
        let (host, caller, by_packet) = match fault {
            Fault::Packet { packet, .. } => (packet.from, None, true),
            Fault::Outage { outage, start, .. } => {
                (outage.host().copied(), None, !ended && matches!(start, Start::On(_)))
            }
            Fault::Call { host, .. } => (Some(*host), caller, false),
        };
        self.push(Record { time, host, caller, what: What::Fault { fault: fault.clone(), ended } });
        if let Some(before) = self.latest.len().checked_sub(2).filter(|_| by_packet && !self.held)
            && matches!(self.latest[before].what, What::Sent(_))
        {
            self.latest.swap(before, before + 1);
            if let Fault::Packet { .. } = fault {
                self.latest[before].host = self.latest[before + 1].host;
            }
        }
    }

    fn posted(&self, pair: Pair, work: &SendWork) -> What {
        if let Some(Bind { key, grant, .. }) = work.bind() {
            return What::PostedBind {
                queue_pair: pair.number,
                id: work.id,
                key: *key,
                start: self.regions.spot(grant.region.0, grant.address),
                length: grant.length,
                access: grant.access,
                signaled: work.signaled,
                fenced: work.fenced,
            };
        }
        let entries = match &work.source {
            Source::Entries(entries) => Some(entries),
            Source::Inline(_) => None,
        };
        What::PostedSend {
            queue_pair: pair.number,
            id: work.id,
            operation: work.operation,
            length: work.length,
            local: entries.and_then(|entries| self.first_spot(entries)),
            remote: target(work.operation)
                .map(|target| self.regions.spot(target.key.0, target.address)),
            to: work
                .target()
                .map(|to| (to.handle.way.destination.map(|port| port.nic), to.queue_pair)),
            signaled: work.signaled,
            fenced: work.fenced,
            inline: entries.is_none(),
        }
    }

    fn first_spot(&self, entries: &[Sge]) -> Option<Spot> {
        entries.first().map(|entry| self.regions.spot(entry.key.0, entry.address))
    }
}

fn target(operation: Operation) -> Option<RemoteAddress> {
    match operation {
        Operation::Write(target)
        | Operation::WriteWithImmediate(target, _)
        | Operation::Read(target)
        | Operation::CompareSwap { target, .. }
        | Operation::FetchAdd { target, .. } => Some(target),
        _ => None,
    }
}

fn payload_length(record: &Record) -> usize {
    if let What::Sent(packet) = &record.what { packet.payload.len() } else { 0 }
}
