//! How the threads of a warp or a block make one call together. Its first thread leads.
//!
//! The leader waits for all to arrive, and they wait for its answer. So the simulator's checker
//! sees just the order that a barrier gives.

use std::ops::Range;
use std::sync::Mutex;

use muslin::backend::Tally;
use muslin::{Backend, Status};

use super::roster::{Call, Doing, Scope, WARP_SIZE};
use super::tally::tally;
use super::{Outcome, Thread};
use crate::lock;

/// What the leader tells the others.
#[derive(Clone)]
pub(super) struct Answer {
    pub(super) outcome: Outcome,
    /// Those of a send that is in progress.
    pub(super) slots: Range<u64>,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, slots: 0..0 }
    }
}

/// The work is not a closure, because that would lose the caller's line.
pub(super) enum Turn<'a> {
    Lead(Lead<'a>),
    Over(Answer),
}

#[must_use]
pub(super) struct Lead<'a>(Option<&'a Meeting>);

pub(super) struct Meeting {
    state: Mutex<State>,
    /// These count on from round to round.
    arrivals: Box<dyn Tally>,
    answers: Box<dyn Tally>,
}

struct State {
    /// That of the first to arrive, and how many have made the same.
    call: Option<(Call, usize)>,
    /// Counts from 1.
    round: u64,
    answer: Answer,
}

impl Meeting {
    pub(super) fn new(host: &impl Backend) -> Self {
        let state = State { call: None, round: 1, answer: Outcome::Ok.into() };
        Self { state: state.into(), arrivals: tally(host), answers: tally(host) }
    }

    /// Ends every wait, now and later, since the kernel is aborted.
    #[track_caller]
    pub(super) fn interrupt(&self) {
        self.arrivals.add(u64::MAX);
        self.answers.add(u64::MAX);
    }
}

impl Lead<'_> {
    pub(super) fn alone() -> Self {
        Self(None)
    }

    #[track_caller]
    pub(super) fn finish(self, answer: Answer) -> Answer {
        if let Some(meeting) = self.0 {
            let mut state = lock(&meeting.state);
            *state = State { call: None, round: state.round + 1, answer: answer.clone() };
            drop(state);
            meeting.answers.add(1);
        }
        answer
    }
}

impl<B: Backend> Thread<B> {
    /// A thread whose call differs is not counted, so its group never meets. The roster tells.
    #[track_caller]
    pub(super) fn meet(&self, call: Call) -> Turn<'_> {
        let (grid, thread) = (&self.grid, self.id.thread);
        let block = &grid.blocks[self.block_index()];
        let meeting = match call.scope {
            Scope::Warp => &block.warps[(thread / WARP_SIZE) as usize],
            Scope::Block => &block.whole,
        };
        let (members, place) = (call.scope.members(thread, grid.block_size), self.place());

        let mut state = lock(&meeting.state);
        let (first, count) = state.call.get_or_insert((call, 0));
        let agrees = *first == call;
        *count += usize::from(agrees);
        let has_diverged = if *count == members.len() {
            block.roster.resume(members.clone());
            false
        } else {
            block.roster.stop(thread, Doing::Waiting(call), place)
        };
        let round = state.round;
        drop(state);

        if has_diverged {
            grid.abort_if_diverged(block);
        }
        meeting.arrivals.add(agrees.into());
        if thread == members.start {
            meeting.arrivals.wait_for(round * members.len() as u64);
            if !grid.is_aborted() {
                return Turn::Lead(Lead(Some(meeting)));
            }
        } else {
            meeting.answers.wait_for(round);
        }
        grid.stop_if_aborted();
        // Only a thread that is unwinding already gets here in an aborted kernel.
        if grid.is_aborted() && std::thread::panicking() {
            return Turn::Over(Outcome::Failed(Status::Canceled).into());
        }
        Turn::Over(lock(&meeting.state).answer.clone())
    }
}
