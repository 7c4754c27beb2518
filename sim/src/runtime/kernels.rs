//! The threads of kernels, and the groups of them that may be why a world cannot end.

use std::sync::Weak;

use muslin::backend::{Misuse, Place, ProtocolRule, Suspect};
use muslin_fabric::{Finding, KernelThread, Rule, Time};

use super::State;
use super::thread::Thread;

impl State {
    pub(crate) fn enter_kernel(&mut self, id: KernelThread) {
        let thread = &mut self.threads[self.current.0];
        thread.in_kernel = Some(id);
        self.hosts[thread.host.index()].kernel_threads += 1;
    }

    /// The earliest end of the running thread's pause.
    #[cold]
    pub(super) fn end_of_lap_in_kernel(&self) -> Time {
        let thread = &self.threads[self.current.0];
        let crowd = self.hosts[thread.host.index()].kernel_threads;
        self.fabric.now() + thread.streak.pause_in_crowd(crowd)
    }

    pub(crate) fn watch(&mut self, suspect: Weak<dyn Suspect>) {
        if self.suspects.len() == self.suspects.capacity() {
            self.suspects.retain(|suspect| suspect.strong_count() > 0);
        }
        self.suspects.push(suspect);
    }

    pub(crate) fn report_misuse(&mut self, Misuse { rule, message, places, laggard }: Misuse) {
        let mut finding = match rule {
            ProtocolRule::GroupDiverged => Finding::new(Rule::GroupDiverged, message),
            ProtocolRule::CollectiveMismatch => Finding::new(Rule::CollectiveMismatch, message),
        };
        for (place, role) in places {
            finding = finding.at(self.thread_at(place).map(|it| it.caller(place.site)), role);
        }
        if let Some(thread) = laggard.and_then(|place| self.thread_at(place)) {
            finding = match thread.is_waiting() {
                true => finding.at(thread.caller(thread.site), self.wait_of(thread)),
                false => finding.at(thread.caller(thread.last_call), "makes its last call"),
            };
        }
        self.fabric.report(finding);
    }

    /// Blames the groups that wait. One whose last threads may yet come is spared if something else
    /// could be holding those up, or if it has waited through fewer than `calls` calls.
    pub(super) fn report_suspects(&mut self, calls: u64) {
        let is_explained = self.fabric.has_findings() || self.fabric.has_outage();
        let misuses = self.suspects.iter().filter_map(|suspect| suspect.upgrade()?.misuse());
        let misuses = misuses.filter(|misuse| {
            let first = misuse.places.first().and_then(|(place, _)| self.thread_at(*place));
            first.is_some_and(|thread| {
                let has_waited =
                    thread.is_waiting() && self.calls_so_far() - thread.waits_since >= calls;
                misuse.laggard.is_none() || (has_waited && !is_explained)
            })
        });
        for misuse in misuses.collect::<Vec<_>>() {
            self.report_misuse(misuse);
        }
    }

    fn thread_at(&self, place: Place) -> Option<&Thread> {
        self.find_thread(place.host, place.thread)
    }
}
