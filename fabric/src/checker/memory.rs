//! The rules on memory: `buffer-reused`, `read-too-early`, `write-race`, and how flags pass
//! knowledge on.

use std::ops::Range;
use std::rc::Rc;

use muslin::{CompletionStatus, Operation};

use super::knowledge::{Facts, Knowledge, Position};
use super::request::{Request, Running};
use super::shadow::{Mark, Shadow, Writer};
use super::{Checker, Finding, Rule};
use crate::{Caller, NicId, Span, Touch};

impl Span {
    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.length)
    }

    /// Both keys of a region start with its index.
    pub(super) fn region(&self) -> (NicId, u32) {
        (self.nic, self.key >> 8)
    }
}

impl Checker {
    pub(super) fn on_touch(&mut self, caller: Option<Caller>, span: Span, touch: Touch) {
        let Some(shadow) = self.regions.get_mut(&span.region()).filter(|_| span.length > 0) else {
            return;
        };
        let (range, knowledge) = (span.range(), &mut self.knowledge);
        let broken = match touch {
            Touch::Read => {
                check_read(shadow, &range, knowledge).map(|request| (Rule::ReadTooEarly, request))
            }
            Touch::Write => check_store(shadow, &range, knowledge, false),
            Touch::Release => check_store(shadow, &range, knowledge, true),
            Touch::RacyRead | Touch::RacyWrite => None,
            Touch::Acquire => {
                acquire(shadow, &range, knowledge, self.places_in_order);
                None
            }
        };
        let finding =
            broken.map(|(rule, request)| describe(rule, shadow, &range, &request, caller));
        match touch {
            Touch::Write | Touch::RacyWrite => shadow.erase(&range),
            Touch::Release => {
                shadow.mark(
                    range.start,
                    Mark { end: range.end, writer: None, released: knowledge.clone() },
                );
            }
            _ => {}
        }
        self.report_if(finding);
    }

    pub(super) fn on_placed(
        &mut self,
        request: &Rc<Request>,
        span: Span,
        offset: u32,
        by: Running,
        is_result: bool,
    ) {
        let Some(shadow) = self.regions.get_mut(&span.region()) else { return };
        let range = span.range();
        // An atomic keeps what the word had released, so a counter releases for all who added.
        let continues = request.is_atomic() && !is_result;
        let released =
            if continues { request.fetched.borrow().clone() } else { Knowledge::default() };
        request.placed.set(request.placed.get() + span.length);
        let origin = span.address.wrapping_sub(offset.into());
        let writer = Writer { request: Rc::clone(request), origin, is_result, by };
        shadow.mark(range.start, Mark { end: range.end, writer: Some(writer), released });
    }

    /// A read or an atomic acquires what it fetches, for whoever polls its completion.
    pub(super) fn on_fetched(&mut self, request: &Request, span: Span) {
        if let Some(shadow) = self.regions.get(&span.region()) {
            let mut fetched = request.fetched.borrow_mut();
            for (_, mark) in shadow.marks(&span.range()) {
                learn_from(mark, &mut fetched, 0);
            }
        }
    }
}

/// The request whose bytes, there or on their way, this read may not rely on.
fn check_read(shadow: &Shadow, range: &Range<u64>, knowledge: &Knowledge) -> Option<Rc<Request>> {
    let coming = shadow.claims(range).find(|claim| {
        let request = &claim.request;
        match claim.responder {
            None => request.operation.fetches() && request.owns_local_memory(knowledge),
            Some(_) if matches!(request.operation, Operation::Read(_)) => false,
            Some(_) => {
                let bytes = range.end.min(claim.range.end) - claim.range.start;
                !request.has_landed(knowledge, bytes as u32, shadow.relaxed)
            }
        }
    });
    let coming = coming.map(|claim| &claim.request);
    coming.or_else(|| unordered_writers(shadow, range, knowledge).next()).cloned()
}

fn unordered_writers<'a>(
    shadow: &'a Shadow,
    range: &'a Range<u64>,
    knowledge: &'a Knowledge,
) -> impl Iterator<Item = &'a Rc<Request>> {
    shadow.marks(range).filter_map(move |(marked, mark)| {
        let Writer { request, origin, is_result, by } = mark.writer.as_ref()?;
        let ordered = if *is_result {
            request.acquired.get() || request.has_completed(knowledge)
        } else {
            let bytes = range.end.min(marked.end).wrapping_sub(*origin);
            request.has_landed(knowledge, bytes as u32, shadow.relaxed)
        };
        (by.get() && !ordered).then_some(request)
    })
}

