//! One rank's life in a clique: joining, each call, and leaving.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use muslin::prelude::*;

use super::door::Door;
use super::ledger::Witness;
use super::link::Route;
use super::mesh::{Exchange, Mesh};
use super::task::Task;
use super::ticket::Ticket;
use super::topology::Position;
use super::{Nic, rendezvous};
use crate::collective::call::Call;
use crate::collective::library::{HostMemory, Joining, Operands};
use crate::collective::{CollectiveError, CollectiveErrorKind as Kind, Result};

pub struct Session<B: Backend> {
    mesh: Mesh<B>,
    /// This rank's door and the next rank's address, until the ring is connected.
    ring_to_come: Option<(Door<B>, String)>,
    witness: Witness<B>,
}

impl<B: Backend> Session<B> {
    #[track_caller]
    pub(super) fn join(
        nic: &Arc<Nic<B>>,
        Joining { id, count, rank }: Joining<'_>,
    ) -> Result<Self> {
        let (ticket, position) = (Ticket::from_id(id)?, Position { rank, ranks: count });
        if ticket.is_served_by_rank_0 && rank == 0 {
            rendezvous::serve(nic, nic.listen(ticket.port()?)?.0, ticket.secret);
        }
        let (listener, address) = nic.listen(0)?;
        let mesh = Mesh::new(nic, position, ticket.secret)?;
        let neighbours = rendezvous::attend(nic, &ticket, position, address)?;
        let mut door = Door::new(listener, ticket.secret);
        let witness = Witness::new(&nic.host, &ticket.secret, position);
        let mut session = Self { mesh, ring_to_come: None, witness };
        match session.connect_tree(&mut door, neighbours.parent) {
            Ok(()) => {
                session.ring_to_come = Some((door, neighbours.next));
                Ok(session)
            }
            Err(error) => {
                session.abort(&error);
                Err(error)
            }
        }
    }

    /// From the top down, so that no two ranks wait for each other.
    #[track_caller]
    fn connect_tree(&mut self, door: &mut Door<B>, parent: Option<String>) -> Result<()> {
        let position = self.mesh.position;
        let mut exchange = Exchange { mesh: &mut self.mesh, aborted: &AtomicBool::new(false) };
        if let Some((parent, address)) = position.parent().zip(parent) {
            exchange.dial(Route::Tree(parent), parent, &address)?;
        }
        let children = position.children().map(|child| (Route::Tree(child.rank), child.rank));
        exchange.accept(door, children.collect())?;
        exchange.compare(None)?;
        exchange.finish()
    }

    #[track_caller]
    pub(super) fn run(
        &mut self,
        call: Call,
        operands: Operands<'_, HostMemory>,
        aborted: &AtomicBool,
    ) -> Result<()> {
        self.witness.enters(self.mesh.finished, call);
        let result = self.exchange(call, operands, aborted);
        self.witness.returns(&result);
        result
    }

    #[track_caller]
    fn exchange(
        &mut self,
        call: Call,
        operands: Operands<'_, HostMemory>,
        aborted: &AtomicBool,
    ) -> Result<()> {
        self.mesh.heed_farewells()?;
        let (position, number) = (self.mesh.position, self.mesh.finished);
        let mut exchange = Exchange { mesh: &mut self.mesh, aborted };
        let verdict = exchange.compare(Some(call))?;
        if verdict.dissent.is_some() {
            exchange.finish()?;
            return Err(Kind::Mismatch.because(format_args!("call {number} differs: {verdict}")));
        }

        let task = Task::new(call, operands, position.ranks);
        if !task.is_large() {
            exchange.over_tree(&task)?;
            return exchange.finish();
        }
        if let Some((mut door, next)) = self.ring_to_come.take() {
            // Even ranks call first and odd ones answer first, so that the ring holds no cycle of waits.
            for calls in [position.rank % 2 == 0, position.rank % 2 == 1] {
                if calls {
                    exchange.dial(Route::Next, position.next(), &next)?;
                } else {
                    exchange.accept(&mut door, vec![(Route::Previous, position.back(1))])?;
                }
            }
        }
        exchange.over_ring(&task)?;
        exchange.finish()
    }

    #[track_caller]
    pub(super) fn abort(mut self, why: &CollectiveError) {
        self.witness.gives_up();
        self.mesh.leave(Some(why));
    }
}

impl<B: Backend> Drop for Session<B> {
    /// A thread that unwinds says nothing, so that its peers take it for dead.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.witness.gives_up();
        } else {
            self.witness.leaves();
            self.mesh.leave(None);
        }
    }
}
