//! The rules on memory: `buffer-reused`, `read-too-early` and `write-race`.
//!
//! An access and a request race unless the later one knows of the earlier. So an access is judged
//! against the requests before it, and a peer's request against the accesses before it.

use std::ops::Range;

use super::claim::{Claim, Role};
use super::finding::Findings;
use super::knowledge::{Fact, Knowledge};
use super::shadow::{Mark, Shadow, Visit};
use super::{Checker, Finding, Rule};
use crate::memory::Order;
use crate::{Caller, Span, Touch};

impl Checker {
    pub(super) fn on_touch(&mut self, caller: Caller, span: Span, touch: Touch) {
        let Some(shadow) = self.regions.get_mut(span.region()).filter(|_| span.length > 0) else {
            return;
        };
        self.tick += 1;
        let (range, knowledge) = (span.range(), &mut self.knowledge);
        let visit = Visit { touch, caller, stamp: knowledge.stamp(caller, self.tick) };
        if touch == Touch::Acquire {
            return self.on_acquire(visit, span);
        }
        // A thread that has not even heard of a put is not reusing its buffer.
        if shadow.puts.is_none()
            || !shadow.judge_by_puts(&range, &visit, knowledge, &mut self.findings)
        {
            shadow.judge_by_requests(&range, &visit, knowledge, &mut self.findings);
        }
        // A thread that is being unwound may touch anything.
        if !self.findings.muted {
            shadow.visit(&range, visit, knowledge);
        }
        match touch {
            Touch::Write | Touch::RacyWrite => shadow.marks.erase(&range),
            Touch::Release => {
                shadow.marks.set(&range, Mark { writer: None, released: knowledge.clone() });
            }
            _ => {}
        }
    }

    /// Claims `span`, which the NIC admits, for a peer's request. That must have heard of the
    /// accesses after `since`.
    pub(super) fn claim_for_peer(&mut self, span: Span, claim: &Claim, since: u64) {
        let Some(shadow) = self.regions.get_mut(span.region()) else { return };
        let range = span.range();
        if shadow.last_visit > since {
            let unheard_visits = shadow.unheard_visits(&range, &claim.request.carried);
            for (part, visit) in unheard_visits.filter(|(_, visit)| visit.stamp.tick > since) {
                if let Some(rule) = claim.rule_against(visit.touch) {
                    self.findings.add(rule, || unheard(rule, shadow, &part, visit, claim));
                }
            }
        }
        shadow.claim(&range, claim);
    }
}

impl Shadow {
    #[inline(always)]
    pub(super) fn judge_by_requests(
        &self,
        range: &Range<u64>,
        visit: &Visit,
        knowledge: &Knowledge,
        findings: &mut Findings,
    ) {
        let coming = self.open_claims(range, knowledge);
        let coming = coming.filter(|(_, claim)| claim.role != Role::Atomic || claim.is_arriving());
        // What a failed write has left must not be trusted, but may be cleared.
        let come = self.unheard_writes(range, knowledge);
        let come =
            come.filter(|(_, claim)| visit.touch == Touch::Read || !claim.request.is_given_up());
        for (_, claim) in coming.chain(come) {
            if let Some(rule) = claim.rule_against(visit.touch) {
                findings.add(rule, || race(rule, self, range, visit, claim, knowledge));
            }
        }
    }
}

/// The finding for an access that came after the request was posted.
fn race(
    rule: Rule,
    shadow: &Shadow,
    range: &Range<u64>,
    visit: &Visit,
    claim: &Claim,
    knowledge: &Knowledge,
) -> Finding {
    let (request, kind) = (&claim.request, claim.request.kind());
    let holder = match claim.role {
        Role::Source => format!("the {kind} that takes its data from them"),
        Role::Result => format!("the {kind} that fills them"),
        Role::Receive => "the receive that fills them".to_owned(),
        Role::Write => "a peer's write to them".to_owned(),
        Role::Read | Role::Atomic => format!("a peer's {kind} of them"),
    };
    let hint = if request.has_failed() {
        " (it failed, and may have landed in part)"
    } else if claim.is_local() && request.progress.reaped.get() {
        " (another thread has polled it: pass the word through the host's mutex or channel)"
    } else if !request.is_reliable() && request.is_known(Fact::Completed, knowledge) {
        " (on UC and UD, a completion shows only that it was sent)"
    } else if claim.role == Role::Write && request.is_known(Fact::Landed, knowledge) {
        match shadow.order {
            Order::Late if shadow.puts.is_none() => {
                " (with late placement, its completion does not show that)"
            }
            Order::Late => " (in GPU memory, its completion does not show that)",
            _ => " (with relaxed ordering, neither its completion nor a later write shows that)",
        }
    } else if claim.role == Role::Read && request.is_known(Fact::Received, knowledge) {
        " (a request that is not fenced may overtake it)"
    } else {
        ""
    };
    let (bytes, (passive, active)) = (shadow.name(range), verbs(visit.touch));
    let message = format!("{bytes} are {passive} with no word yet that {holder} is over{hint}");
    claim.cite(Finding::new(rule, message).at(visit.caller, active))
}

/// The finding for an access that came first, by luck.
fn unheard(
    rule: Rule,
    shadow: &Shadow,
    part: &Range<u64>,
    visit: &Visit,
    claim: &Claim,
) -> Finding {
    let (bytes, (passive, active)) = (shadow.name(part), verbs(visit.touch));
    let state = if claim.role == Role::Receive { " under a posted receive" } else { "" };
    let message = format!(
        "{bytes} are {passive}{state}, and a peer's {} does not wait to hear of that, so it could \
         have come first",
        claim.request.kind()
    );
    claim.cite(Finding::new(rule, message).at(visit.caller, active))
}

pub(super) fn verbs(touch: Touch) -> (&'static str, &'static str) {
    if touch == Touch::Read { ("read", "reads") } else { ("stored to", "stores") }
}
