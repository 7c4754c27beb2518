//! Before any data moves, the ranks compare their calls: up the tree, and the verdict back down.

use std::fmt;

use muslin::Backend;
use serde::{Deserialize, Serialize};

use super::encode;
use super::link::Route;
use super::mesh::Exchange;
use crate::collective::Result;
use crate::collective::call::Call;

/// What a subtree has called. `None` is the joining.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Verdict {
    /// Its top rank, and that rank's call.
    first: (usize, Option<Call>),
    /// The lowest rank that differs from the first.
    pub(super) dissent: Option<(usize, Option<Call>)>,
}

impl<B: Backend> Exchange<'_, B> {
    /// Gives every rank the same verdict, once all have called.
    #[track_caller]
    pub(super) fn compare(&mut self, call: Option<Call>) -> Result<Verdict> {
        let position = self.mesh.position;
        let mut verdict = Verdict { first: (position.rank, call), dissent: None };
        for child in position.children() {
            let below = self.hear(child.rank)?;
            let dissent = if below.first.1 == call { below.dissent } else { Some(below.first) };
            verdict.dissent = verdict.dissent.or(dissent);
        }
        if let Some(parent) = position.parent() {
            self.send(Route::Tree(parent), &encode(&verdict))?;
            verdict = self.hear(parent)?;
        }
        for child in position.children().rev() {
            self.send(Route::Tree(child.rank), &encode(&verdict))?;
        }
        Ok(verdict)
    }

    #[track_caller]
    fn hear(&mut self, rank: usize) -> Result<Verdict> {
        let message = self.receive_chunk(Route::Tree(rank))?;
        postcard::from_bytes(&message).map_err(|_| self.garbled(Route::Tree(rank)))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (joint, side) in [("", Some(self.first)), (", but ", self.dissent)] {
            if let Some((rank, Some(call))) = side {
                write!(f, "{joint}rank {rank} called {call}")?;
            }
        }
        Ok(())
    }
}
