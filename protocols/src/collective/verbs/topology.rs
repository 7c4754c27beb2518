//! Who is whose neighbour.

use std::ops::Range;

/// One rank's place in a ring, and in a binomial tree with rank 0 at its top.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) rank: usize,
    pub(super) ranks: usize,
}

impl Position {
    pub(super) fn parent(self) -> Option<usize> {
        self.rank.checked_sub(1).map(|below| self.rank & below)
    }

    /// Itself and all below it, which follow it without a gap.
    pub(super) fn subtree(self) -> Range<usize> {
        let width = self.parent().map_or(self.ranks, |parent| self.rank - parent);
        self.rank..self.ranks.min(self.rank + width)
    }

    /// In rising order, which is also that of the sizes of their subtrees.
    pub(super) fn children(self) -> impl DoubleEndedIterator<Item = Self> {
        let count = self.subtree().len().next_power_of_two().trailing_zeros();
        (0..count).map(move |bit| Self { rank: self.rank + (1 << bit), ..self })
    }

    pub(super) fn next(self) -> usize {
        (self.rank + 1) % self.ranks
    }

    /// The rank `steps` before it in the ring.
    pub(super) fn back(self, steps: usize) -> usize {
        (self.rank + self.ranks - steps % self.ranks) % self.ranks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtree_is_its_top_and_then_its_childrens_subtrees() {
        for ranks in 1..70 {
            for position in (0..ranks).map(|rank| Position { rank, ranks }) {
                let below = position.children().flat_map(Position::subtree);
                assert!([position.rank].into_iter().chain(below).eq(position.subtree()));
                assert!(position.children().all(|child| child.parent() == Some(position.rank)));
            }
            assert_eq!(Position { rank: 0, ranks }.subtree(), 0..ranks);
        }
    }
}
