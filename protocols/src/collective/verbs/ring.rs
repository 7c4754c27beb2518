//! The algorithms for large calls, which pipeline chunks round a ring.
//!
//! In an all-reduce each rank's part goes round once to be combined, and once to be copied. So a
//! rank sends 2(n-1)/n of the total, which is the least possible. Each value is computed once, in a
//! fixed order, so all ranks get the same bits.

use std::ops::Range;

use muslin::Backend;

use super::link::Route::{Next, Previous};
use super::mesh::Exchange;
use super::task::Task;
use crate::collective::Result;
use crate::collective::call::Collective;

const CHUNK: usize = Next.chunk();
/// The chunks that each rank has under way. A link always has room for more, so the ring can never
/// be full all the way round.
const WINDOW: usize = 2;

impl<B: Backend> Exchange<'_, B> {
    #[track_caller]
    pub(super) fn over_ring(&mut self, task: &Task<'_>) -> Result<()> {
        let ranks = self.mesh.position.ranks;
        let steps = match task.collective {
            Collective::Broadcast { root } => return self.chain(task, root),
            Collective::Reduce { root } => return self.chain(task, (root + 1) % ranks),
            Collective::ReduceScatter => 1..ranks + 1,
            Collective::AllGather => ranks..2 * ranks,
            Collective::AllReduce => 1..2 * ranks,
        };
        for window in (0..task.parts(0..1).len()).step_by(WINDOW * CHUNK) {
            for step in steps.clone() {
                for offset in (window..).step_by(CHUNK).take(WINDOW) {
                    self.take_step(task, &steps, step, offset)?;
                }
            }
        }
        Ok(())
    }

    /// Handles one chunk of the part of the rank that is `step` back. Up to step n that part is
    /// being combined, at step n it is this rank's own, and from then on it is being copied.
    #[track_caller]
    fn take_step(
        &mut self,
        task: &Task<'_>,
        steps: &Range<usize>,
        step: usize,
        offset: usize,
    ) -> Result<()> {
        let position = self.mesh.position;
        let owner = position.back(step);
        let part = task.parts(owner..owner + 1);
        let range = part.start + offset..part.end.min(part.start + offset + CHUNK);
        if range.is_empty() {
            return Ok(());
        }
        let bytes = match (step == steps.start, task.collective) {
            (true, Collective::AllGather) => task.read(offset..offset + range.len()),
            (true, _) => task.contribution(range.clone()),
            _ if step > position.ranks => self.receive(Previous, range.len())?,
            _ => self.combine(task, range.clone(), step == position.ranks)?,
        };
        if step >= position.ranks {
            let is_own_part = task.collective == Collective::ReduceScatter;
            task.write(if is_own_part { offset } else { range.start }, &bytes);
        }
        if step + 1 < steps.end { self.send(Next, &bytes) } else { Ok(()) }
    }

    /// Passes all bytes from `head` along the ring, up to the rank before it.
    #[track_caller]
    fn chain(&mut self, task: &Task<'_>, head: usize) -> Result<()> {
        let position = self.mesh.position;
        let (is_head, is_tail) = (position.rank == head, position.next() == head);
        let copies = matches!(task.collective, Collective::Broadcast { .. });
        for start in (0..task.total).step_by(CHUNK) {
            let range = start..task.total.min(start + CHUNK);
            let bytes = match (is_head, copies) {
                (true, true) => task.read(range),
                (true, false) => task.contribution(range),
                (false, true) => self.receive(Previous, range.len())?,
                (false, false) => self.combine(task, range, is_tail)?,
            };
            if copies || is_tail {
                task.write(start, &bytes);
            }
            if !is_tail {
                self.send(Next, &bytes)?;
            }
        }
        Ok(())
    }

    /// Adds this rank's elements to those that come round.
    #[track_caller]
    fn combine(&mut self, task: &Task<'_>, range: Range<usize>, is_last: bool) -> Result<Vec<u8>> {
        let mut combined = self.receive(Previous, range.len())?;
        task.reducer.combine(&mut combined, &task.contribution(range));
        if is_last {
            task.reducer.finish(&mut combined);
        }
        Ok(combined)
    }
}
