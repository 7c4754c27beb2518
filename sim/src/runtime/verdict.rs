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
        let waits = self.folded_threads(|thread| thread.site).map(|(thread, others)| {
            let (who, place) = (self.who(thread), place(thread, thread.site));
            format!("{who} {} {place}{}", self.wait_of(thread), likewise(others))
        });
        append(&mut report, waits, "threads");
        let stalls = self
            .fabric
            .stalls()
            .map(|stall| format!("{}: {stall}", self.hosts[stall.nic.index()].name));
        append(&mut report, stalls, "requests");

        self.fabric.report_stalls();
        self.report_lost_wakeups();
        self.fabric.report_doorbells();
        self.report_suspects(0);
        // An outage that never ends is no fault of the program's.
        let is_held =
            |thread: &Thread| self.is_paused(thread) || self.fabric.health(thread.host).stalled;
        if !self.fabric.has_findings() && !self.sorted_threads().any(is_held) {
            let places = self.folded_threads(|thread| thread.site).take(LINES_MAX);
            let deadlock = places.fold(
                Finding::new(Rule::Deadlock, "nothing can make progress"),
                |finding, (thread, _)| finding.at(thread.caller(thread.site), self.wait_of(thread)),
            );
            self.fabric.report(deadlock);
        }
        self.fail(RunError::Stuck { report, findings: Vec::new() });
    }

    pub(super) fn fail_as_livelocked(&mut self) {
        if self.failure.is_some() {
            return;
        }
        let mut report = format!(
            "the run is still going after {} calls (seed {}). If that is no livelock, raise its step limit:",
            self.step_limit, self.seed
        );
        let calls = self.folded_threads(|thread| thread.last_call).map(|(thread, others)| {
            let what = if thread.has_started() { "made its last call" } else { "waits" };
            format!(
                "{} {what} {}{}",
                self.who(thread),
                place(thread, thread.last_call),
                likewise(others)
            )
        });
        append(&mut report, calls, "threads");
        self.fabric.report_doorbells();
        // In a run that is merely long, some group is always about to meet.
        self.report_suspects(self.step_limit / 2);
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

    /// Each with the number of others that it stands for: threads of kernels at the same line.
    fn folded_threads(&self, site: fn(&Thread) -> Site) -> impl Iterator<Item = (&Thread, usize)> {
        let kind = |thread: &Thread| {
            let waits_for_group = thread.awaited == Awaited::Group;
            thread.in_kernel.map(|_| (thread.host, site(thread), waits_for_group))
        };
        let mut folded: Vec<(&Thread, usize)> = Vec::new();
        for thread in self.sorted_threads() {
            let same = kind(thread)
                .and_then(|ours| folded.iter_mut().find(|(first, _)| kind(first) == Some(ours)));
            match same {
                Some((_, others)) => *others += 1,
                None => folded.push((thread, 0)),
            }
        }
        folded.into_iter()
    }

    pub(super) fn find_thread(&self, host: u32, number: u32) -> Option<&Thread> {
        let mut threads = self.threads.iter().map(|(_, thread)| thread);
        threads.find(|thread| (thread.host.0, thread.number) == (host, number))
    }

    fn who(&self, thread: &Thread) -> String {
        let host = &self.hosts[thread.host.index()].name;
        match thread.caller(thread.site).thread_name() {
            Some(thread) => format!("{host} {thread}"),
            None => host.to_string(),
        }
    }

    pub(super) fn wait_of(&self, thread: &Thread) -> String {
        if self.is_paused(thread) {
            return "is paused by a fault".to_owned();
        }
        if let Awaited::Thread(number) = thread.awaited
            && self.find_thread(thread.host.0, number).is_some_and(|it| it.in_kernel.is_some())
        {
            return "waits for a kernel to end".to_owned();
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

fn likewise(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (+{others} like it)") }
}

fn append(report: &mut String, mut lines: impl Iterator<Item = String>, plural: &str) {
    for line in lines.by_ref().take(LINES_MAX) {
        let _ = write!(report, "\n  {line}");
    }
    if let more @ 1.. = lines.count() {
        let _ = write!(report, "\n  and {more} more {plural}");
    }
}
