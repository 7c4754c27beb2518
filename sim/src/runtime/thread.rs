//! A simulated thread, and lists of threads that wait.

use std::panic::Location;

use muslin_fabric::{Caller, KernelThread, Knowledge, NicId, Rng, Stream};

use super::backoff::Streak;
use super::coroutine::{Body, Coroutine};
use super::{Awaited, Site, State};

/// Ids are used again. A wake-up for an earlier owner is harmless, because every wait rechecks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadId(pub(super) usize);

pub(crate) struct Thread {
    pub(crate) host: NicId,
    /// Counts from 0 in order of spawning.
    pub(crate) number: u32,
    /// Whether it runs the host's own function.
    pub(super) is_main: bool,
    pub(super) in_kernel: Option<KernelThread>,
    /// How many calls the world had made when it last began to wait.
    pub(super) waits_since: u64,
    /// The checker has it while the thread runs.
    pub(super) knowledge: Knowledge,
    pub(super) last_call: Site,
    /// Counts from 0 in order of first log line.
    pub(crate) log_number: Option<u32>,
    pub(crate) random: Rng,
    pub(crate) schedule: Rng,
    pub(super) code: Code,
    pub(super) mode: Mode,
    pub(super) awaited: Awaited,
    /// The call that made it wait or spin.
    pub(super) site: Site,
    pub(super) polls: bool,
    pub(super) streak: Streak,
    /// Its host's `epoch` when the streak began.
    pub(super) epoch: u64,
    /// Whether it is in its host's list of spinners.
    pub(super) listed: bool,
    /// Whether it must unwind when it next resumes.
    pub(super) doomed: bool,
    pub(super) told_to_unwind: bool,
    /// Whether that is because its host crashed.
    pub(super) crashed: bool,
}

pub(super) enum Code {
    Unstarted(Body),
    /// Boxed, since it moves twice a turn.
    Suspended(Box<Coroutine>),
    Running,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// In a call that takes its time whatever happens.
    Busy,
    /// Blocked, or pausing between the laps of a spin. It can be woken early.
    Waiting,
}

impl Thread {
    pub(super) fn new(seed: u64, host: NicId, number: u32, body: Body) -> Self {
        Self {
            host,
            number,
            is_main: false,
            in_kernel: None,
            waits_since: 0,
            knowledge: Knowledge::default(),
            last_call: Location::caller(),
            crashed: false,
            log_number: None,
            random: Rng::new(seed, Stream::Random { host: host.0, thread: number }),
            schedule: Rng::new(seed, Stream::Schedule { host: host.0, thread: number }),
            code: Code::Unstarted(body),
            mode: Mode::Busy,
            awaited: Awaited::Turn,
            site: Location::caller(),
            polls: false,
            streak: Streak::default(),
            epoch: 0,
            listed: false,
            doomed: false,
            told_to_unwind: false,
        }
    }

    pub(super) fn has_started(&self) -> bool {
        !matches!(self.code, Code::Unstarted(_))
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.mode == Mode::Waiting || self.streak.is_spinning()
    }

    #[inline]
    pub(super) fn caller(&self, site: Site) -> Caller {
        Caller {
            host: self.host,
            thread: if self.is_main { 0 } else { self.number },
            in_kernel: self.in_kernel,
            site: muslin_fabric::Site::Source(site),
            in_drop: false,
        }
    }

    /// Keeps what a report would say of it. For a loop, that is what it polls and not its clock.
    #[inline]
    pub(super) fn note_wait(&mut self, awaited: Awaited, site: Site, polls: bool) {
        if !matches!(awaited, Awaited::Time | Awaited::Turn) || !self.streak.has_looked() {
            (self.awaited, self.site, self.polls) = (awaited, site, polls);
        }
    }
}

/// Threads to wake when something changes.
#[derive(Debug, Default)]
pub(crate) struct WaitList(Vec<ThreadId>);

impl WaitList {
    pub(crate) fn add(&mut self, thread: ThreadId) {
        if !self.0.contains(&thread) {
            self.0.push(thread);
        }
    }

    pub(crate) fn wake_all(&mut self, state: &mut State) {
        self.0.drain(..).for_each(|thread| state.wake(thread));
    }
}
