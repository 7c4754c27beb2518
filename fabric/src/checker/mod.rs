//! Reports misuse, even in a run that happened to give the right answer.
//!
//! It asks what a thread could know, not what has happened. Polling a completion or acquiring a
//! flag teaches a thread facts about a queue pair, and messages, locks and flags pass them on. An
//! access is judged against those facts, so its verdict does not hang on a lucky schedule.

mod finding;
mod knowledge;
mod lifetime;
mod memory;
mod queues;
mod request;
mod shadow;

use std::rc::Rc;

use muslin::{Access, Errno};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::observe::Observation;
use crate::queue_pair::Slot;
use crate::{Caller, Fabric, NicId, QueueId, QueuePairId};
use queues::{Connection, Queue};
use shadow::Shadow;

pub use finding::{Finding, Place, Rule};
pub use knowledge::Knowledge;
pub(crate) use request::Tag;

/// One mistake often has many echoes, and only the first few help.
const FINDINGS_MAX: usize = 16;

#[derive(Default)]
pub(crate) struct Checker {
    places_in_order: bool,
    allowed: Vec<Rule>,
    /// Set while threads are unwound, when nothing that they do is their program's fault.
    muted: bool,
    /// That of the thread which is running.
    knowledge: Knowledge,
    regions: FxHashMap<(NicId, u32), Shadow>,
    connections: SecondaryMap<QueuePairId, Connection>,
    queues: SecondaryMap<QueueId, Queue>,
    serials: u32,
    findings: Vec<Finding>,
    recorded: usize,
}

impl Checker {
    /// The findings that have come since this was last asked.
    pub(crate) fn unrecorded(&mut self) -> &[Finding] {
        &self.findings[std::mem::replace(&mut self.recorded, self.findings.len())..]
    }

    pub(crate) fn observe(&mut self, caller: Option<Caller>, seen: &Observation<'_>) {
        match *seen {
            Observation::Registered { nic, local, address, access, .. } => {
                let relaxed = access.contains(Access::RELAXED_ORDERING);
                self.regions.insert((nic, local.0 >> 8), Shadow::new(local, address, relaxed));
            }
            Observation::Deregistered { nic, key } => self.on_deregistered(caller, nic, key),
            Observation::QueueCreated { id, name, capacity } => {
                self.queues.insert(id, Queue { name, capacity, created_by: caller, promised: 0 });
            }
            Observation::QueueDestroyed(id) => drop(self.queues.remove(id)),
            Observation::Overrun(id) => self.on_overrun(id),
            Observation::Created { pair, send_completions, signal_all } => {
                self.serials += 1;
                let connection = Connection::new(pair, self.serials, send_completions, signal_all);
                self.connections.insert(pair.id, connection);
            }
            Observation::Aimed { pair, peer, mtu } => self.on_aimed(caller, pair.id, peer, mtu),
            Observation::Moved { pair, state } => self.on_moved(caller, pair.id, state),
            Observation::Destroyed(pair) => {
                self.on_moved(caller, pair.id, muslin::QueuePairState::Reset);
                self.connections.remove(pair.id);
            }
            Observation::PostedSend { pair, work } => {
                if let Some(request) = &work.tag.0 {
                    self.on_posted(pair.id, work, request);
                }
            }
            Observation::SendRefused { pair, errno: Errno::ENOMEM } => {
                self.on_send_queue_full(caller, pair.id)
            }
            Observation::Finished { tag: Tag(Some(request)), status } => {
                self.on_finished(request, status)
            }
            Observation::Placed { by, tag: Tag(Some(request)), span, offset, is_result } => {
                let by = Rc::clone(&self.connections[by].running);
                self.on_placed(request, span, offset, by, is_result);
            }
            Observation::Fetched { tag: Tag(Some(request)), span } => {
                self.on_fetched(request, span)
            }
            Observation::Polled { entry, .. } => match (&entry.tag.0, entry.slot) {
                (Some(request), Slot::Send(_)) => self.on_polled_send(entry.queue_pair, request),
                (Some(message), Slot::Receive(_)) => self.on_polled_receive(message),
                (None, _) => {}
            },
            Observation::Touched { span, touch } => self.on_touch(caller, span, touch),
            _ => {}
        }
    }