fn check_store(
    shadow: &Shadow,
    range: &Range<u64>,
    knowledge: &Knowledge,
    releases: bool,
) -> Option<(Rule, Rc<Request>)> {
    for claim in shadow.claims(range) {
        let request = &claim.request;
        let rule = match (&claim.responder, request.operation) {
            // A counter that is written out whole, again and again, may move on meanwhile. The
            // peer may then see the newer value, and with it what this thread knows.
            (None, Operation::Write(_))
                if releases && claim.range == *range && request.length == 8 =>
            {
                request.carried.borrow_mut().join(knowledge);
                continue;
            }
            (None, _) if request.owns_local_memory(knowledge) => Rule::BufferReused,
            (None, _) => continue,
            // A word is read whole, so publishing one is no race.
            (Some(_), Operation::Read(_)) if releases => continue,
            (Some(_), Operation::Read(_)) => Rule::WriteRace,
            (Some(_), _) => {
                let bytes = range.end.min(claim.range.end) - claim.range.start;
                if request.has_landed(knowledge, bytes as u32, shadow.relaxed) {
                    continue;
                }
                Rule::WriteRace
            }
        };
        return Some((rule, Rc::clone(request)));
    }
    // A send has no claim, since nobody knows which receive it will take.
    let mut arriving =
        unordered_writers(shadow, range, knowledge).filter(|request| request.is_outstanding());
    arriving.next().map(|request| (Rule::WriteRace, Rc::clone(request)))
}

fn acquire(shadow: &Shadow, word: &Range<u64>, knowledge: &mut Knowledge, places_in_order: bool) {
    for (marked, mark) in shadow.marks(word) {
        let mut bytes = 0;
        if let Some(Writer { request, origin, .. }) = &mark.writer {
            let seen = word.end.min(marked.end) - word.start.max(marked.start);
            if seen == request.length {
                request.acquired.set(true);
            }
            if places_in_order {
                bytes = word.end.min(marked.end).wrapping_sub(*origin) as u32;
            }
        }
        learn_from(mark, knowledge, bytes);
    }
}

/// Learns what seeing a mark's bytes proves, given that the first `bytes` of its message are there.
fn learn_from(mark: &Mark, knowledge: &mut Knowledge, bytes: u32) {
    knowledge.join(&mark.released);
    let Some(Writer { request, is_result: false, .. }) = &mark.writer else { return };
    knowledge.join(&request.carried.borrow());
    let facts = if request.is_atomic() {
        Facts { flushed: request.sequence, ..Facts::default() }
    } else {
        Facts { landed: Position { request: request.sequence, bytes }, ..Facts::default() }
    };
    knowledge.learn(request.pair, facts);
}

fn describe(
    rule: Rule,
    shadow: &Shadow,
    range: &Range<u64>,
    request: &Request,
    caller: Option<Caller>,
) -> Finding {
    let (start, end, kind) =
        (range.start - shadow.address, range.end - shadow.address, request.kind());
    let bytes = format!("bytes {start}..{end} of lkey={}", shadow.key);
    let (message, role) = match rule {
        Rule::BufferReused => {
            (format!("{bytes} are stored to while a {kind} still owns some of them"), "stores")
        }
        Rule::WriteRace => (
            format!("{bytes} are stored to while a peer's {kind} of them is outstanding"),
            "stores",
        ),
        _ => {
            let why = match request.outcome.get() {
                Some(CompletionStatus::Success)
                    if shadow.relaxed && !request.operation.fetches() =>
                {
                    " (the region has relaxed ordering)"
                }
                None | Some(CompletionStatus::Success) => "",
                Some(_) => " (it failed, and may have landed in part)",
            };
            (
                format!(
                    "{bytes} are read, but nothing says that a {kind} to them is complete{why}"
                ),
                "reads",
            )
        }
    };
    Finding::new(rule, message).at(caller, role).at(request.caller, request.role())
}
