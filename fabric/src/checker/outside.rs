//! Checking programs that are seen only through their verbs, as under `muslin run`.
//!
//! Their loads, stores, locks and sockets are out of sight, so what one of them could know is not
//! tracked. Whatever any has polled counts as known to all. What has happened but was not polled
//! may be known too, and a finding that rests on that is doubtful.

use muslin::LocalKey;

use super::{Checker, Finding, Rule};
use crate::packet::Packet;
use crate::{Fabric, NicId, psn};

/// Compares what the NIC reads of a request's source with what was there at the post.
pub trait SourceWatch {
    /// Takes the bytes of each packet in turn. It has a verdict after the last.
    fn read(&mut self, bytes: &[u8]) -> Option<Tampering>;
}

/// Whether a program stored to a source after posting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tampering {
    Unseen,
    Seen,
}

pub(super) struct Watch {
    source: Box<dyn SourceWatch>,
    /// That of the first packet that has not been sent yet, once one has.
    next_psn: Option<u32>,
}

impl Watch {
    pub(super) fn new(source: Box<dyn SourceWatch>) -> Box<Self> {
        Box::new(Self { source, next_psn: None })
    }
}

impl Checker {
    /// A resent packet is not looked at: its first copy may have landed, and been answered.
    pub(super) fn on_sent(&mut self, packet: &Packet) {
        let Some(request) = packet.tag.0.as_ref().filter(|_| !packet.body.is_response()) else {
            return;
        };
        let Some(mut watch) = request.progress.watch.take() else { return };
        let mut verdict = None;
        if watch.next_psn.is_none_or(|next| next == packet.psn) {
            watch.next_psn = Some(psn::add(packet.psn, 1));
            verdict = watch.source.read(packet.payload());
        }
        match verdict {
            None => request.progress.watch.set(Some(watch)),
            Some(Tampering::Unseen) => {}
            Some(Tampering::Seen) => self.findings.add(Rule::BufferReused, || {
                let (kind, length) = (request.kind(), request.length);
                let message = format!(
                    "the {length} bytes of a {kind} changed between its post and the NIC's reading them"
                );
                // A counter that is written out whole, again and again, may move on meanwhile.
                let may_be_counter = !request.is_send() && length <= 8;
                let finding = Finding::new(Rule::BufferReused, message).doubtful_if(may_be_counter);
                finding.at(request.caller, request.role())
            }),
        }
    }
}

impl Fabric {
    pub fn start_checking_from_outside(&mut self) {
        self.start_checking();
        self.with_checker(|checker| checker.is_outside = true);
    }

    /// Gives the watch for the next send that is posted, or says that it has none.
    pub fn watch_next_send(&mut self, watch: Option<Box<dyn SourceWatch>>) {
        self.with_checker(|checker| checker.next_watch = watch);
    }

    /// Says that the caller is about to deregister a region. The NIC may go on working before it
    /// does, but the program is judged by how things stand now.
    pub fn foresee_deregistration(&mut self, nic: NicId, key: LocalKey) {
        if let Some(caller) = self.hardware.observers.caller {
            self.with_checker(|checker| checker.suspect_by_events(caller, nic, key));
        }
    }
}
