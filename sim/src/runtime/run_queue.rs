//! The threads that are due, earliest first.
//!
//! A waiting thread is usually woken long before its timeout. So this heap moves its entry, where
//! `BinaryHeap` would leave a dead one behind for every wait.

use muslin_fabric::Time;

use super::ThreadId;

const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct RunQueue {
    heap: Vec<Entry>,
    /// Where each thread is in the heap.
    positions: Vec<u32>,
    pushed: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The time, and then first in, first out.
    key: (Time, u64),
    thread: ThreadId,
}

impl RunQueue {
    #[inline]
    pub(super) fn next(&self) -> Time {
        self.heap.first().map_or(Time::NEVER, |entry| entry.key.0)
    }

    /// Makes `thread` due at `time`, unless it is due sooner.
    pub(super) fn push(&mut self, thread: ThreadId, time: Time) {
        if self.positions.len() <= thread.0 {
            self.positions.resize(thread.0 + 1, ABSENT);
        }
        self.pushed += 1;
        let entry = Entry { key: (time, self.pushed), thread };
        let mut at = self.positions[thread.0] as usize;
        if at == ABSENT as usize {
            at = self.heap.len();
            self.heap.push(entry);
        } else if self.heap[at].key < entry.key {
            return;
        }
        while at > 0 && entry.key < self.heap[(at - 1) / 2].key {
            self.put(at, self.heap[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        self.put(at, entry);
    }

    pub(super) fn pop(&mut self) -> Option<ThreadId> {
        let first = self.heap.first()?.thread;
        self.positions[first.0] = ABSENT;
        let last = self.heap.pop()?;
        if !self.heap.is_empty() {
            let mut at = 0;
            while let Some(child) = self.earlier_child(at)
                && self.heap[child].key < last.key
            {
                self.put(at, self.heap[child]);
                at = child;
            }
            self.put(at, last);
        }
        Some(first)
    }

    fn earlier_child(&self, at: usize) -> Option<usize> {
        (2 * at + 1..self.heap.len().min(2 * at + 3)).min_by_key(|child| self.heap[*child].key)
    }

    fn put(&mut self, at: usize, entry: Entry) {
        self.heap[at] = entry;
        self.positions[entry.thread.0] = at as u32;
    }
}

#[cfg(test)]
mod tests {
    use muslin_fabric::{Rng, Stream};

    use super::*;

    #[test]
    fn agrees_with_a_sorted_list() {
        let mut rng = Rng::new(1, Stream::Random { host: 0, thread: 0 });
        let (mut queue, mut list) = (RunQueue::default(), Vec::<(Time, ThreadId)>::new());
        for _ in 0..10_000 {
            if rng.below(3) == 0 {
                list.sort_by_key(|(time, _)| *time);
                assert_eq!(queue.pop(), (!list.is_empty()).then(|| list.remove(0).1));
                continue;
            }
            let (time, thread) = (Time(rng.below(50)), ThreadId(rng.below(40) as usize));
            queue.push(thread, time);
            list.retain(|entry| entry.1 != thread || entry.0 <= time);
            if list.iter().all(|entry| entry.1 != thread) {
                list.push((time, thread));
            }
        }
    }
}
