//! The reports that end a run: who waits for what, who keeps going, and what the checker found.

use std::fmt::Write;

use muslin_fabric::{Finding, Rule};

use super::thread::Thread;
use super::{Awaited, Site, State};
use crate::RunError;

/// For each of threads and requests, so that a large world's report stays readable.
const LINES_MAX: usize = 32;

impl State {
    pub(super) fn fail_as_stuck(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let since = self.horizon.last_progress().elapsed();
        let mut report =
            format!("the world is stuck (seed {}, last progress at {since:?}):", self.seed);
        let waits = self.sorted_threads().map(|thread| {
            format!("{} {} {}", self.who(thread), self.wait_of(thread), place(thread, thread.site))
        });
        append(&mut report, waits, "threads");
        let stalls = self
            .fabric
            .stalls()
            .map(|stall| format!("{}: {stall}", self.hosts[stall.nic.index()].name));
        append(&mut report, stalls, "requests");

        self.fabric.report_stalls();
        self.report_lost_wakeups();
        // An outage that never ends is no fault of the program's.
        let is_held =
            |thread: &Thread| self.is_paused(thread) || self.fabric.health(thread.host).stalled;
        if !self.fabric.has_findings() && !self.sorted_threads().any(is_held) {
            let places = self.sorted_threads().take(LINES_MAX);
            let deadlock = places.fold(
                Finding::new(Rule::Deadlock, "nothing can make progress"),
                |finding, thread| finding.at(thread.caller(thread.site), self.wait_of(thread)),
            );
            self.fabric.report(deadlock);
        }
        self.fail(RunError::Stuck { report, findings: Vec::new() });
    }

    pub(super) fn fail_as_livelocked(&mut self) {
        let mut report = format!(
            "the run is still going after {} calls (seed {}). If that is no livelock, raise its step limit:",
            self.step_limit, self.seed
        );
        let calls = self.sorted_threads().map(|thread| {
            let what = if thread.has_started() { "made its last call" } else { "waits" };
            format!("{} {what} {}", self.who(thread), place(thread, thread.last_call))
        });
        append(&mut report, calls, "threads");
        self.fail(RunError::StepLimit { report });
    }

    /// Joins the checker's findings to the failure that ended the run. They are its likely cause.
    pub(super) fn take_verdict(&mut self) -> Option<RunError> {
        let (found, failure) = (self.fabric.take_findings(), self.failure.take());
        if found.is_empty() {
            return failure;
        }
        let names = self.host_name_list();
        let findings: Vec<_> =
            found.iter().map(|finding| crate::Finding::new(finding, &names)).collect();
        let told = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        Some(match failure {
            // Its places are the lines of the report.
            Some(RunError::Stuck { report, .. }) if found[0].rule == Rule::Deadlock => {
                let report =
                    format!("{}: {report}\n  fix: {}", Rule::Deadlock, Rule::Deadlock.fix());
                RunError::Stuck { report, findings }
            }
            Some(RunError::Stuck { report, .. }) => {
                RunError::Stuck { report: format!("{told}\n{report}"), findings }
            }
            Some(then) => RunError::Misuse { report: format!("{told}\nthen {then}"), findings },
            None => RunError::Misuse { report: told, findings },
        })
    }

    fn report_lost_wakeups(&mut self) {
        let sleepers = self.sorted_threads().filter_map(|thread| {
            let Awaited::CompletionEvent(channel) = thread.awaited else { return None };
            let (queue, count) =
                self.fabric.unpolled(channel).next().filter(|_| !self.is_paused(thread))?;
            let message = format!(
                "a thread waits on a channel, though cq={} holds {count} unpolled; only a \
                 completion that comes after arming raises an event",
                queue.0
            );
            Some(Finding::new(Rule::LostWakeup, message).at(thread.caller(thread.site), "waits"))
        });
        for finding in sleepers.collect::<Vec<_>>() {
            self.fabric.report(finding);
        }
    }

    fn sorted_threads(&self) -> impl Iterator<Item = &Thread> {
        let mut threads: Vec<_> = self.threads.iter().map(|(_, thread)| thread).collect();
        threads.sort_by_key(|thread| (thread.host, thread.number));
        threads.into_iter()
    }

    fn who(&self, thread: &Thread) -> String {
        let host = &self.hosts[thread.host.index()].name;
        if thread.is_main { host.to_string() } else { format!("{host} thread {}", thread.number) }
    }

    fn wait_of(&self, thread: &Thread) -> String {
        if self.is_paused(thread) {
            return "is paused by a fault".to_owned();
        }
        let how = if thread.polls { "keeps polling" } else { "waits" };
        format!("{how} for {}", thread.awaited.describe(|host| &self.hosts[host as usize].name))
    }

    fn is_paused(&self, thread: &Thread) -> bool {
        self.hosts[thread.host.index()].condition.paused
    }
}

/// A thread that has not started has no line of the user's yet.
fn place(thread: &Thread, site: Site) -> String {
    if thread.has_started() {
        format!("at {}:{}", site.file(), site.line())
    } else {
        "before its start".to_owned()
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
