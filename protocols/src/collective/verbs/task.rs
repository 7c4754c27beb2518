//! A call's operands, as the algorithms use them.

use std::ops::Range;

use crate::collective::Reduction;
use crate::collective::call::{Call, Collective};
use crate::collective::library::{HostMemory, Operands};
use crate::collective::scalar::Reducer;

/// Below this a call is bound by latency, and the tree has fewer steps.
const LARGE_MIN: usize = 32 << 10;
/// With less for each rank, the ring's many steps cost more than its bandwidth saves.
const LARGE_PART_MIN: usize = 4 << 10;

/// Ranges count bytes from the start of the operand.
pub(super) struct Task<'a> {
    pub(super) collective: Collective,
    pub(super) reducer: Reducer,
    /// The length of the larger operand.
    pub(super) total: usize,
    element_size: usize,
    operands: Operands<'a, HostMemory>,
}

impl<'a> Task<'a> {
    pub(super) fn new(call: Call, operands: Operands<'a, HostMemory>, ranks: usize) -> Self {
        let (collective, element) = (call.collective, call.element());
        let element_size = element.size().expect("the call has been checked");
        let has_parts = matches!(collective, Collective::ReduceScatter | Collective::AllGather);
        let total = call.count * element_size * if has_parts { ranks } else { 1 };
        let reduction = call.reduction().unwrap_or(Reduction::Sum);
        Self {
            collective,
            reducer: Reducer { element, reduction, ranks },
            total,
            element_size,
            operands,
        }
    }

    /// All ranks give the same answer, since they have agreed on the call.
    pub(super) fn is_large(&self) -> bool {
        let ranks = self.reducer.ranks;
        ranks > 1 && self.total >= LARGE_MIN.max(ranks * LARGE_PART_MIN)
    }

    /// These ranks' share of the total. Where the count does not divide, the first get one more.
    pub(super) fn parts(&self, ranks: Range<usize>) -> Range<usize> {
        let (elements, count) = (self.total / self.element_size, self.reducer.ranks);
        let start = |rank: usize| {
            (elements / count * rank + rank.min(elements % count)) * self.element_size
        };
        start(ranks.start)..start(ranks.end)
    }

    pub(super) fn read(&self, range: Range<usize>) -> Vec<u8> {
        let (memory, offset) = self.operands.source.expect("this rank has a source");
        let mut bytes = vec![0; range.len()];
        memory.read(offset + range.start, &mut bytes);
        bytes
    }

    /// Reads what this rank gives to a reduction.
    pub(super) fn contribution(&self, range: Range<usize>) -> Vec<u8> {
        let mut bytes = self.read(range);
        self.reducer.begin(&mut bytes);
        bytes
    }

    pub(super) fn write(&self, start: usize, bytes: &[u8]) {
        let (memory, offset) = self.operands.destination.expect("this rank has a destination");
        memory.write(offset + start, bytes);
    }
}
