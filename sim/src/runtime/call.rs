//! The three ways in which an API call takes its turn: act, look, or block.

use std::panic::{Location, resume_unwind};
use std::time::Duration;

use muslin_fabric::Time;

use super::backoff::Streak;
use super::current::Held;
use super::state::call_cost;
use super::thread::Mode;
use super::{Awaited, Site, State, WorldId, coroutine};

/// A thread that waits this long on its own needs no help from the backoff.
const REAL_PAUSE: Duration = Duration::from_millis(1);

/// The payload that unwinds a thread which the world has no more use for.
pub(super) struct Stopped;

impl WorldId {
    /// A call that never waits. If it gets something done, `body` says so with [`State::acted`].
    #[inline]
    #[track_caller]
    pub(crate) fn call<R>(self, body: impl FnOnce(&mut State) -> R) -> R {
        finish(self.begin_action(), body)
    }

    /// A call that only looks at `awaited`, and so may be part of a spin.
    #[inline]
    #[track_caller]
    pub(crate) fn look<R>(self, awaited: Awaited, body: impl FnOnce(&mut State) -> R) -> R {
        finish(self.begin_look(awaited), body)
    }

    /// Waits until `attempt` gives something, or for `timeout`.
    ///
    /// An attempt that fails must leave the thread in a list from which it will be woken.
    #[track_caller]
    pub(crate) fn block<R>(
        self,
        awaited: Awaited,
        timeout: Duration,
        mut attempt: impl FnMut(&mut State) -> Option<R>,
    ) -> Option<R> {
        let state = if timeout.is_zero() { self.begin_look(awaited) } else { self.begin_action() };
        // No `or_else`: a closure would lose the caller's line.
        match finish(state, &mut attempt) {
            None => self.park(awaited, timeout, attempt),
            outcome => outcome,
        }
    }

    /// The rest of [`Self::block`], after a first attempt has failed.
    #[inline]
    #[track_caller]
    pub(crate) fn park<R>(
        self,
        awaited: Awaited,
        timeout: Duration,
        mut attempt: impl FnMut(&mut State) -> Option<R>,
    ) -> Option<R> {
        if timeout.is_zero() {
            return None;
        }
        let (site, mut state) = (Location::caller(), self.hold());
        let deadline = state.begin_wait(awaited, site, timeout);
        loop {
            if state.wait(awaited, site, deadline) {
                state = suspend(state, site);
            }
            state.resume_call(site);
            if let Some(outcome) = attempt(&mut state) {
                return Some(outcome);
            }
            if state.fabric.now() >= deadline {
                state.end_wait(timeout);
                return None;
            }
        }
    }

    #[track_caller]
    fn begin_action(self) -> Held {
        self.take_turn(None)
    }

    #[track_caller]
    fn begin_look(self, awaited: Awaited) -> Held {
        self.take_turn(Some(awaited))
    }

    /// Lets a call's time pass. Mostly nothing else is due meanwhile.
    #[inline(always)]
    #[track_caller]
    fn take_turn(self, looks: Option<Awaited>) -> Held {
        let (site, mut state) = (Location::caller(), self.hold());
        match state.begin_call(looks, site) {
            Turn::Come => state,
            turn => await_turn(state, turn, site),
        }
    }
}

/// When a call may take effect.
enum Turn {
    Come,
    At(Time),
    /// At the end of this lap of a spin, unless something changes first.
    AfterLap(Time),
    /// The world is over its step limit.
    Never,
    /// Its thread unwinds, or ought to.
    Unusual,
}

#[inline]
fn finish<R>(mut state: Held, body: impl FnOnce(&mut State) -> R) -> R {
    let result = body(&mut state);
    state.take_notices();
    result
}

#[inline(never)]
fn await_turn(mut state: Held, turn: Turn, site: Site) -> Held {
    let must_suspend = match turn {
        Turn::Come => false,
        Turn::At(due) => state.pass_time(due),
        Turn::AfterLap(until) => state.spin(until),
        Turn::Never => {
            state.fail_as_livelocked();
            true
        }
        Turn::Unusual => state.call_while_unwinding(),
    };
    if must_suspend {
        state = suspend(state, site);
    }
    state.resume_call(site);
    state
}

