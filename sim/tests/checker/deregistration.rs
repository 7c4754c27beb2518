//! `deregistered-in-flight`, and tearing down.

use muslin::prelude::*;
use muslin::{Access, QueuePairState, ReceiveRequest, SendRequest};
use muslin_sim::Rule::DeregisteredInFlight;

use crate::end::{DATA, End, Outcome, SPARE};
use crate::scene::{idle, scene};

#[test]
fn a_source_must_outlive_a_request_that_the_program_cares_about() {
    let ways_to_go_on: [fn(&End) -> Outcome; 3] =
        [|a| a.wait().map(drop), |a| a.post(a.flag()), |a| a.hear()];
    for go_on in ways_to_go_on {
        scene(
            move |a, fixed| {
                let region = a.domain.register(8, Access::empty())?;
                a.post(SendRequest::send(region.entry(0, 8)).signaled())?;
                a.dawdle();
                if fixed {
                    return a.wait().map(drop);
                }
                region.deregister()?;
                go_on(a)
            },
            |b, _| {
                b.receive(SPARE)?;
                b.wait()?;
                b.tell()
            },
        )
        .breaks(DeregisteredInFlight, &["deregister(", "post(SendRequest"]);
    }
}

#[test]
fn a_drop_is_placed_after_the_last_call() {
    scene(
        |a, fixed| {
            let region = a.domain.register(8, Access::LOCAL_WRITE)?;
            a.post(SendRequest::read(region.entry(0, 8), a.remote).signaled())?;
            let _kept = fixed.then_some(region);
            a.wait().map(drop)
        },
        idle,
    )
    .breaks(DeregisteredInFlight, &["post(SendRequest", "post(SendRequest"]);
}

#[test]
fn it_explains_a_peer_that_waits_in_vain() {
    scene(
        |a, fixed| {
            a.hear()?;
            let region = a.domain.register(8, Access::empty())?;
            // The message ahead holds this one back until the region has gone.
            a.post(a.send(SPARE))?;
            a.post(SendRequest::send(region.entry(0, 8)))?;
            if !fixed {
                region.deregister()?;
            }
            a.tell()?;
            a.hear()
        },
        |b, _| {
            b.tell()?;
            b.hear()?;
            for _ in 0..2 {
                b.receive(SPARE)?;
                b.wait()?;
            }
            b.tell()
        },
    )
    .under(muslin_sim::Profile::typical())
    .breaks(DeregisteredInFlight, &["deregister(", "post(SendRequest"]);
}

#[test]
fn a_target_must_outlive_the_peers_request() {
    for is_read in [false, true] {
        scene(
            move |a, fixed| {
                let (_region, remote) = a.new_region()?;
                let request = if is_read { SendRequest::read } else { SendRequest::write };
                a.post(request(a.entry(DATA), remote).signaled())?;
                if !fixed {
                    a.tell()?;
                }
                let outcome = a.wait().map(drop);
                a.tell().and(if fixed { outcome } else { Ok(()) })
            },
            |b, fixed| {
                let (region, _) = b.new_region()?;
                b.hear()?;
                region.deregister()?;
                if fixed { Ok(()) } else { b.hear() }
            },
        )
        .breaks(DeregisteredInFlight, &["deregister(", "post(request"]);
    }
}

#[test]
fn a_receive_needs_its_region_only_if_a_message_comes() {
    scene(
        |a, fixed| {
            a.hear()?;
            if fixed { Ok(()) } else { a.post(a.send(SPARE)) }
        },
        |b, fixed| {
            let region = b.domain.register(8, Access::LOCAL_WRITE)?;
            b.queue_pair.post_receive(&ReceiveRequest::new(region.entry(0, 8)))?;
            region.deregister()?;
            b.tell()?;
            if fixed {
                b.move_to(QueuePairState::Error)?;
            }
            b.wait().unwrap_err();
            Ok(())
        },
    )
    .breaks(DeregisteredInFlight, &["deregister(", "post_receive("]);
}

#[test]
fn a_program_may_leave_in_any_order_with_traffic_both_ways() {
    for order in 0..5 {
        let part = move |end: &End, _| {
            let (link, (region, remote)) = (end.new_link()?, end.new_region()?);
            let entry = |index: usize| region.entry(index * 5000, 5000);
            link.queue_pair.post_receive_chain(&[ReceiveRequest::new(entry(0)); 4])?;
            link.post(SendRequest::send(entry(1)).signaled())?;
            link.post(SendRequest::write(entry(2), remote.offset(15_000)))?;
            link.post(SendRequest::read(entry(4), remote.offset(25_000)).signaled())?;
            match order {
                0 => drop((region, link)),
                1 => drop((link, region)),
                2 => {
                    region.deregister()?;
                    end.dawdle();
                    link.queue_pair.destroy()?;
                }
                3 => {
                    region.deregister()?;
                    link.move_to(QueuePairState::Error)?;
                    while link.completions.poll_one()?.is_some() {}
                }
                _ => {
                    link.move_to(QueuePairState::Reset)?;
                    region.write(0, &[0; 30_000])?;
                    region.deregister()?;
                }
            }
            Ok(())
        };
        scene(part, part).is_silent();
    }
}

#[test]
fn the_last_owner_may_drop_what_another_thread_has_finished_with() {
    scene(
        |a, _| {
            let (region, remote) = a.new_region()?;
            let (region, end) = (std::sync::Arc::new(region), a.clone());
            let shared = region.clone();
            let worker = a.host.spawn(move || {
                end.run(SendRequest::write(shared.entry(0, 8), remote.offset(8)))?;
                end.tell().and_then(|()| end.hear())
            });
            a.dawdle();
            drop(region);
            worker.join().unwrap()
        },
        |b, _| {
            let (_region, remote) = b.new_region()?;
            b.run(SendRequest::read(b.entry(SPARE), remote))?;
            b.tell().and_then(|()| b.hear())
        },
    )
    .is_silent();
}
