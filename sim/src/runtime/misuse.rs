//! The findings that protocols report, and those of them that may be why a world cannot end.

use std::sync::Weak;

use muslin::backend::{Misuse, Place, ProtocolRule, Suspect};
use muslin_fabric::{Caller, Finding, NicId, Rule};

use super::State;
use super::thread::Thread;

impl State {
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
            finding = finding.at(self.caller_at(place), role);
        }
        if let Some(thread) = laggard.and_then(|place| self.thread_at(place)) {
            finding = match thread.is_waiting() {
                true => finding.at(thread.caller(thread.site), self.wait_of(thread)),
                false => finding.at(thread.caller(thread.last_call), "makes its last call"),
            };
        }
        self.fabric.report(finding);
    }

    /// Blames the groups and cliques that wait. One whose last threads may yet come is spared if something else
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

    /// A place outlasts its thread.
    fn caller_at(&self, place: Place) -> Caller {
        let Place { host, thread, site } = place;
        let host = NicId(host);
        let thread = if thread == self.hosts[host.index()].main_thread { 0 } else { thread };
        let source = muslin_fabric::Site::Source(site);
        let ended = Caller { host, thread, in_kernel: None, site: source, in_drop: false };
        self.thread_at(place).map_or(ended, |thread| thread.caller(site))
    }

    fn thread_at(&self, place: Place) -> Option<&Thread> {
        self.find_thread(place.host, place.thread)
    }
}
