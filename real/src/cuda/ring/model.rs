//! Checks the rings with loom: the host's half as it ships, against a model of the kernel's.
//!
//! The model has the accesses and orderings of `rc.cuh` and `log.cuh`. Each check runs again with
//! every release and every acquire in turn made relaxed, and must then fail.

use std::panic::catch_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::{spawn, yield_now};
use muslin::backend::panic_message;
use muslin::log::Level;
use muslin::{Host, Status};
use muslin_protocols::gpu::backend::{Breakdown, Slot};

use super::requests::*;
use super::{Lines, Words, lines};

/// The word and the ordering that is made relaxed.
type Weakened = Option<(usize, Ordering)>;

/// Both rings have their atomic words at the start.
const ATOMICS: usize = 19;

#[derive(Clone)]
struct Modelled {
    atomics: Arc<[AtomicU64]>,
    /// loom fails the run if two accesses to one of these are not ordered.
    cells: Arc<[UnsafeCell<u64>]>,
    weakened: Weakened,
}

// SAFETY: loom runs one of its threads at a time.
unsafe impl Send for Modelled {}

impl Modelled {
    fn new(words: usize, weakened: Weakened) -> Self {
        Self {
            atomics: (0..ATOMICS).map(|_| AtomicU64::new(0)).collect(),
            cells: (0..words).map(|_| UnsafeCell::new(0)).collect(),
            weakened,
        }
    }

    fn ordering(&self, index: usize, ordering: Ordering) -> Ordering {
        if self.weakened == Some((index, ordering)) { Relaxed } else { ordering }
    }

    fn await_past(&self, index: usize, value: u64) {
        while self.load(index, Acquire) <= value {
            yield_now();
        }
    }
}

impl Words for Modelled {
    fn load(&self, index: usize, ordering: Ordering) -> u64 {
        self.atomics[index].load(self.ordering(index, ordering))
    }

    fn store(&self, index: usize, value: u64, ordering: Ordering) {
        self.atomics[index].store(value, self.ordering(index, ordering));
    }

    fn read(&self, index: usize) -> u64 {
        // SAFETY: loom panics before an access that races.
        self.cells[index].with(|word| unsafe { *word })
    }

    fn write(&self, index: usize, value: u64) {
        // SAFETY: As in `read`.
        self.cells[index].with_mut(|word| unsafe { *word = value });
    }
}

/// A ring of one slot, so that the second send writes over the first.
fn one_slot(weakened: Weakened) -> (Modelled, Requests<Modelled>) {
    let words = Modelled::new(Requests::<Modelled>::words_for(1), weakened);
    (words.clone(), Requests::new(words, 1))
}

/// `Queue::submit`, of a write whose source address is its number.
fn submit(kernel: &Modelled, number: u64, rings: bool) {
    (SLOTS..).zip([number, 0, 0, 0]).for_each(|(index, word)| kernel.write(index, word));
    kernel.store(WRITTEN, number + 1, Release);
    if rings {
        kernel.store(RUNG, number + 1, Release);
    }
}

/// `Queue::take_completion`, once the word at `news` shows it.
fn take(kernel: &Modelled, news: usize, number: u64) -> u64 {
    kernel.await_past(news, number);
    let completion = kernel.read(SLOTS + SLOT_WORDS + number as usize % 2);
    kernel.store(TAKEN, number + 1, Release);
    completion
}

fn fetch(host: &mut Requests<Modelled>, number: u64, flushes: bool) {
    loop {
        if flushes {
            host.ring();
        }
        match host.fetch() {
            (_, slots) if slots.is_empty() => yield_now(),
            (first, slots) => {
                let [(Slot::Write { source, .. }, _)] = slots[..] else { panic!("{slots:?}") };
                return assert_eq!((first, source.address), (number, number));
            }
        }
    }
}

/// The first send succeeds, and the second fails.
fn two_sends(weakened: Weakened, flushes: bool) {
    let (kernel, mut host) = one_slot(weakened);
    let news = if flushes { FLUSH_TAKEN } else { PRODUCED };
    let kernel = spawn(move || {
        submit(&kernel, 0, !flushes);
        assert_eq!(take(&kernel, news, 0), 1);
        submit(&kernel, 1, !flushes);
        assert_eq!(take(&kernel, news, 1), NONE);
        assert_eq!((kernel.read(FAILED_SLOT), kernel.read(FAILED_STATUS) as i64), (1, -3));
    });
    for number in 0..2 {
        fetch(&mut host, number, flushes);
        match number {
            0 => host.complete(1),
            _ => {
                host.fail(&Breakdown { slot: Some(1), status: Status::IoError, cause: "x".into() })
            }
        }
        if flushes {
            host.take_all();
        }
    }
    kernel.join().unwrap();
}

/// `Log::write` twice into a ring of one line. The second finds room, or is dropped.
fn two_lines(weakened: Weakened) {
    let kernel = Modelled::new(Lines::<Modelled>::words_for(1), weakened);
    let mut host = Lines::new(kernel.clone(), 1);
    let log = crate::RealHost::new().log().clone();
    let capture = log.capture(Level::Debug);
    let kernel = spawn(move || {
        let mut written = 0;
        for _ in 0..2 {
            if written - kernel.load(lines::READ, Acquire) < 1 {
                kernel.write(lines::LINES, Level::Debug as u64);
                written += 1;
                kernel.store(lines::WRITTEN, written, Release);
            }
            yield_now();
        }
        written
    });
    for _ in 0..2 {
        host.drain(&log);
        yield_now();
    }
    let written = kernel.join().unwrap();
    host.drain(&log);
    assert_eq!(capture.text().matches("DEBUG").count() as u64, written);
}

fn holds_only_with_every_ordering(check: fn(Weakened), words: [usize; 2]) {
    loom::model(move || check(None));
    for weakened in words.into_iter().flat_map(|word| [(word, Release), (word, Acquire)]) {
        let Err(panic) = catch_unwind(|| loom::model(move || check(Some(weakened)))) else {
            panic!("the check passed with {weakened:?} made relaxed");
        };
        assert!(panic_message(&*panic).contains("Causality violation"), "{weakened:?}");
    }
}

#[test]
fn a_doorbell_and_progress_pass_a_slot_back_and_forth() {
    holds_only_with_every_ordering(|weakened| two_sends(weakened, false), [RUNG, PRODUCED]);
}

#[test]
fn a_flush_passes_a_slot_back_and_forth() {
    holds_only_with_every_ordering(|weakened| two_sends(weakened, true), [WRITTEN, FLUSH_TAKEN]);
}

#[test]
fn a_log_line_passes_back_and_forth() {
    holds_only_with_every_ordering(two_lines, [lines::WRITTEN, lines::READ]);
}
