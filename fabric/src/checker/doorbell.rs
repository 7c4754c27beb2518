//! Requests that wait behind a doorbell, and the rule `doorbell-not-rung`.

use std::rc::Rc;

use muslin::{Operation, RemoteAddress, Sge};

use super::request::{Progress, Request};
use super::sends::{counter_of, span_of};
use super::{Checker, Finding, Rule};
use crate::queue_pair::SendWork;
use crate::{Caller, QueuePairId};

impl Checker {
    /// A stand-in claims the source. It has the number that the request will have.
    pub(super) fn on_held(&mut self, caller: Option<Caller>, id: QueuePairId, source: Option<Sge>) {
        self.has_gpu_memory = true;
        self.take_sources(caller, id, source.as_slice());
        let connection = &mut self.connections[id];
        let (life, sends) = (Rc::clone(&connection.life), &mut connection.sends);
        let operation = Operation::Write(RemoteAddress::default());
        let request = Rc::new(Request {
            id: 0,
            counter: counter_of(life.pair.nic, operation, source.as_slice()),
            life,
            sequence: sends.posted + sends.held.len() as u64 + 1,
            service: sends.service,
            operation,
            length: source.map_or(0, |source| source.length.into()),
            signaled: false,
            caller,
            carried: self.knowledge.clone(),
            progress: Progress::default(),
        });
        sends.held.push_back(Rc::clone(&request));
        self.claim_entries(source.as_slice(), &request);
    }

    /// Gives the call that made `work`, which need not be the one that rings.
    #[cold]
    pub(super) fn on_rung(
        &mut self,
        ringer: Option<Caller>,
        id: QueuePairId,
        work: &SendWork,
    ) -> Option<Caller> {
        if let Some(held) = self.connections[id].sends.held.pop_front() {
            return held.caller;
        }
        if !work.operation.fetches() {
            self.take_sources(ringer, id, work.entries());
        }
        ringer
    }

    pub(super) fn report_held(&mut self, id: QueuePairId, destroyer: Option<Caller>) {
        let connection = &self.connections[id];
        let (life, held) = (&connection.life, &connection.sends.held);
        let Some(first) = held.front().filter(|_| life.is_running()) else { return };
        self.findings.add(Rule::DoorbellNotRung, || {
            let slots = match held.len() {
                1 => "1 slot".to_owned(),
                count => format!("{count} slots"),
            };
            let state = if destroyer.is_some() { "is destroyed with" } else { "holds" };
            let number = life.pair.number;
            let message =
                format!("qp={number} {state} {slots} that no doorbell has told the NIC of");
            let finding = Finding::new(Rule::DoorbellNotRung, message);
            finding.at(first.caller, "leaves the first there").at(destroyer, "destroys it")
        });
    }

    fn take_sources(&mut self, caller: Option<Caller>, id: QueuePairId, entries: &[Sge]) {
        let (Some(caller), nic) = (caller, self.connections[id].life.pair.nic) else { return };
        for entry in entries {
            self.take_source(caller, span_of(nic, entry));
        }
    }
}
