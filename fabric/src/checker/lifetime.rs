//! The rules on setting up and tearing down: `mtu-mismatch`, `peer-not-ready` and
//! `deregistered-in-flight`.

use std::cell::Cell;
use std::rc::Rc;

use muslin::{CompletionStatus, LocalKey, QueuePairState};

use super::knowledge::Facts;
use super::request::Request;
use super::{Checker, Finding, Rule};
use crate::{Caller, NicId, QueuePairId};

impl Checker {
    pub(super) fn on_aimed(
        &mut self,
        caller: Option<Caller>,
        id: QueuePairId,
        peer: Option<QueuePairId>,
        mtu: u32,
    ) {
        let connection = &mut self.connections[id];
        (connection.peer, connection.mtu, connection.aimed_by) = (peer, mtu, caller);
        connection.readied += 1;
        let (serial, readied, number) =
            (connection.serial, connection.readied, connection.pair.number);
        self.knowledge.learn(serial, Facts { readied, ..Facts::default() });

        let Some(peer) = peer.and_then(|peer| self.connections.get_mut(peer)) else { return };
        peer.answered.get_or_insert((serial, readied));
        if peer.peer == Some(id) && peer.mtu != mtu {
            let (other, theirs) = (peer.pair.number, peer.mtu);
            let message = format!(
                "qp={number} has a path MTU of {mtu}, and its peer qp={other} has {theirs}"
            );
            let finding =
                Finding::new(Rule::MtuMismatch, message).at(caller, format!("sets {mtu}"));
            let finding = finding.at(peer.aimed_by, format!("sets {theirs}"));
            self.report(finding);
        }
    }

    pub(super) fn on_moved(
        &mut self,
        caller: Option<Caller>,
        id: QueuePairId,
        state: QueuePairState,
    ) {
        let connection = &mut self.connections[id];
        connection.state = state;
        if !matches!(state, QueuePairState::Error | QueuePairState::Reset) {
            return;
        }
        std::mem::replace(&mut connection.running, Rc::new(Cell::new(true))).set(false);
        connection.peer = None;
        if caller.is_some() {
            // The program is tearing the connection down, and may do that in any order.
            connection.suspicion = None;
        }
        if state == QueuePairState::Reset {
            (connection.answered, connection.has_posted) = (None, false);
            self.discard_requests(id);
        }
    }

    /// Only a connection's first post is checked. Later, the peer may leave as it likes.
    pub(super) fn check_peer_is_ready(&mut self, id: QueuePairId, request: &Request) {
        if std::mem::replace(&mut self.connections[id].has_posted, true) {
            return;
        }
        let connection = &self.connections[id];
        let Some(peer) = connection.peer.and_then(|peer| self.connections.get(peer)) else {
            return;
        };
        let readied = match connection.answered {
            Some((serial, readied)) if serial == peer.serial => Some(readied),
            _ => (peer.peer == Some(id)).then_some(peer.readied),
        };
        let (kind, number) = (request.kind(), peer.pair.number);
        let message = match (readied, peer.state) {
            (Some(readied), _) if self.knowledge.of(peer.serial).readied < readied => {
                format!(
                    "a {kind} is posted with no word yet that the peer's qp={number} is ready to receive"
                )
            }
            (None, state @ (QueuePairState::Reset | QueuePairState::Init)) => {
                format!("a {kind} is posted while the peer's qp={number} is still in {state}")
            }
            _ => return,
        };
        let finding = Finding::new(Rule::PeerNotReady, message).at(request.caller, request.role());
        let finding = finding.at(readied.and(peer.aimed_by), "moves to RTR");
        self.report(finding);
    }

    /// Nothing is reported yet, since a program may deregister on its way out.
    pub(super) fn on_deregistered(&mut self, caller: Option<Caller>, nic: NicId, key: LocalKey) {
        let Some(shadow) = self.regions.remove(&(nic, key.0 >> 8)) else { return };
        for claim in shadow.claims(&(0..u64::MAX)) {
            let request = &claim.request;
            if claim.responder.is_some() {
                request.target_deregistered.set(caller);
            } else if request.owns_local_memory(&self.knowledge)
                && let Some(connection) = self.connections.get_mut(request.queue_pair)
            {
                let message =
                    format!("lkey={key} is deregistered while a {} still needs it", request.kind());
                connection.suspicion.get_or_insert_with(|| deregistered(message, caller, request));
            }
        }
    }

    pub(super) fn on_finished(&mut self, request: &Request, status: CompletionStatus) {
        request.outcome.set(Some(status));
        if let (CompletionStatus::RemoteAccess, Some(caller)) =
            (status, request.target_deregistered.get())
        {
            let message =
                format!("a region is deregistered under a peer's {}, which fails", request.kind());
            self.report(deregistered(message, Some(caller), request));
        }
    }
}

fn deregistered(message: String, caller: Option<Caller>, request: &Request) -> Finding {
    let finding = Finding::new(Rule::DeregisteredInFlight, message).at(caller, "deregisters");
    finding.at(request.caller, request.role())
}
