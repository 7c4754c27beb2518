//! The puts of kernels, as accesses to GPU memory by the threads that make them.
//!
//! An `ipc` put is nothing more than that. One on `rc` is also a request, which keeps its source.

use std::ops::Range;

use smallvec::SmallVec;

use super::claim::Role;
use super::finding::Findings;
use super::knowledge::{Knowledge, Stamp};
use super::memory::verbs;
use super::ranges::Ranges;
use super::shadow::{Mark, Shadow, Visit};
use super::{Checker, Finding, Rule};
use crate::{Caller, NicId, Span, Touch};

/// The last put of each part, of any that are not ordered with each other.
pub(super) type Puts = Ranges<SmallVec<[Put; 1]>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Put {
    part: Part,
    caller: Caller,
    stamp: Stamp,
}

/// What the bytes are to the put.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Source,
    Target,
    Counter,
}

impl Checker {
    /// A put on either transport reads `source`.
    pub(super) fn take_source(&mut self, caller: Caller, source: Span) {
        let is_taken =
            |shadow: &Shadow| shadow.puts.is_some() && shadow.admits(source, Role::Source);
        if self.regions.get(source.region()).is_some_and(is_taken) {
            self.on_touch(caller, source, Touch::Read);
            self.put(caller, source, Part::Source);
        }
    }

    /// A copy releases nothing, so a flag that it sets teaches nothing.
    pub(super) fn on_copied(&mut self, caller: Caller, source: Span, target: Span) {
        self.take_source(caller, source);
        if let Some(shadow) = self.put(caller, target, Part::Target) {
            shadow.marks.erase(&target.range());
        }
    }

    /// The word keeps what it had released, and the adder learns none of that.
    pub(super) fn on_added(&mut self, caller: Caller, word: Span) {
        self.put(caller, word, Part::Counter);
        let Some(shadow) = self.regions.get_mut(word.region()) else { return };
        let (mut released, mut writer) = (self.knowledge.clone(), None);
        for (part, mark) in shadow.marks.within(&word.range()) {
            mark.teach(&part, &mut released);
            writer = mark.writer.clone().filter(|writer| writer.role == Role::Atomic);
        }
        shadow.marks.set(&word.range(), Mark { writer, released });
    }

    pub(super) fn forget_puts(&mut self, host: NicId) {
        for shadow in self.regions.values_mut() {
            if let Some(puts) = &mut shadow.puts {
                puts.update(&shadow.extent, |puts| puts.retain(|put| put.caller.host != host));
            }
        }
    }

    /// Judges a put against the accesses before it, and keeps it for those after it.
    fn put(&mut self, caller: Caller, span: Span, part: Part) -> Option<&mut Shadow> {
        let shadow = self.regions.get_mut(span.region()).filter(|_| span.length > 0)?;
        self.tick += 1;
        let (range, knowledge) = (span.range(), &mut self.knowledge);
        let put = Put { part, caller, stamp: knowledge.stamp(caller, self.tick) };
        for (bytes, visit) in shadow.unheard_visits(&range, knowledge) {
            put.judge(shadow, &bytes, visit, &mut self.findings);
        }
        if part == Part::Target {
            let store = Visit { touch: Touch::Write, caller, stamp: put.stamp };
            shadow.judge_by_requests(&range, &store, knowledge, &mut self.findings);
        }
        shadow.puts.as_mut()?.update(&range, |puts| {
            puts.retain(|old| old.part != part || !knowledge.has_seen(old.stamp));
            puts.push(put);
        });
        Some(shadow)
    }
}

impl Shadow {
    /// Judges an access against the puts before it. True if it races with one.
    #[cold]
    pub(super) fn judge_by_puts(
        &self,
        range: &Range<u64>,
        visit: &Visit,
        knowledge: &Knowledge,
        findings: &mut Findings,
    ) -> bool {
        let mut races = false;
        for (bytes, puts) in self.puts.iter().flat_map(|puts| puts.within(range)) {
            for put in puts.iter().filter(|put| !knowledge.has_seen(put.stamp)) {
                races |= put.judge(self, &bytes, visit, findings);
            }
        }
        races
    }
}

impl Put {
    /// Neither it nor `visit` knows of the other. True if that breaks a rule.
    fn judge(
        &self,
        shadow: &Shadow,
        bytes: &Range<u64>,
        visit: &Visit,
        findings: &mut Findings,
    ) -> bool {
        let rule = match (visit.touch, self.part) {
            (Touch::Read, Part::Target | Part::Counter) => Rule::ReadTooEarly,
            (Touch::Write, _) | (Touch::Release, Part::Target | Part::Counter) => Rule::WriteRace,
            _ => return false,
        };
        findings.add(rule, || {
            let (other, role) = match self.part {
                Part::Source => ("another thread's put from them", "puts"),
                Part::Target => ("a peer's ipc copy to them", "copies"),
                Part::Counter => ("a peer's ipc addition to them", "adds"),
            };
            let (bytes, (passive, active)) = (shadow.name(bytes), verbs(visit.touch));
            let message = format!("{bytes} are {passive}, and nothing orders that with {other}");
            Finding::new(rule, message).at(visit.caller, active).at(self.caller, role)
        });
        true
    }
}
