//! Decides that a world is stuck, and reports who waits for what.

use std::fmt::Write;
use std::time::Duration;

use muslin_fabric::Time;

use super::State;
use crate::RunError;

const DEFAULT_HORIZON: Duration = Duration::from_secs(2 * 3600);
/// For each of threads and requests, so that a large world's report stays readable.
const LINES_MAX: usize = 32;

pub(crate) struct Horizon {
    length: Duration,
    progressed: Time,
    /// The longest timed wait since then. A loop of equal sleeps is excused only once.
    longest_wait: u64,
    excused_until: Time,
}

impl Default for Horizon {
    fn default() -> Self {
        Self {
            length: DEFAULT_HORIZON,
            progressed: Time(0),
            longest_wait: 0,
            excused_until: Time(0),
        }
    }
}

impl Horizon {
    pub(crate) fn set(&mut self, length: Duration) {
        self.length = length;
    }

    #[inline]
    pub(super) fn progressed(&mut self, now: Time) {
        (self.progressed, self.longest_wait) = (now, 0);
    }

    pub(super) fn allow_wait(&mut self, now: Time, deadline: Time) {
        if deadline != Time::NEVER && deadline - now > self.longest_wait {
            self.longest_wait = deadline - now;
            self.excused_until = self.excused_until.max(deadline);
        }
    }

    #[inline]
    fn is_past(&self, now: Time) -> bool {
        let quiet = now - self.progressed.max(self.excused_until);
        quiet > 0 && u128::from(quiet) > self.length.as_nanos()
    }
}

impl State {
    #[inline]
    pub(super) fn check_horizon(&mut self) {
        if self.horizon.is_past(self.fabric.now()) {
            self.on_horizon();
        }
    }

    #[cold]
    fn on_horizon(&mut self) {
        if self.fabric.is_working() {
            self.horizon.progressed(self.fabric.now());
        } else {
            self.fail_as_stuck();
        }
    }

    pub(super) fn fail_as_stuck(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let name = |host: u32| &*self.hosts[host as usize].name;
        let mut threads: Vec<_> = self.threads.iter().map(|(_, thread)| thread).collect();
        threads.sort_by_key(|thread| (thread.host, thread.number));
        let waits = threads.iter().map(|thread| {
            let who = match thread.number {
                0 => name(thread.host.0).to_owned(),
                number => format!("{} thread {number}", name(thread.host.0)),
            };
            let how = if thread.polls { "keeps polling" } else { "waits" };
            let (what, site) = (thread.awaited.describe(name), thread.site);
            format!("{who} {how} for {what} at {}:{}", site.file(), site.line())
        });
        let stalls = self.fabric.stalls().map(|stall| format!("{}: {stall}", name(stall.nic.0)));

        let since = self.horizon.progressed.elapsed();
        let mut report =
            format!("the world is stuck (seed {}, last progress at {since:?}):", self.seed);
        append(&mut report, waits, "threads");
        append(&mut report, stalls, "requests");
        self.fail(RunError::Stuck { report });
    }
}

fn append(report: &mut String, mut lines: impl Iterator<Item = String>, plural: &str) {
    for line in lines.by_ref().take(LINES_MAX) {
        let _ = write!(report, "\n  {line}");
    }
    if let more @ 1.. = lines.count() {
        let _ = write!(report, "\n  and {more} more {plural}");
    }
}
