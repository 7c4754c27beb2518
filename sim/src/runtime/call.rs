//! The three ways in which an API call takes its turn: act, look, or block.

use std::panic::{Location, resume_unwind};
use std::time::Duration;

use muslin_fabric::Time;

use super::backoff::Streak;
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
        self.turn(None, body)
    }

    /// A call that only looks at `awaited`, and so may be part of a spin.
    #[inline]
    #[track_caller]
    pub(crate) fn look<R>(self, awaited: Awaited, body: impl FnOnce(&mut State) -> R) -> R {
        self.turn(Some(awaited), body)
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
        let looks = timeout.is_zero().then_some(awaited);
        // No `or_else`: a closure would lose the caller's line.
        match self.turn(looks, &mut attempt) {
            None => self.park(awaited, timeout, attempt),
            outcome => outcome,
        }
    }

    /// The rest of [`Self::block`], after a first attempt has failed.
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
        let site = Location::caller();
        let deadline = self.with(|state| state.begin_wait(awaited, site, timeout));
        loop {
            if self.with(|state| state.wait(awaited, site, deadline)) {
                self.suspend(site);
            }
            let (outcome, timed_out) = self.with(|state| {
                state.resume_call(site);
                (attempt(state), state.fabric.now() >= deadline)
            });
            if outcome.is_some() {
                return outcome;
            }
            if timed_out {
                self.with(|state| state.end_wait(timeout));
                return None;
            }
        }
    }

    #[inline]
    #[track_caller]
    fn turn<R>(self, looks: Option<Awaited>, body: impl FnOnce(&mut State) -> R) -> R {
        let site = Location::caller();
        if self.with(|state| state.begin_call(looks, site)) {
            self.suspend(site);
        }
        self.with(|state| {
            state.resume_call(site);
            let result = body(state);
            state.take_notices();
            result
        })
    }

    fn suspend(self, site: Site) {
        // Asked before the switch: afterwards another thread may be the one that unwinds.
        let unwinding = self.with(State::is_unwinding);
        coroutine::suspend();
        let must_stop = self.with(|state| {
            state.pulse.called(site);
            // And again, since it may have been another thread that was unwinding before.
            let unwinding = unwinding && state.is_unwinding();
            let thread = state.thread();
            thread.told_to_unwind |= thread.doomed;
            thread.doomed && !unwinding
        });
        if must_stop {
            resume_unwind(Box::new(Stopped));
        }
    }
}

/// Each of these says whether the thread must suspend.
impl State {
    #[inline]
    fn begin_call(&mut self, looks: Option<Awaited>, site: Site) -> bool {
        self.pulse.called(site);
        if self.steps_left == 0 {
            self.fail_as_livelocked();
            return true;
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
        match pause {
            Some(pause) => self.spin(now + pause),
            // Others would see `std::thread::panicking`, so an unwinding thread keeps its turn.
            None if std::thread::panicking() && self.is_unwinding() => false,
            // It has caught its unwinding, and must be told again.
            None if self.thread().crashed => {
                self.run_queue.push(self.current, now);
                true
            }
            None => {
                let due = now + call_cost(self.noise, self.thread());
                self.pass_time(due)
            }
        }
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

    fn wait(&mut self, awaited: Awaited, site: Site, deadline: Time) -> bool {
        let thread = self.thread();
        thread.mode = Mode::Waiting;
        thread.note_wait(awaited, site, false);
        self.pause(deadline)
    }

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

    fn is_unwinding(&mut self) -> bool {
        if self.began_unwinding { self.thread().told_to_unwind } else { std::thread::panicking() }
    }
}
