//! Completion queues, and the rule `cq-overrun`.

use muslin::CompletionQueueId;

use super::request::Request;
use super::{Checker, Finding, Rule};
use crate::{Caller, QueueId};

pub(super) struct Queue {
    name: CompletionQueueId,
    pub(super) capacity: u32,
    created_by: Option<Caller>,
    /// Signalled sends, and receives with a message on its way, that have not been polled. All of
    /// them may complete at once.
    pub(super) promised: u32,
    is_reported: bool,
}

impl Queue {
    pub(super) fn new(name: CompletionQueueId, capacity: u32, created_by: Option<Caller>) -> Self {
        Self { name, capacity, created_by, promised: 0, is_reported: false }
    }
}

impl Checker {
    pub(super) fn promise_completion(&mut self, id: QueueId, request: &Request) {
        let queue = &mut self.queues[id];
        queue.promised += 1;
        let Queue { name, capacity, created_by, promised, .. } = *queue;
        if promised > capacity && !std::mem::replace(&mut queue.is_reported, true) {
            self.findings.add(Rule::CqOverrun, || {
                let message = format!(
                    "{promised} completions are due on cq={}, which holds {capacity}, so it \
                     overruns unless it is polled in time",
                    name.0
                );
                let finding = Finding::new(Rule::CqOverrun, message);
                finding.at(request.caller, request.role()).at(created_by, "creates the queue")
            });
        }
    }

    /// Nothing promises the completions of a flush.
    pub(super) fn on_overrun(&mut self, id: QueueId) {
        let Queue { name, capacity, created_by, is_reported, .. } = self.queues[id];
        if !is_reported {
            self.findings.add(Rule::CqOverrun, || {
                let message = format!(
                    "cq={} overran its {capacity} entries (when a queue pair fails, every posted \
                     request completes)",
                    name.0
                );
                Finding::new(Rule::CqOverrun, message).at(created_by, "creates the queue")
            });
        }
    }
}
