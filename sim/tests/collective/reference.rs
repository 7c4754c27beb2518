//! What each call must give, worked out one rank after another in wide integers.

use muslin_protocols::collective::ElementType::{self, *};
use muslin_protocols::collective::Reduction::{self, *};
use muslin_protocols::collective::{bf16, f16};
use serde::{Deserialize, Serialize};

pub(crate) const TYPES: [(ElementType, usize); 10] = [
    (U64, 8),
    (I64, 8),
    (U32, 4),
    (I32, 4),
    (U8, 1),
    (I8, 1),
    (F64, 8),
    (F32, 4),
    (F16, 2),
    (Bf16, 2),
];
pub(crate) const REDUCTIONS: [Reduction; 5] = [Sum, Product, Max, Min, Average];

/// The data repeats, for speed. A prime, so that a chunk in the wrong place still shows.
const PERIOD: usize = 251;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Collective {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) collective: Collective,
    pub(crate) ranks: usize,
    pub(crate) root: usize,
    /// Indices into the two lists above.
    pub(crate) element: usize,
    pub(crate) reduction: usize,
    /// Of the larger operand, before it is rounded down.
    pub(crate) bytes: usize,
    pub(crate) in_place: bool,
    pub(crate) salt: u8,
}

impl Step {
    pub(crate) fn size(self) -> usize {
        TYPES[self.element].1
    }

    pub(crate) fn count(self) -> usize {
        let has_parts =
            matches!(self.collective, Collective::ReduceScatter | Collective::AllGather);
        self.bytes / self.size() / if has_parts { self.ranks } else { 1 }
    }

    pub(crate) fn source(self, rank: usize) -> Vec<u8> {
        let parts = if self.collective == Collective::ReduceScatter { self.ranks } else { 1 };
        self.encode(0, parts * self.count(), |index| self.value(rank, index))
    }

    /// Empty for a rank that gets nothing.
    pub(crate) fn result(self, rank: usize) -> Vec<u8> {
        let reduced = |start| self.encode(start, self.count(), |index| self.reduced(index));
        match self.collective {
            Collective::Reduce if rank != self.root => Vec::new(),
            Collective::Reduce | Collective::AllReduce => reduced(0),
            Collective::ReduceScatter => reduced(rank * self.count()),
            Collective::Broadcast => self.source(self.root),
            Collective::AllGather => {
                Vec::from_iter((0..self.ranks).map(|rank| self.source(rank))).concat()
            }
        }
    }

    /// Integers take their whole range. Floats are such that no order of operations rounds them.
    fn value(self, rank: usize, index: usize) -> i128 {
        let seed = ((rank * PERIOD + index) * 256 + usize::from(self.salt)) as u64;
        let noise = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(seed | 1);
        let small = i128::from(noise % 15) - 7;
        match (TYPES[self.element].0, REDUCTIONS[self.reduction]) {
            (F16 | Bf16 | F32 | F64, Product) if (rank + index).is_multiple_of(3) => 2,
            (F16 | Bf16 | F32 | F64, Product) => (small | 1).signum(),
            (F16 | Bf16 | F32 | F64, Average) => small * self.ranks as i128,
            (F16 | Bf16 | F32 | F64, _) => small,
            (_, Product) => self.wrap((noise | 1).into()),
            _ => self.wrap(noise.into()),
        }
    }

    fn reduced(self, index: usize) -> i128 {
        let values = (0..self.ranks).map(|rank| self.value(rank, index));
        match REDUCTIONS[self.reduction] {
            Sum => values.sum(),
            Product => values.fold(1, i128::wrapping_mul),
            Max => values.max().unwrap(),
            Min => values.min().unwrap(),
            _ => self.wrap(values.sum()) / self.ranks as i128,
        }
    }

    fn wrap(self, value: i128) -> i128 {
        let spare = 128 - 8 * self.size();
        match TYPES[self.element].0 {
            U8 | U32 | U64 => value & ((1 << (8 * self.size())) - 1),
            _ => value << spare >> spare,
        }
    }

    fn encode(self, start: usize, count: usize, value: impl Fn(usize) -> i128) -> Vec<u8> {
        let mut period = Vec::new();
        for value in (start..start + count.min(PERIOD)).map(|index| value(index % PERIOD)) {
            match TYPES[self.element].0 {
                F16 => period.extend(f16::from_f32(value as f32).to_le_bytes()),
                Bf16 => period.extend(bf16::from_f32(value as f32).to_le_bytes()),
                F32 => period.extend((value as f32).to_le_bytes()),
                F64 => period.extend((value as f64).to_le_bytes()),
                _ => period.extend(&value.to_le_bytes()[..self.size()]),
            }
        }
        let mut bytes = period.repeat(count.div_ceil(PERIOD));
        bytes.truncate(count * self.size());
        bytes
    }
}