#[inline]
fn suspend(mut state: Held, site: Site) -> Held {
    // Asked before the switch: afterwards another thread may be the one that unwinds.
    let (world, was_unwinding) = (state.id, state.is_unwinding());
    drop(state);
    coroutine::suspend();
    let mut state = world.hold();
    state.pulse.called(site);
    if state.thread().doomed {
        // And again, since it may have been another thread that was unwinding before.
        let is_unwinding = was_unwinding && state.is_unwinding();
        state.thread().told_to_unwind = true;
        if !is_unwinding {
            drop(state);
            resume_unwind(Box::new(Stopped));
        }
    }
    state
}

impl State {
    #[inline(always)]
    fn begin_call(&mut self, looks: Option<Awaited>, site: Site) -> Turn {
        self.pulse.called(site);
        if self.steps_left == 0 {
            return Turn::Never;
        }
        self.steps_left -= 1;
        let (now, thread) = (self.fabric.now(), &mut self.threads[self.current.0]);
        let epoch = self.hosts[thread.host.index()].epoch;
        if std::mem::replace(&mut thread.epoch, epoch) != epoch {
            thread.streak = Streak::default();
        }
        (thread.mode, thread.last_call) = (Mode::Busy, site);
        let pause = match looks {
            Some(awaited) => {
                thread.note_wait(awaited, site, true);
                thread.streak.look(awaited, site, now)
            }
            None => thread.streak.call(now),
        };
        if let Some(pause) = pause {
            return Turn::AfterLap(now + pause);
        }
        if thread.crashed || std::thread::panicking() {
            return Turn::Unusual;
        }
        let due = now + call_cost(self.noise, thread);
        if due >= self.fabric.next_event() || due >= self.run_queue.next() {
            return Turn::At(due);
        }
        self.fabric.advance(due);
        self.fabric.set_caller(thread.caller(site));
        Turn::Come
    }
}

/// Each of these says whether the thread must suspend.
impl State {
    #[cold]
    fn call_while_unwinding(&mut self) -> bool {
        let now = self.fabric.now();
        // Others would see `std::thread::panicking`, so an unwinding thread keeps its turn.
        if std::thread::panicking() && self.is_unwinding() {
            return false;
        }
        // It has caught its unwinding, and must be told again.
        if self.thread().crashed {
            self.run_queue.push(now, self.current, now);
            return true;
        }
        let due = now + call_cost(self.noise, self.thread());
        self.pass_time(due)
    }

    fn spin(&mut self, mut until: Time) -> bool {
        let thread = self.thread();
        thread.mode = Mode::Waiting;
        if thread.in_kernel.is_some() {
            until = until.max(self.end_of_lap_in_kernel());
        }
        self.watch_host();
        self.pause(until)
    }

    #[inline]
    fn wait(&mut self, awaited: Awaited, site: Site, deadline: Time) -> bool {
        let thread = self.thread();
        thread.mode = Mode::Waiting;
        thread.note_wait(awaited, site, false);
        self.pause(deadline)
    }

    #[inline]
    fn pause(&mut self, until: Time) -> bool {
        self.check_horizon();
        self.pass_time(until) || self.must_stop()
    }
}

impl State {
    /// The call's time has passed, and it is about to take effect.
    #[inline]
    fn resume_call(&mut self, site: Site) {
        let thread = &mut self.threads[self.current.0];
        thread.mode = Mode::Busy;
        self.fabric.set_caller(thread.caller(site));
    }

    /// Gives the deadline.
    #[inline]
    fn begin_wait(&mut self, awaited: Awaited, site: Site, timeout: Duration) -> Time {
        let (now, deadline) = (self.fabric.now(), self.fabric.now().after(timeout));
        // A crashed thread waits only for others to unwind. A loop of its other waits is a spin.
        if self.has_crashed() && !matches!(awaited, Awaited::Lock(_) | Awaited::Thread(_)) {
            return now + self.thread().streak.look(awaited, site, now).unwrap_or(0);
        }
        self.thread().waits_since = self.calls_so_far();
        self.horizon.allow_wait(now, deadline);
        deadline
    }

    fn end_wait(&mut self, timeout: Duration) {
        if timeout >= REAL_PAUSE && !self.has_crashed() {
            self.thread().streak = Streak::default();
        }
    }

    #[inline]
    fn is_unwinding(&mut self) -> bool {
        if self.began_unwinding { self.thread().told_to_unwind } else { std::thread::panicking() }
    }
}
