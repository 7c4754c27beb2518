//! `missing-fence`.

use muslin::SendRequest;
use muslin_sim::Rule::{MissingFence, ReadTooEarly};

use crate::end::{DATA, End, FLAG, SPARE};
use crate::scene::{idle, scene};

type Request = fn(&End) -> SendRequest<'static>;

const HAZARDS: [(Request, Request); 5] = [
    // The later one takes its data from the result.
    (|a| a.read(DATA), |a| a.send(DATA)),
    (|a| a.add(0..8), |a| SendRequest::write(a.entry(0..8), a.remote.offset(FLAG.start))),
    // It changes what the earlier one fetches.
    (|a| a.read(FLAG), |a| a.flag()),
    (|a| a.add(FLAG), |a| a.flag()),
    (|a| a.read(DATA), |a| SendRequest::fetch_add(a.entry(SPARE), a.remote, 1)),
];

#[test]
fn a_request_that_depends_on_a_fetch_needs_a_fence() {
    for (fetch, later) in HAZARDS {
        scene(
            move |a, fixed| {
                a.post(fetch(a))?;
                a.dawdle();
                a.run(if fixed { later(a).fenced() } else { later(a) })
            },
            |b, _| b.receive(20_000..30_000),
        )
        .breaks(MissingFence, &["run(if", "post(fetch"]);
    }
}

#[test]
fn a_completion_or_a_fence_between_them_does_as_well() {
    for (fetch, later) in HAZARDS {
        scene(
            move |a, _| {
                a.run(fetch(a))?;
                a.run(later(a))?;
                a.post(fetch(a))?;
                a.post(a.write(0..0).fenced())?;
                a.run(later(a))
            },
            |b, _| (0..2).try_for_each(|_| b.receive(20_000..30_000)),
        )
        .is_silent();
    }
}

#[test]
fn requests_that_stay_in_order_need_none() {
    scene(
        |a, _| {
            let requests =
                [a.write(DATA), a.read(DATA), a.read(DATA), a.add(FLAG), a.add(FLAG), a.read(FLAG)];
            requests.into_iter().try_for_each(|request| a.post(request))?;
            a.run(a.write(SPARE))
        },
        idle,
    )
    .is_silent();
}

#[test]
fn a_fence_does_not_reach_across_queue_pairs() {
    scene(
        |a, fixed| {
            let other = a.new_link()?;
            a.post(a.read(0..64).signaled())?;
            if fixed {
                a.wait()?;
            }
            other.run(SendRequest::write(a.entry(0..64), a.remote.offset(64)).fenced())?;
            a.tell()
        },
        |b, _| b.new_link().and_then(|_other| b.hear()),
    )
    .breaks(ReadTooEarly, &["run(SendRequest", "post(a.read"]);
}
