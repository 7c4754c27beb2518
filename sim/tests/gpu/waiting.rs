//! Waits stay cheap: a kernel that is stuck is reported as such, after few calls.

use std::time::Duration;

use muslin_protocols::gpu::Transport::Rc;
use muslin_protocols::gpu::{Group, Outcome, Post, Request};
use muslin_sim::{Rule, RunError, SimHost, World};

use crate::scene::{End, Thread, alone, idle, scene};

/// A put from each of one more would ring the doorbell.
const THREADS: u32 = 127;

/// A minute is 11,000 laps of a thread that spins alone, which these have not the calls for.
#[track_caller]
fn is_soon_stuck(rule: Rule, mut world: World) {
    world.set_horizon(Duration::from_secs(60));
    world.set_step_limit(600_000);
    let error = world.run().unwrap_err();
    assert!(matches!(error, RunError::Stuck { .. }), "{error}");
    assert_eq!(error.findings()[0].rule(), rule, "{error}");
}

/// Each group gives `wait` a request that never ends.
fn unrung(
    group: fn(&Thread) -> Group<'_, SimHost>,
    wait: fn(&mut Request<SimHost>, Group<'_, SimHost>),
) -> World {
    let sender = move |end: &End, _| {
        end.run(THREADS, move |thread, end| {
            let mut request = Request::new();
            end.put(group(thread), 0, 0, Post::lazy().request(&mut request));
            wait(&mut request, group(thread));
        })
    };
    scene(Rc, sender, idle).world(1, false).0
}

#[test]
fn a_wait_for_a_request() {
    for group in
        [|it: &Thread| it.into(), Thread::warp, Thread::block] as [fn(&Thread) -> Group<'_, _>; 3]
    {
        let world = unrung(group, |request, group| request.wait(group).unwrap());
        is_soon_stuck(Rule::DoorbellNotRung, world);
    }
}

fn progress(request: &mut Request<SimHost>, group: Group<'_, SimHost>) {
    while request.progress(group) == Outcome::InProgress {}
}

#[test]
fn a_loop_of_progress_in_each_thread() {
    is_soon_stuck(Rule::DoorbellNotRung, unrung(|it| it.into(), progress));
}

#[test]
fn a_loop_of_progress_in_each_warp() {
    is_soon_stuck(Rule::DoorbellNotRung, unrung(Thread::warp, progress));
}

#[test]
fn a_spin_on_a_counter_in_each_thread() {
    let (world, _) =
        alone(1, (1, THREADS), |it, buffer| while it.counter_read(buffer, 0) == Ok(0) {});
    is_soon_stuck(Rule::Deadlock, world);
}

#[test]
fn a_long_loop_of_barriers_is_not_taken_for_a_spin() {
    let (mut world, _) = alone(1, (1, 2), |thread, _| {
        for _ in 0..5000 {
            thread.sync_threads();
        }
    });
    world.set_horizon(Duration::from_millis(100));
    assert_eq!(world.run(), Ok(()));
}
