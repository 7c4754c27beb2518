//! The algorithms for small calls: once up the binomial tree and once down, in O(log n) rounds.
//!
//! Each value is computed once, at the top and in a fixed order, so all ranks get the same bits.

use muslin::Backend;

use super::link::Route::Tree;
use super::mesh::Exchange;
use super::task::Task;
use super::topology::Position;
use crate::collective::Result;
use crate::collective::call::Collective;

impl<B: Backend> Exchange<'_, B> {
    #[track_caller]
    pub(super) fn over_tree(&mut self, task: &Task<'_>) -> Result<()> {
        let position = self.mesh.position;
        let at_top = match task.collective {
            Collective::Broadcast { root } => self.lift(task, root)?,
            Collective::AllGather => self.gather(task)?,
            _ => self.reduce(task)?,
        };
        // The bytes of the result that a subtree needs.
        let needs = |top: Position| match task.collective {
            Collective::Reduce { root } if !top.subtree().contains(&root) => 0..0,
            Collective::ReduceScatter => task.parts(top.subtree()),
            _ => 0..task.total,
        };
        let ours = needs(position);
        let result = match position.parent() {
            Some(parent) => self.receive(Tree(parent), ours.len())?,
            None => at_top,
        };
        for child in position.children().rev().filter(|child| !needs(*child).is_empty()) {
            let theirs = needs(child);
            self.send(Tree(child.rank), &result[theirs.start - ours.start..][..theirs.len()])?;
        }
        match task.collective {
            Collective::Reduce { root } if root != position.rank => {}
            Collective::ReduceScatter => task.write(0, &result[..task.parts(0..1).len()]),
            _ => task.write(0, &result),
        }
        Ok(())
    }

    /// Each of these three gives the whole result at the top.
    #[track_caller]
    fn reduce(&mut self, task: &Task<'_>) -> Result<Vec<u8>> {
        let mut combined = task.contribution(0..task.total);
        for child in self.mesh.position.children() {
            task.reducer.combine(&mut combined, &self.receive(Tree(child.rank), task.total)?);
        }
        if self.mesh.position.parent().is_none() {
            task.reducer.finish(&mut combined);
        }
        self.pass_up(combined)
    }

    #[track_caller]
    fn gather(&mut self, task: &Task<'_>) -> Result<Vec<u8>> {
        let mut parts = task.read(task.parts(0..1));
        for child in self.mesh.position.children() {
            parts.extend(self.receive(Tree(child.rank), task.parts(child.subtree()).len())?);
        }
        self.pass_up(parts)
    }

    #[track_caller]
    fn lift(&mut self, task: &Task<'_>, root: usize) -> Result<Vec<u8>> {
        let position = self.mesh.position;
        let bytes = match position.children().find(|child| child.subtree().contains(&root)) {
            Some(child) => self.receive(Tree(child.rank), task.total)?,
            None if position.rank == root => task.read(0..task.total),
            None => Vec::new(),
        };
        self.pass_up(bytes)
    }

    #[track_caller]
    fn pass_up(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Some(parent) = self.mesh.position.parent() else { return Ok(bytes) };
        self.send(Tree(parent), &bytes)?;
        Ok(Vec::new())
    }
}