    fn report_if(&mut self, finding: Option<Finding>) {
        if let Some(finding) = finding {
            self.report(finding);
        }
    }

    #[cold]
    fn report(&mut self, finding: Finding) {
        if !self.muted
            && !self.allowed.contains(&finding.rule)
            && self.findings.len() < FINDINGS_MAX
            && !self.findings.iter().any(|earlier| finding.repeats(earlier))
        {
            self.findings.push(finding);
        }
    }
}

impl Fabric {
    /// Turns the checker on. It must see every object from its creation.
    pub fn start_checking(&mut self) {
        let places_in_order = !self.profile().reorders_placement;
        self.hardware.observers.checker =
            Some(Box::new(Checker { places_in_order, ..Checker::default() }));
    }

    pub fn stop_checking(&mut self) {
        self.hardware.observers.checker = None;
    }

    pub fn allow(&mut self, rule: Rule) {
        self.with_checker(|checker| checker.allowed.push(rule));
    }

    #[inline]
    pub fn mute_checker(&mut self, muted: bool) {
        self.with_checker(|checker| checker.muted = muted);
    }

    /// Exchanges the running thread's knowledge with `other`, as threads switch.
    #[inline]
    pub fn swap_knowledge(&mut self, other: &mut Knowledge) {
        self.with_checker(|checker| std::mem::swap(&mut checker.knowledge, other));
    }

    /// What the running thread knows, to pass on.
    #[inline]
    pub fn knowledge(&mut self) -> Knowledge {
        self.with_checker(|checker| checker.knowledge.clone()).unwrap_or_default()
    }

    /// Teaches the running thread.
    #[inline]
    pub fn learn(&mut self, knowledge: &Knowledge) {
        self.with_checker(|checker| checker.knowledge.join(knowledge));
    }

    /// Adds a finding that only the driver can make.
    pub fn report(&mut self, finding: Finding) {
        self.with_checker(|checker| checker.report(finding));
        self.hardware.record_findings();
    }

    /// Reports what only a stuck world shows: messages that will never find a receive, and regions
    /// that went under a request of a connection which is still in use.
    pub fn report_stalls(&mut self) {
        let waiting: Vec<_> = self.stalls().filter(|stall| stall.lacks_receive).collect();
        self.with_checker(|checker| {
            let suspicions = checker
                .connections
                .values_mut()
                .filter_map(|connection| connection.suspicion.take());
            for finding in suspicions.collect::<Vec<_>>() {
                checker.report(finding);
            }
            for stall in waiting {
                let connection = &checker.connections[stall.id];
                let Some(request) =
                    connection.unreaped.iter().find(|request| request.is_outstanding())
                else {
                    continue;
                };
                let peer = connection.peer.and_then(|peer| checker.connections.get(peer));
                let message =
                    format!("a {} waits for ever for the peer to post a receive", request.kind());
                let finding = Finding::new(Rule::ReceiverNotReady, message)
                    .at(request.caller, request.role());
                checker.report(finding.at(peer.and_then(|peer| peer.aimed_by), "connects"));
            }
        });
        self.hardware.record_findings();
    }

    pub fn has_findings(&self) -> bool {
        self.hardware.observers.checker.as_ref().is_some_and(|checker| !checker.findings.is_empty())
    }

    /// Hands over the findings so far.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.with_checker(|checker| {
            checker.recorded = 0;
            std::mem::take(&mut checker.findings)
        })
        .unwrap_or_default()
    }

    #[inline]
    fn with_checker<R>(&mut self, body: impl FnOnce(&mut Checker) -> R) -> Option<R> {
        self.hardware.observers.checker.as_deref_mut().map(body)
    }
}
