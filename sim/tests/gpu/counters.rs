//! What a receiver may touch, by what it has seen of its counter.

use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::gpu::{Gpu, Transport};
use muslin_sim::{Rule, RunError, World};

use crate::scene::{COUNTER, End, Parts, Result, SLICE, TRANSPORTS, expect_finding, scene};

const PUT: &str = "put_and_wait(";
const MOMENT: Duration = Duration::from_millis(100);

fn put(end: &End, _: bool) -> Result {
    end.run(1, |thread, end| end.put_and_wait(thread, 0, 1))
}

fn put_late(end: &End, fixed: bool) -> Result {
    end.host.sleep(2 * MOMENT);
    put(end, fixed)
}

/// `access` breaks `rule` whether it comes before the put or after it, unless it waits for it.
#[track_caller]
fn needs_the_counter(rule: Rule, call: &str, access: fn(&Parts)) {
    let receiver = move |end: &End, fixed| {
        end.host.sleep(MOMENT);
        end.run(1, move |thread, end| {
            if fixed {
                end.await_count(thread, 1);
            }
            access(end);
        })
    };
    for transport in TRANSPORTS {
        for sender in [put, put_late] {
            scene(transport, sender, receiver).always_breaks(rule, &[call, PUT]);
        }
    }
}

#[test]
fn a_read_of_the_data_needs_the_counter() {
    needs_the_counter(Rule::ReadTooEarly, "load(0)", |end| drop(end.load(0)));
}

#[test]
fn a_store_to_the_data_needs_the_counter() {
    needs_the_counter(Rule::WriteRace, "fill(0", |end| end.fill(0, 0));
}

#[test]
fn a_counter_is_not_for_plain_reads() {
    let read = |end: &Parts| drop(end.buffer.read_to_vec(COUNTER, 8));
    needs_the_counter(Rule::ReadTooEarly, "read_to_vec(", read);
}

#[test]
fn clearing_a_counter_may_wipe_out_an_addition() {
    let clear = |end: &Parts| end.buffer.counter_init(COUNTER).unwrap();
    needs_the_counter(Rule::WriteRace, "counter_init(", clear);
}

#[test]
fn what_one_thread_has_acquired_reaches_another_only_by_a_barrier() {
    let receiver = |end: &End, fixed| {
        end.run(2, move |thread, end| {
            match thread.index() {
                0 => _ = end.await_count(thread, 1),
                _ => end.host.sleep(MOMENT),
            }
            if fixed {
                thread.sync_threads();
            }
            end.load(0);
        })
    };
    for transport in TRANSPORTS {
        scene(transport, put, receiver).always_breaks(Rule::ReadTooEarly, &["load(0)", PUT]);
    }
}

#[test]
fn a_warps_barrier_tells_no_other_warp() {
    let receiver = |end: &End, fixed| {
        end.run(33, move |thread, end| {
            if thread.index() == 0 {
                end.await_count(thread, 1);
            }
            if fixed {
                thread.sync_threads()
            } else {
                thread.sync_warp()
            }
            end.load(0);
        })
    };
    for transport in TRANSPORTS {
        let scene = scene(transport, put, receiver);
        scene.always_breaks(Rule::ReadTooEarly, &["load(0)", PUT]);
        assert!(scene.failure(1).to_string().contains("receiver block 0 thread 32 reads"));
    }
}

#[test]
fn a_barrier_passes_on_nothing_that_comes_after_it() {
    let receiver = |end: &End, fixed| {
        end.host.sleep(MOMENT);
        end.run(8, move |thread, end| {
            for round in 0..2 {
                thread.sync_threads();
                match (thread.index(), round) {
                    (3, 0) => _ = end.await_count(thread, 1),
                    (5, _) if round == u8::from(fixed) => drop(end.load(0)),
                    _ => {}
                }
            }
        })
    };
    for transport in TRANSPORTS {
        scene(transport, put, receiver).always_breaks(Rule::ReadTooEarly, &["load(0)", PUT]);
    }
}

#[test]
fn a_slot_may_be_put_to_again_once_the_receiver_has_given_it_back() {
    let sender = |end: &End, fixed| {
        end.run(1, move |thread, end| {
            for round in 0..3 {
                if fixed {
                    end.await_count(thread, round);
                }
                end.put_and_wait(thread, 0, 1);
                end.host.sleep(MOMENT);
            }
        })
    };
    let receiver = |end: &End, _| {
        end.run(1, |thread, end| {
            for round in 1..=3 {
                end.await_count(thread, round);
                end.load(0);
                end.put_and_wait(thread, 1, 1);
            }
        })
    };
    for transport in TRANSPORTS {
        scene(transport, sender, receiver).always_breaks(Rule::ReadTooEarly, &["load(0)", PUT]);
    }
}

/// Senders 0 and 1 put and add, in that order. Sender 2 puts before both, and does not add.
fn gather(
    transports: [Transport; 3],
    count: u64,
    slices: &'static [usize],
) -> Result<(), RunError> {
    let mut world = World::new(count);
    for (slice, transport) in transports.into_iter().enumerate() {
        world.host(format!("sender{slice}"), move |host| -> Result {
            let peer = host.dial(&format!("receiver:{}", slice + 1), Duration::MAX)?;
            let end = Parts::open(&host, peer, transport)?;
            end.fill(slice, 7);
            host.sleep([2, 3, 1][slice] * MOMENT);
            end.run(1, move |thread, end| end.put_and_wait(thread, slice, (slice < 2).into()))?;
            end.hear()
        });
    }
    let receiver = world.host("receiver", move |host| -> Result {
        let (gpu, mut ends) = (Gpu::open(&host)?, Vec::new());
        let buffer = gpu.allocate(COUNTER + 8)?;
        for (port, transport) in (1..).zip(transports) {
            let peer = host.listen(&format!("receiver:{port}"))?.accept()?;
            ends.push(Parts::connect((&host, &gpu), &buffer, peer, transport)?);
        }
        // It looks just once, so it learns only what the word then holds.
        host.sleep(MOMENT * (2 * count as u32 + 3) / 2);
        assert_eq!(buffer.counter_read(COUNTER)?, count);
        let loaded: Vec<_> = slices.iter().map(|&slice| ends[0].load(slice)).collect();
        host.sleep(2 * MOMENT);
        assert!(loaded[0] == [7; SLICE]);
        Ok(())
    });
    world.run().inspect(|()| receiver.join().unwrap().unwrap())
}

#[test]
fn a_shared_counter_releases_for_those_who_have_added_and_no_more() {
    for choice in 0..8 {
        let transports = [0, 1, 2].map(|sender| TRANSPORTS[choice >> sender & 1]);
        assert_eq!(gather(transports, 1, &[0]), Ok(()));
        assert_eq!(gather(transports, 2, &[0, 1]), Ok(()));
        for error in [gather(transports, 1, &[0, 1]), gather(transports, 2, &[0, 1, 2])] {
            expect_finding(&error.unwrap_err(), Rule::ReadTooEarly, &["load(slice", PUT]);
        }
    }
}
