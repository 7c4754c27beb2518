//! A host against its own requests and receives: `buffer-reused` and `read-too-early`.

use muslin::prelude::*;
use muslin::{Access, DescriptorPool, Payload, ReceiveRequest, SendRequest};
use muslin_sim::Rule::{BufferReused, ReadTooEarly};

use crate::end::{DATA, End, FLAG, Outcome, SPARE};
use crate::scene::{idle, scene};

/// The mistake is to trust time in place of the completion.
fn wait_if(end: &End, fixed: bool) -> Outcome {
    end.dawdle();
    if fixed { end.wait().map(drop) } else { Ok(()) }
}

#[test]
fn a_request_owns_its_buffer_until_it_is_polled() {
    let requests: [fn(&End) -> SendRequest<'static>; 4] =
        [|a| a.write(DATA), |a| a.send(DATA), |a| a.read(DATA), |a| a.add(8992..9000)];
    for request in requests {
        scene(
            move |a, fixed| {
                a.post(request(a).signaled())?;
                a.store(DATA.end..DATA.end + 1, 1)?;
                wait_if(a, fixed)?;
                a.store(DATA.end - 1..DATA.end + 1, 1)
            },
            |b, _| b.receive(DATA),
        )
        .breaks(BufferReused, &["store(DATA.end - 1", "post(request"]);
    }
}

#[test]
fn an_earlier_completion_does_not_free_a_later_request() {
    scene(
        |a, fixed| {
            a.post(a.write(SPARE).signaled_if(!fixed))?;
            a.post(a.write(DATA))?;
            a.post(a.write(FLAG).signaled_if(fixed))?;
            wait_if(a, true)?;
            a.store(DATA, 1)
        },
        idle,
    )
    .breaks(BufferReused, &["store(DATA", "post(a.write(DATA"]);
}

#[test]
fn every_entry_of_a_list_is_owned_but_inline_data_is_not() {
    scene(
        |a, fixed| {
            let entries = [a.entry(SPARE), a.entry(FLAG)];
            let payload =
                if fixed { Payload::Inline(&[0; 16]) } else { Payload::Entries(&entries) };
            a.post(SendRequest::write(payload, a.remote))?;
            Ok(a.region.store_release(FLAG.start, 1)?)
        },
        idle,
    )
    .breaks(BufferReused, &["store_release(", "post(SendRequest"]);
}

#[test]
fn a_buffer_that_two_queue_pairs_send_needs_both_completions() {
    scene(
        |a, fixed| {
            let other = a.new_link()?;
            other.post(a.write(0..64).signaled())?;
            a.run(a.write(DATA))?;
            if fixed {
                other.wait()?;
            }
            a.store(DATA, 1)?;
            a.tell()
        },
        |b, _| b.new_link().and_then(|_other| b.hear()),
    )
    .breaks(BufferReused, &["store(DATA", "post(a.write(0..64"]);
}

#[test]
fn a_result_must_be_polled_before_it_is_read() {
    let requests: [fn(&End) -> SendRequest<'static>; 2] = [|a| a.read(DATA), |a| a.add(0..8)];
    for request in requests {
        scene(
            move |a, fixed| {
                a.post(request(a).signaled())?;
                wait_if(a, fixed)?;
                a.load(0..8).map(drop)
            },
            idle,
        )
        .breaks(ReadTooEarly, &["load(", "post(request"]);
    }
}

#[test]
fn a_receive_must_be_polled_whenever_its_message_comes() {
    type Touch = fn(&End) -> Outcome;
    let (read, store): (Touch, Touch) = (|b| b.load(DATA).map(drop), |b| b.store(DATA, 0));
    for (rule, call, touch) in [(ReadTooEarly, "load(", read), (BufferReused, "store(", store)] {
        for is_sender_late in [false, true] {
            scene(
                move |a, _| {
                    if is_sender_late {
                        a.dawdle();
                    }
                    a.run(a.send(0..64))
                },
                move |b, fixed| {
                    b.receive(DATA)?;
                    if !is_sender_late {
                        b.dawdle();
                    }
                    if fixed {
                        b.wait()?;
                    }
                    touch(b)
                },
            )
            .breaks(rule, &[call, "receive(DATA", "run(a.send"]);
        }
    }
}

#[test]
fn the_senders_word_does_not_stand_in_for_a_receives_completion() {
    scene(
        |a, _| a.run(a.send(0..64)).and_then(|()| a.tell()),
        |b, fixed| {
            let entries = [b.entry(SPARE), b.entry(DATA)];
            b.queue_pair.post_receive(&ReceiveRequest::scatter(&entries))?;
            b.hear()?;
            wait_if(b, fixed)?;
            b.load(55..56).map(drop)
        },
    )
    .breaks(ReadTooEarly, &["load(", "post_receive(", "run(a.send"]);
}

#[test]
fn a_buffer_must_be_read_before_it_is_posted_again() {
    scene(
        |a, _| (0..2).try_for_each(|_| a.run(a.send(DATA))),
        |b, fixed| {
            b.receive(DATA)?;
            b.wait()?;
            if fixed {
                b.load(DATA)?;
            }
            b.receive(0..DATA.end)?;
            if !fixed {
                b.load(DATA)?;
            }
            b.wait().map(drop)
        },
    )
    .breaks(ReadTooEarly, &["load(", "receive(0..", "run(a.send"]);
}

#[test]
fn a_descriptor_must_not_go_back_to_its_pool_early() {
    scene(
        |a, fixed| {
            let mut pool = DescriptorPool::new(&a.domain, 1, 8)?;
            let descriptor = pool.get().unwrap();
            a.post(SendRequest::write(descriptor.entry(8), a.remote).signaled())?;
            wait_if(a, fixed)?;
            pool.put(descriptor).unwrap();
            Ok(pool.get().unwrap().write(0, b"next")?)
        },
        idle,
    )
    .breaks(BufferReused, &["write(0, b", "post(SendRequest"]);
}

#[test]
#[allow(unsafe_code)]
fn a_loan_of_bytes_is_a_read_or_a_store() {
    for (rule, call) in [(ReadTooEarly, "with_bytes("), (BufferReused, "with_bytes_mut(")] {
        scene(
            move |a, fixed| {
                let region = a.domain.register(8, Access::LOCAL_WRITE)?;
                a.post(SendRequest::read(region.entry(0, 8), a.remote).signaled())?;
                wait_if(a, fixed)?;
                // SAFETY: The simulated NIC runs only inside API calls, and the bodies make none.
                unsafe {
                    match rule {
                        ReadTooEarly => Ok(region.with_bytes(0, 8, |_| ())?),
                        _ => Ok(region.with_bytes_mut(0, 8, |_| ())?),
                    }
                }
            },
            idle,
        )
        .breaks(rule, &[call, "post(SendRequest"]);
    }
}
