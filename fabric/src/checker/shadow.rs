//! What the checker knows of one region: who is about to touch its bytes, and who last did.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use muslin::LocalKey;

use super::knowledge::Knowledge;
use super::request::{Request, Running};

pub(super) struct Shadow {
    pub(super) key: LocalKey,
    pub(super) address: u64,
    pub(super) relaxed: bool,
    claims: Vec<Claim>,
    /// How many claims were live at the last sweep.
    swept: usize,
    /// Disjoint ranges by their start, so memory is bounded by the region and not by the run.
    marks: BTreeMap<u64, Mark>,
}

/// A posted request's hold on some bytes.
pub(super) struct Claim {
    pub(super) range: Range<u64>,
    pub(super) request: Rc<Request>,
    /// For a peer's request, the queue pair here that it goes to. `None` for one posted here.
    pub(super) responder: Option<Running>,
}

/// The last write to some bytes, if it was a NIC's or a releasing store.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) end: u64,
    pub(super) writer: Option<Writer>,
    /// What an acquiring load learns here, besides what `writer` carries.
    pub(super) released: Knowledge,
}

#[derive(Clone)]
pub(super) struct Writer {
    pub(super) request: Rc<Request>,
    /// The address that the message's first byte would have.
    pub(super) origin: u64,
    /// Whether this is the result of a read or an atomic that was posted here.
    pub(super) is_result: bool,
    /// The queue pair here that wrote it.
    pub(super) by: Running,
}

impl Claim {
    fn is_live(&self) -> bool {
        let request = &self.request;
        match &self.responder {
            None => !request.reaped.get(),
            // With relaxed ordering, bytes may be on their way after a write has succeeded.
            Some(running) => {
                let succeeded = request.outcome.get() == Some(muslin::CompletionStatus::Success);
                let lagging = succeeded
                    && !request.operation.fetches()
                    && request.placed.get() < request.length;
                running.get() && (request.is_outstanding() || lagging)
            }
        }
    }
}

impl Shadow {
    pub(super) fn new(key: LocalKey, address: u64, relaxed: bool) -> Self {
        Self { key, address, relaxed, claims: Vec::new(), swept: 0, marks: BTreeMap::new() }
    }

    pub(super) fn claim(&mut self, claim: Claim) {
        if self.claims.len() >= 2 * self.swept + 8 {
            self.claims.retain(Claim::is_live);
            self.swept = self.claims.len();
        }
        self.claims.push(claim);
    }

    pub(super) fn claims(&self, range: &Range<u64>) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| overlap(&claim.range, range) && claim.is_live())
    }

    /// The marks that touch `range`, last first.
    pub(super) fn marks(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, &Mark)> {
        let before_end = self.marks.range(..range.end).rev();
        before_end
            .take_while(|(_, mark)| mark.end > range.start)
            .map(|(start, mark)| (*start..mark.end, mark))
    }

    pub(super) fn mark(&mut self, start: u64, mark: Mark) {
        // Buffers are mostly used again whole.
        if let Some(old) = self.marks.get_mut(&start).filter(|old| old.end == mark.end) {
            *old = mark;
            return;
        }
        self.erase(&(start..mark.end));
        self.marks.insert(start, mark);
    }

    pub(super) fn erase(&mut self, range: &Range<u64>) {
        while let Some((&start, mark)) = self.marks.range_mut(..range.end).next_back()
            && mark.end > range.start
        {
            let tail = (mark.end > range.end).then(|| mark.clone());
            if start < range.start {
                mark.end = range.start;
            } else {
                self.marks.remove(&start);
            }
            self.marks.extend(tail.map(|tail| (range.end, tail)));
        }
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
