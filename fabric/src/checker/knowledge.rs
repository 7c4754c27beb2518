//! What a thread may rely on. It is a vector clock whose components are queue pairs.

use std::sync::Arc;

/// A point in the stream of a queue pair's requests: a request, and a byte of its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    /// Counts from 1, and goes on across resets.
    pub(super) request: u64,
    pub(super) bytes: u32,
}

impl Position {
    pub(super) const WHOLE: u32 = u32::MAX;

    pub(super) fn after(request: u64) -> Self {
        Self { request, bytes: Self::WHOLE }
    }
}

/// What is known of one queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Facts {
    /// Its requests up to this one have completed.
    pub(super) completed: u64,
    /// Its messages up to here are in the peer's memory, unless that has relaxed ordering.
    pub(super) landed: Position,
    /// Its messages up to this one are in the peer's memory, whatever the ordering.
    pub(super) flushed: u64,
    /// It has become ready to receive this many times.
    pub(super) readied: u32,
}

impl Facts {
    fn join(self, other: Self) -> Self {
        Self {
            completed: self.completed.max(other.completed),
            landed: self.landed.max(other.landed),
            flushed: self.flushed.max(other.flushed),
            readied: self.readied.max(other.readied),
        }
    }
}

/// Cheap to clone. Whatever passes word between threads carries one, and joins it on arrival.
#[derive(Clone, Debug, Default)]
pub struct Knowledge(Option<Arc<Vec<(u32, Facts)>>>);

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        match (&self.0, &other.0) {
            (_, None) => {}
            (None, Some(_)) => self.clone_from(other),
            (Some(ours), Some(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Some(_), Some(theirs)) => {
                theirs.iter().for_each(|(pair, facts)| self.learn(*pair, *facts))
            }
        }
    }

    /// `pair` is a queue pair's serial number.
    pub(super) fn of(&self, pair: u32) -> Facts {
        self.find(pair).map_or_else(|_| Facts::default(), |index| self.entries()[index].1)
    }

    pub(super) fn learn(&mut self, pair: u32, facts: Facts) {
        match self.find(pair) {
            Ok(index) => {
                let known = self.entries()[index].1;
                if known.join(facts) != known {
                    self.entries_mut()[index].1 = known.join(facts);
                }
            }
            Err(index) => self.entries_mut().insert(index, (pair, facts)),
        }
    }

    fn find(&self, pair: u32) -> Result<usize, usize> {
        self.entries().binary_search_by_key(&pair, |(serial, _)| *serial)
    }

    fn entries(&self) -> &[(u32, Facts)] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    fn entries_mut(&mut self) -> &mut Vec<(u32, Facts)> {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}
