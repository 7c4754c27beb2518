//! The rule `deregistered-in-flight`.
//!
//! A program may deregister on its way out, and destroy the queue pair next. So a region that goes
//! under a request is only a suspicion, until the program shows that it still cares.

use std::ops::Range;

use muslin::{CompletionStatus, LocalKey};

use super::claim::{Claim, Role};
use super::knowledge::Fact;
use super::shadow::Shadow;
use super::{Checker, Finding, Rule};
use crate::memory::Order;
use crate::{Caller, NicId, QueuePairId};

pub(super) struct Suspicion {
    key: LocalKey,
    by: Caller,
    claim: Claim,
    range: Range<u64>,
    is_doubtful: bool,
}

impl Suspicion {
    fn is_about(&self, id: QueuePairId) -> bool {
        self.claim.through.pair.id == id
    }

    fn did_harm(&self) -> bool {
        use CompletionStatus::{LocalProtection, RemoteAccess, RemoteOperation};
        let outcome = self.claim.request.progress.outcome.get();
        matches!(outcome, Some(LocalProtection | RemoteAccess | RemoteOperation))
    }

    fn finding(&self) -> Finding {
        let whose = if self.claim.is_local() { "a" } else { "a peer's" };
        let (key, kind) = (self.key, self.claim.request.kind());
        let message = format!("lkey={key} is deregistered while {whose} {kind} may still need it");
        let finding = Finding::new(Rule::DeregisteredInFlight, message).at(self.by, "deregisters");
        self.claim.cite(finding.doubtful_if(self.is_doubtful))
    }
}

/// One for each direction of a queue pair is enough to name the mistake.
fn keep(suspicions: &mut Vec<Suspicion>, new: Suspicion) {
    let is_alike = |old: &Suspicion| {
        old.is_about(new.claim.through.pair.id) && old.claim.is_local() == new.claim.is_local()
    };
    match suspicions.iter().position(is_alike) {
        Some(old) if new.is_doubtful && !suspicions[old].is_doubtful => return,
        Some(old) => drop(suspicions.remove(old)),
        None => {}
    }
    suspicions.push(new);
}

impl Checker {
    pub(super) fn on_deregistered(&mut self, caller: Option<Caller>, nic: NicId, key: LocalKey) {
        let Some(shadow) = self.regions.remove((nic, key.0 >> 8)) else { return };
        let Some(by) = caller.filter(|_| !self.findings.muted) else { return };
        shadow.deregistered_by.set(caller);
        if !self.is_outside {
            self.suspect_by_knowledge(by, &shadow);
        }
    }

    fn suspect_by_knowledge(&mut self, by: Caller, shadow: &Shadow) {
        // The last owner of an `Arc` may rely on what the others knew, and the checker cannot see
        // that. Nor can it see what racy reads have shown. Then only what has happened counts.
        let goes_by_events = by.in_drop || shadow.has_racy_reads;
        let claims = shadow.open_claims(&shadow.extent, &self.knowledge);
        for (range, claim) in claims.chain(shadow.unheard_writes(&shadow.extent, &self.knowledge)) {
            let request = &claim.request;
            let is_in_flight = match claim.role {
                Role::Source | Role::Result => !request.progress.reaped.get(),
                _ if request.is_given_up() => false,
                _ => !goes_by_events || (request.is_outstanding() && claim.is_arriving()),
            };
            if is_in_flight && !claim.is_over(&self.knowledge, &range, Order::Plain) {
                let (key, claim) = (shadow.key, claim.clone());
                keep(&mut self.suspicions, Suspicion { key, by, claim, range, is_doubtful: false });
            }
        }
    }

    /// A program cannot know of what has yet to happen. Of what has, it may know by any means.
    pub(super) fn suspect_by_events(&mut self, by: Caller, nic: NicId, key: LocalKey) {
        let Some(shadow) = self.regions.get((nic, key.0 >> 8)) else { return };
        for (range, claim) in shadow.claims(&shadow.extent) {
            let request = &claim.request;
            let is_under_way = request.is_outstanding() && claim.is_arriving();
            let is_unpolled =
                claim.is_local() && request.signaled && !request.progress.reaped.get();
            // A process that is shutting down need not care what its peer still wants.
            let is_own = request.caller.is_some_and(|poster| poster.thread == by.thread);
            if is_under_way || is_unpolled {
                let (claim, is_doubtful) = (claim.clone(), !(is_under_way && is_own));
                keep(&mut self.suspicions, Suspicion { key, by, claim, range, is_doubtful });
            }
        }
    }

    /// The running thread has learnt something. If that is a request's end, it was waiting for it.
    #[inline]
    pub(super) fn review_suspicions(&mut self, caller: Caller) {
        if !self.suspicions.is_empty() {
            let knowledge = self.knowledge.clone();
            self.confirm_suspicions(|Suspicion { by, claim, range, .. }| {
                let has_ended = claim.request.is_known(Fact::Completed, &knowledge);
                (by.host == caller.host || by.is_outside())
                    && (has_ended || claim.is_over(&knowledge, range, Order::Plain))
            });
        }
    }

    /// The program posts to this queue pair again.
    #[inline]
    pub(super) fn review_suspicions_of(&mut self, id: QueuePairId) {
        if !self.suspicions.is_empty() {
            self.confirm_suspicions(|it| it.is_about(id) && (it.claim.is_local() || it.did_harm()));
        }
    }

    /// The world is stuck, perhaps for want of a request that failed.
    pub(super) fn review_harmful_suspicions(&mut self) {
        self.confirm_suspicions(Suspicion::did_harm);
    }

    /// The program is tearing this queue pair down, and may do that in any order.
    pub(super) fn drop_suspicions(&mut self, id: QueuePairId) {
        self.suspicions.retain(|suspicion| !suspicion.is_about(id));
    }

    fn confirm_suspicions(&mut self, holds: impl Fn(&Suspicion) -> bool) {
        for suspicion in self.suspicions.extract_if(.., |suspicion| holds(suspicion)) {
            self.findings.add(Rule::DeregisteredInFlight, || suspicion.finding());
        }
    }

    pub(super) fn report_orphaned_receive(
        &mut self,
        by: Caller,
        posted_by: Option<Caller>,
        id: QueuePairId,
    ) {
        let number = self.connections[id].life.pair.number;
        self.findings.add(Rule::DeregisteredInFlight, || {
            let message =
                "a region is deregistered under a receive, which fails as a message comes";
            let finding = Finding::new(Rule::DeregisteredInFlight, message).at(by, "deregisters");
            finding.at(posted_by, format!("posts the receive on qp={number}"))
        });
    }
}
