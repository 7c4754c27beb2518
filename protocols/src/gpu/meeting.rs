//! How the threads of a warp or a block make one call together. The last to arrive leads.
//!
//! Each group has a lock of its own, so that the simulator's checker sees order only within it.

use std::ops::Range;

use muslin::prelude::*;

use super::roster::{Call, Doing, Scope, WARP_SIZE};
use super::{Outcome, Thread};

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
pub(super) enum Turn<'a, B: Backend> {
    Lead(Lead<'a, B>),
    Over(Answer),
}

#[must_use]
pub(super) struct Lead<'a, B: Backend>(Option<&'a Meeting<B>>);

pub(super) struct Meeting<B: Backend> {
    state: B::Mutex<State>,
    over: B::Condvar,
}

struct State {
    /// That of the first to arrive, and how many have made the same.
    call: Option<(Call, usize)>,
    round: u64,
    answer: Answer,
}

impl<B: Backend> Meeting<B> {
    pub(super) fn new(host: &B) -> Self {
        let state = State { call: None, round: 0, answer: Outcome::Ok.into() };
        Self { state: host.mutex(state), over: host.condvar() }
    }

    /// Has those who wait look whether the kernel is aborted.
    #[track_caller]
    pub(super) fn interrupt(&self) {
        let _state = self.state.lock();
        self.over.notify_all();
    }
}

impl<B: Backend> Lead<'_, B> {
    pub(super) fn alone() -> Self {
        Self(None)
    }

    #[track_caller]
    pub(super) fn finish(self, answer: Answer) -> Answer {
        if let Some(meeting) = self.0 {
            let mut state = meeting.state.lock();
            *state = State { call: None, round: state.round + 1, answer: answer.clone() };
            meeting.over.notify_all();
        }
        answer
    }
}

impl<B: Backend> Thread<B> {
    /// A thread whose call differs is not counted, so its group never meets. The roster tells.
    #[track_caller]
    pub(super) fn meet(&self, call: Call) -> Turn<'_, B> {
        let (grid, thread) = (&self.grid, self.id.thread);
        let block = &grid.blocks[self.block_index()];
        let meeting = match call.scope {
            Scope::Warp => &block.warps[(thread / WARP_SIZE) as usize],
            Scope::Block => &block.whole,
        };
        let members = call.scope.members(thread, grid.block_size);

        let mut state = meeting.state.lock();
        let (first, count) = state.call.get_or_insert((call, 0));
        *count += usize::from(*first == call);
        if *count == members.len() {
            block.roster.resume(members);
            return Turn::Lead(Lead(Some(meeting)));
        }
        let place = match grid.host.simulator() {
            Some(simulator) => Some(simulator.here()),
            None => None,
        };
        if block.roster.stop(thread, Doing::Waiting(call), place) {
            drop(state);
            grid.abort_if_diverged(block);
            state = meeting.state.lock();
        }
        let round = state.round;
        while state.round == round && !grid.is_aborted() {
            state = meeting.over.wait(state);
        }
        let answer = state.answer.clone();
        drop(state);
        grid.stop_if_aborted();
        Turn::Over(answer)
    }
}
