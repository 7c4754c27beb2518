//! Checks the rings with loom, through the code that ships.
//!
//! Each check runs again with every ordering that it needs made weaker in turn, and must then fail.

use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::thread::{spawn, yield_now};

use crate::shared::completions::{self, Entry, LEVEL, Level, Ring};
use crate::shared::memory::Words;
use crate::shared::plain::Plain;
use crate::shared::submissions::{self, Consumer, HEAD, Producer, TAIL};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Weakened {
    Nothing,
    /// This ordering of this word of a submission ring, or of a completion ring.
    Submissions(usize, Ordering),
    Completions(usize, Ordering),
    /// The fence of the process, or of the supervisor.
    Fence(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Process,
    Supervisor,
}

#[derive(Clone)]
struct Modelled {
    atomics: Rc<[AtomicU64]>,
    /// loom fails the run if two accesses to one of these are not ordered.
    cells: Rc<[UnsafeCell<u64>]>,
    relaxed: Option<(usize, Ordering)>,
    has_fence: bool,
}

impl Modelled {
    fn new(words: usize, relaxed: Option<(usize, Ordering)>) -> Self {
        let atomics = (0..submissions::HEADER).map(|_| AtomicU64::new(0)).collect();
        Self {
            atomics,
            cells: (0..words).map(|_| UnsafeCell::new(0)).collect(),
            relaxed,
            has_fence: true,
        }
    }

    fn ordering(&self, index: usize, ordering: Ordering) -> Ordering {
        if self.relaxed == Some((index, ordering)) { Relaxed } else { ordering }
    }
}

#[allow(unsafe_code)]
impl Words for Modelled {
    fn load(&self, index: usize, ordering: Ordering) -> u64 {
        self.atomics[index].load(self.ordering(index, ordering))
    }

    fn store(&self, index: usize, value: u64, ordering: Ordering) {
        self.atomics[index].store(value, self.ordering(index, ordering));
    }

    fn fence(&self) {
        if self.has_fence {
            fence(SeqCst);
        }
    }

    fn read(&self, index: usize) -> u64 {
        // SAFETY: loom runs one of its threads at a time.
        self.cells[index].with(|word| unsafe { *word })
    }

    fn write(&self, index: usize, value: u64) {
        // SAFETY: As above.
        self.cells[index].with_mut(|word| unsafe { *word = value });
    }
}

/// A ring of one word, so that each is written over the last.
fn submission_ring(weakened: Weakened) -> (Producer<Modelled, 1>, Consumer<Modelled, 1>) {
    let relaxed = if let Weakened::Submissions(word, ordering) = weakened {
        Some((word, ordering))
    } else {
        None
    };
    let words = Modelled::new(submissions::HEADER + 1, relaxed);
    let side = |side| Modelled { has_fence: weakened != Weakened::Fence(side), ..words.clone() };
    (Producer::new(side(Side::Process)), Consumer::new(side(Side::Supervisor)))
}

fn submit(ring: &mut Producer<Modelled, 1>, word: u64) {
    while !ring.has_room(8) {
        yield_now();
    }
    ring.push(word.bytes());
    ring.publish();
}

fn take(ring: &mut Consumer<Modelled, 1>) -> u64 {
    let mut bytes = Vec::new();
    while ring.take(&mut bytes).map(|()| bytes.is_empty()).unwrap() {
        yield_now();
    }
    u64::from_bytes(&bytes)
}

fn holds_only_with(needed: &[Weakened], check: fn(Weakened)) {
    loom::model(move || check(Weakened::Nothing));
    for &weakened in needed {
        let outcome = catch_unwind(|| loom::model(move || check(weakened)));
        assert!(outcome.is_err(), "the check passed with {weakened:?}");
    }
}

#[test]
fn records_arrive_whole_and_in_order() {
    let needed =
        [TAIL, HEAD].map(|word| [Release, Acquire].map(|it| Weakened::Submissions(word, it)));
    holds_only_with(needed.as_flattened(), |weakened| {
        let (mut producer, mut consumer) = submission_ring(weakened);
        let process = spawn(move || [7, 8].map(|word| submit(&mut producer, word)));
        assert_eq!([take(&mut consumer), take(&mut consumer)], [7, 8]);
        process.join().unwrap();
    });
}

#[test]
fn a_supervisor_never_sleeps_through_a_record() {
    holds_only_with(&[Side::Process, Side::Supervisor].map(Weakened::Fence), |weakened| {
        let (mut producer, consumer) = submission_ring(weakened);
        let process = spawn(move || {
            submit(&mut producer, 7);
            producer.needs_doorbell()
        });
        let sleeps = consumer.may_sleep();
        assert!(process.join().unwrap() || !sleeps);
    });
}

#[test]
fn a_completions_place_is_reused_only_after_word_of_its_poll() {
    let needed = [Release, Acquire]
        .map(|it| [Weakened::Completions(LEVEL, it), Weakened::Submissions(TAIL, it)]);
    holds_only_with(needed.as_flattened(), |weakened| {
        let relaxed = if let Weakened::Completions(word, ordering) = weakened {
            Some((word, ordering))
        } else {
            None
        };
        let words = Modelled::new(completions::HEADER + completions::ENTRY_WORDS, relaxed);
        let (written, polled) = (Ring::<_, 1>(words.clone()), Ring::<_, 1>(words));
        let (mut producer, mut consumer) = submission_ring(weakened);
        let process = spawn(move || {
            for position in 0..2 {
                while polled.level().tail == position {
                    yield_now();
                }
                assert_eq!(polled.read(position).stamp, 7 + position);
                submit(&mut producer, 1);
            }
        });
        for position in 0..2 {
            written.write(position, &Entry { stamp: 7 + position, ..Plain::zeroed() });
            written.publish(Level { tail: position + 1, ..Level::default() });
            assert_eq!(take(&mut consumer), 1);
        }
        process.join().unwrap();
    });
}
