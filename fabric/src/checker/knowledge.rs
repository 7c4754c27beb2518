//! What a thread may rely on. It is a vector clock over queue pairs and threads.

use std::sync::Arc;

use crate::Caller;

/// How far a queue pair is known to have come. All but the last count its requests.
#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// They have completed, well or badly.
    Completed,
    /// The reads and atomics among them have finished, as a fence behind them shows.
    Fetched,
    /// Their bytes are in the peer's memory, unless that is a GPU's or has relaxed ordering.
    Landed,
    /// The peer has seen that itself, which is enough for a GPU's memory too.
    Seen,
    /// Their bytes are in the peer's memory, whatever its ordering.
    Flushed,
    /// The receives that they took have been polled.
    Received,
    /// It has become ready to receive this many times.
    Readied,
}

/// One component of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u64);

impl Key {
    fn of_pair(serial: u32, fact: Fact) -> Self {
        Self(u64::from(serial) << 8 | fact as u64)
    }

    fn of_thread(caller: Caller) -> Self {
        Self(1 << 63 | u64::from(caller.host.0) << 32 | u64::from(caller.thread))
    }
}

/// One access of a thread to registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    thread: Key,
    /// Counts the accesses of all threads.
    pub(super) tick: u64,
}

impl Stamp {
    pub(super) fn shares_thread_with(self, other: Self) -> bool {
        self.thread == other.thread
    }
}

/// Cheap to clone. Whatever passes word between threads carries one, and joins it on arrival.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// Sorted, and copied only when it changes while it is shared.
    entries: Option<Arc<[(Key, u64)]>>,
    /// The owner's last access. It is kept apart, so that an access copies nothing.
    latest: Option<Stamp>,
}

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        match (&self.entries, &other.entries) {
            (_, None) => {}
            (None, Some(_)) => self.entries.clone_from(&other.entries),
            (Some(ours), Some(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Some(_), Some(theirs)) => self.merge(theirs),
        }
        if let Some(stamp) = other.latest.filter(|stamp| !self.has_seen(*stamp)) {
            match &mut self.latest {
                Some(ours) if !ours.shares_thread_with(stamp) => {
                    self.merge(&[(stamp.thread, stamp.tick)]);
                }
                latest => *latest = Some(stamp),
            }
        }
    }

    /// `pair` is a queue pair's serial number.
    pub(super) fn has(&self, pair: u32, fact: Fact, count: u64) -> bool {
        self.get(Key::of_pair(pair, fact)) >= count
    }

    pub(super) fn learn(&mut self, pair: u32, fact: Fact, count: u64) {
        if !self.has(pair, fact, count) {
            self.merge(&[(Key::of_pair(pair, fact), count)]);
        }
    }

    pub(super) fn has_seen(&self, stamp: Stamp) -> bool {
        self.latest.is_some_and(|ours| ours.shares_thread_with(stamp) && ours.tick >= stamp.tick)
            || self.get(stamp.thread) >= stamp.tick
    }

    /// Notes a new access by the thread whose knowledge this is.
    pub(super) fn stamp(&mut self, caller: Caller, tick: u64) -> Stamp {
        let stamp = Stamp { thread: Key::of_thread(caller), tick };
        if let Some(inherited) = self.latest.replace(stamp)
            && !inherited.shares_thread_with(stamp)
        {
            self.merge(&[(inherited.thread, inherited.tick)]);
        }
        stamp
    }

    fn get(&self, key: Key) -> u64 {
        let entries = self.entries.as_deref().unwrap_or_default();
        entries.binary_search_by_key(&key, |entry| entry.0).map_or(0, |index| entries[index].1)
    }

    /// `theirs` is sorted.
    fn merge(&mut self, theirs: &[(Key, u64)]) {
        let ours = self.entries.get_or_insert_default();
        let (mut index, mut missing) = (0, Vec::new());
        for &(key, count) in theirs {
            while ours.get(index).is_some_and(|entry| entry.0 < key) {
                index += 1;
            }
            match ours.get(index).filter(|entry| entry.0 == key) {
                Some(known) if known.1 < count => Arc::make_mut(ours)[index].1 = count,
                Some(_) => {}
                None => missing.push((key, count)),
            }
        }
        if !missing.is_empty() {
            missing.extend_from_slice(ours);
            missing.sort();
            *ours = missing.into();
        }
    }
}
