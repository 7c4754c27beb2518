//! Keeps the latest observations as records.

use std::collections::VecDeque;

use super::{Record, Trace, What};
use crate::memory::total_length;
use crate::observe::Observation;
use crate::queue_pair::Source;
use crate::{Caller, Fault, NicId, Time};

/// With full packets this is about 400 MiB, and usually far less.
const RECORDS_MAX: usize = 200_000;

#[derive(Default)]
pub(crate) struct Recorder {
    records: VecDeque<Record>,
    omitted: u64,
    pub(crate) held: bool,
}

impl Recorder {
    pub(crate) fn trace(&self, hosts: Vec<String>) -> Trace {
        Trace { hosts, records: self.records.iter().cloned().collect(), omitted: self.omitted }
    }

    pub(crate) fn push(&mut self, record: Record) {
        if self.held {
            return;
        }
        if self.records.len() == RECORDS_MAX {
            self.records.pop_front();
            self.omitted += 1;
        }
        self.records.push_back(record);
    }

    pub(crate) fn observe(&mut self, time: Time, caller: Option<Caller>, seen: &Observation<'_>) {
        let (host, what) = match *seen {
            Observation::Registered { nic, local, remote, length, .. } => {
                (nic, What::Registered { local, remote, length })
            }
            Observation::Deregistered { nic, key } => (nic, What::Deregistered(key)),
            Observation::Moved { pair, state } => {
                (pair.nic, What::Moved { queue_pair: pair.number, state })
            }
            Observation::Destroyed(pair) => (pair.nic, What::Destroyed(pair.number)),
            Observation::PostedSend { pair, work } => (
                pair.nic,
                What::PostedSend {
                    queue_pair: pair.number,
                    id: work.id,
                    operation: work.operation,
                    length: work.length,
                    signaled: work.signaled,
                    fenced: work.fenced,
                    inline: matches!(work.source, Source::Inline(_)),
                },
            ),
            Observation::PostedReceive { pair, id, entries } => (
                pair.nic,
                What::PostedReceive { queue_pair: pair.number, id, length: total_length(entries) },
            ),
            Observation::SendRefused { pair, errno } => {
                (pair.nic, What::SendRefused { queue_pair: pair.number, errno })
            }
            Observation::Sent { from, packet } => {
                (packet.source.nic, What::Sent { from, packet: Box::new(packet.for_record()) })
            }
            Observation::Lost(packet) => (packet.source.nic, What::Lost { serial: packet.serial }),
            Observation::Arrived { packet, accepted } => {
                (packet.destination.nic, What::Arrived { serial: packet.serial, accepted })
            }
            Observation::Completed { nic, completion } => {
                (nic, What::Completed((*completion).into()))
            }
            Observation::Polled { nic, entry } => (nic, What::Polled(entry.completion.into())),
            Observation::Raised { nic, event } => (nic, What::Raised(event)),
            Observation::Fault { fault, ended } => {
                let what = What::Fault { fault: fault.clone(), ended };
                return self.push(Record { time, host: host_of(fault), caller, what });
            }
            _ => return,
        };
        let by_nic = matches!(what, What::Completed(_) | What::Raised(_));
        self.push(Record { time, host: Some(host), caller: caller.filter(|_| !by_nic), what });
    }
}

fn host_of(fault: &Fault<NicId>) -> Option<NicId> {
    match fault {
        Fault::Packet { packet, .. } => packet.from,
        Fault::Outage { outage, .. } => outage.host().copied(),
        Fault::Call { host, .. } => Some(*host),
    }
}
