//! Ring buffers that wrap many times, each with the usual way to get it wrong.

use std::ops::Range;

use muslin::prelude::*;
use muslin::{Payload, SendRequest};
use muslin_sim::Rule::ReadTooEarly;

use crate::end::{DEPTH, End, FLAG, Outcome, SPARE};
use crate::scene::scene;

const SLOTS: u64 = 4;
const ITEMS: u64 = 40;
const TAIL: Range<usize> = FLAG;
const HEAD: Range<usize> = SPARE;

fn slot(item: u64) -> Range<usize> {
    let start = (item % SLOTS) as usize * 100;
    start..start + 100
}

/// Signals one request in four, and polls only when the queue would fill.
struct Poster<'a>(&'a End, u32);

impl Poster<'_> {
    #[track_caller]
    fn post(&mut self, request: SendRequest<'_>) -> Outcome {
        if self.1 == DEPTH {
            self.0.wait()?;
            self.1 -= 4;
        }
        self.1 += 1;
        self.0.post(request.signaled_if(self.1.is_multiple_of(4)))
    }
}

/// The producer reuses a source slot on the strength of its credit alone.
fn produce(a: &End, has_credit: impl Fn(u64) -> Outcome) -> Outcome {
    let mut poster = Poster(a, 0);
    for item in 0..ITEMS {
        has_credit((item + 1).saturating_sub(SLOTS))?;
        a.store(slot(item), item as u8)?;
        poster.post(a.write(slot(item)))?;
        let tail = (item + 1).to_ne_bytes();
        poster.post(SendRequest::write(Payload::Inline(&tail), a.remote.offset(TAIL.start)))?;
    }
    Ok(())
}

#[test]
fn writes_with_a_head_word_that_is_written_back() {
    scene(
        |a, _| produce(a, |head| a.acquire(HEAD.start, head)),
        |b, fixed| {
            let mut poster = Poster(b, 0);
            for item in 0..ITEMS {
                b.acquire(TAIL.start, item + 1)?;
                if fixed {
                    assert_eq!(b.load(slot(item))?, [item as u8; 100]);
                }
                // One word is the source of all these writes, and moves on under them.
                b.region.store_release(HEAD.start, item + 1)?;
                poster.post(b.write(HEAD))?;
                if !fixed {
                    b.load(slot(item))?;
                }
            }
            Ok(())
        },
    )
    .seeds(16)
    .breaks(ReadTooEarly, &["load(slot", "post(a.write(slot"]);
}

#[test]
fn writes_with_a_head_word_that_the_producer_reads() {
    scene(
        |a, _| {
            let link = a.new_link()?;
            produce(a, |head| {
                while a.region.load_acquire(HEAD.start)? < head {
                    link.run(a.read(HEAD))?;
                }
                Ok(())
            })
        },
        |b, _| {
            let _link = b.new_link()?;
            for item in 0..ITEMS {
                // A producer that polls across the fabric would never count as stuck.
                let deadline = b.host.now() + std::time::Duration::from_millis(2);
                while b.region.load_acquire(TAIL.start)? <= item {
                    if b.host.now() > deadline {
                        return Ok(());
                    }
                }
                assert_eq!(b.load(slot(item))?, [item as u8; 100]);
                b.region.store_release(HEAD.start, item + 1)?;
            }
            Ok(())
        },
    )
    .is_silent();
}

#[test]
fn sends_with_credits() {
    scene(
        |a, _| {
            (0..SLOTS).try_for_each(|_| a.receive(0..0))?;
            for item in 0..ITEMS {
                if item >= SLOTS {
                    a.wait_for_message()?;
                    a.receive(0..0)?;
                }
                a.store(slot(item), item as u8)?;
                a.post(a.send(slot(item)).signaled_if(item % 2 == 0))?;
            }
            Ok(())
        },
        |b, _| {
            (0..SLOTS).try_for_each(|item| b.receive(slot(item)))?;
            for item in 0..ITEMS {
                b.wait_for_message()?;
                // No message can take the receive before its credit has gone.
                b.receive(slot(item))?;
                assert_eq!(b.load(slot(item))?, [item as u8; 100]);
                if item + SLOTS < ITEMS {
                    b.post(b.send(0..0).signaled_if(item % 2 == 0))?;
                }
            }
            Ok(())
        },
    )
    .seeds(16)
    .is_silent();
}

#[test]
fn writes_with_immediates_and_credits_by_atomic() {
    scene(
        |a, fixed| {
            for item in 0..ITEMS {
                // One credit too many.
                a.acquire(HEAD.start, (item + u64::from(fixed)).saturating_sub(SLOTS))?;
                let target = a.remote.offset(slot(item).start);
                a.run(SendRequest::write_with_immediate(a.entry(0..100), target, 0))?;
            }
            Ok(())
        },
        |b, fixed| {
            (0..DEPTH).try_for_each(|_| b.receive(0..0))?;
            for item in 0..ITEMS {
                b.wait_for_message()?;
                b.receive(0..0)?;
                if !fixed && item == 0 {
                    b.dawdle();
                }
                b.load(slot(item))?;
                b.post(b.add(HEAD).signaled())?;
            }
            Ok(())
        },
    )
    .breaks(ReadTooEarly, &["load(slot", "run(SendRequest"]);
}
