//! The rule `deregistered-in-flight`.
//!
//! A program may deregister on its way out, and destroy the queue pair next. So a region that goes
//! under a request is only a suspicion, until the program shows that it still cares.

use std::ops::Range;

use muslin::{CompletionStatus, LocalKey};

use super::claim::{Claim, Role};
use super::knowledge::Fact;
use super::{Checker, Finding, Rule};
use crate::memory::Order;
use crate::{Caller, NicId, QueuePairId};

pub(super) struct Suspicion {
    key: LocalKey,
    by: Caller,
    claim: Claim,
    range: Range<u64>,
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
        self.claim
            .cite(Finding::new(Rule::DeregisteredInFlight, message).at(self.by, "deregisters"))
    }
}

impl Checker {
    pub(super) fn on_deregistered(&mut self, caller: Option<Caller>, nic: NicId, key: LocalKey) {
        let Some(shadow) = self.regions.remove(&(nic, key.0 >> 8)) else { return };
        let Some(by) = caller.filter(|_| !self.findings.muted) else { return };
        shadow.deregistered_by.set(caller);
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
                // One for each direction of a queue pair is enough to name the mistake.
                self.suspicions.retain(|old| {
                    !old.is_about(claim.through.pair.id) || old.claim.is_local() != claim.is_local()
                });
                self.suspicions.push(Suspicion { key, by, claim: claim.clone(), range });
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
                by.host == caller.host
                    && (has_ended || claim.is_over(&knowledge, range, Order::Plain))
            });
        }
    }

    /// The program posts to this queue pair again.
    pub(super) fn review_suspicions_of(&mut self, id: QueuePairId) {
        self.confirm_suspicions(|it| it.is_about(id) && (it.claim.is_local() || it.did_harm()));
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
