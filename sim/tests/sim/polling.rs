//! The ways in which programs wait all work, and long waits are cheap.

use std::sync::Arc;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{CompletionStatus, ErrorKind, ReceiveRequest, SendRequest};

use crate::rig::{End, Rig, SECOND};

const SEEDS: std::ops::Range<u64> = 0..50;
const HOUR: Duration = Duration::from_secs(3600);

fn post_write(end: &End) {
    let write = SendRequest::write(end.region.entry(0, 8), end.remote).id(7).signaled();
    end.queue_pair.post_send(&write).unwrap();
}

#[test]
fn poll_once_then_post() {
    let poller = |end: End| {
        assert!(end.completions.poll_one().unwrap().is_none());
        post_write(&end);
        end.next().result().unwrap().id()
    };
    for seed in SEEDS {
        assert_eq!(Rig::default().run(seed, poller, End::serve).0, 7);
    }
}

#[test]
fn one_poll_does_not_wait_for_the_completion() {
    let poller = |end: End| {
        post_write(&end);
        end.completions.poll_one().unwrap().is_none()
    };
    let empty = SEEDS.filter(|seed| Rig::default().run(*seed, poller, End::serve).0).count();
    assert!(empty > 40, "the first poll was empty under only {empty} seeds");
}

#[test]
fn try_100_times_sees_a_completion() {
    let poller = |end: End| {
        post_write(&end);
        (0..100).find_map(|_| end.completions.poll_one().unwrap()).map(|done| done.status())
    };
    for seed in SEEDS {
        assert_eq!(Rig::default().run(seed, poller, End::serve).0, Some(CompletionStatus::Success));
    }
}

#[test]
fn try_100_times_gives_up_soon_when_nothing_comes() {
    let poller = |end: End| {
        let start = end.host.now();
        assert!((0..100).all(|_| end.completions.poll_one().unwrap().is_none()));
        end.host.now() - start
    };
    for seed in SEEDS {
        assert!(Rig::default().run(seed, poller, End::serve).0 < Duration::from_millis(10));
    }
}

#[test]
fn a_deadline_loop_ends_near_its_deadline_after_few_laps() {
    for limit in [Duration::from_millis(1), SECOND, HOUR] {
        let poller = move |end: End| {
            let (start, mut laps) = (end.host.now(), 0);
            while end.host.now() - start < limit {
                assert!(end.completions.poll_one().unwrap().is_none());
                laps += 1;
            }
            (end.host.now() - start, laps)
        };
        let (waited, laps) = Rig::default().run(1, poller, End::serve).0;
        assert!(limit <= waited && waited < limit * 5 / 4, "waited {waited:?} for {limit:?}");
        assert!(laps < 400, "{laps} laps for {limit:?}");
    }
}

#[test]
fn many_short_deadlines_in_a_row_take_their_sum() {
    const SHORT: Duration = Duration::from_millis(1);
    let by_hand = |end: &End| {
        let start = end.host.now();
        while end.completions.poll_one().unwrap().is_none() && end.host.now() - start < SHORT {}
    };
    let provided =
        |end: &End| assert!(end.completions.poll_timeout(&end.host, SHORT).unwrap().is_none());
    for wait in [by_hand, provided] {
        let poller = move |end: End| {
            (0..1000).for_each(|_| wait(&end));
            end.host.now()
        };
        let elapsed = Rig::default().run(1, poller, End::serve).0;
        assert!(SECOND < elapsed && elapsed < SECOND * 5 / 4, "{elapsed:?}");
    }
}

#[test]
fn a_long_pause_is_cut_short_by_what_the_poller_waits_for() {
    let sender = |end: End| {
        end.host.sleep(HOUR);
        end.queue_pair.post_send(&SendRequest::send(end.region.entry(0, 8)).signaled()).unwrap();
        let posted = end.host.now();
        end.next().result().unwrap();
        posted
    };
    let receiver = |end: End| {
        end.queue_pair.post_receive(&ReceiveRequest::new(end.region.entry(0, 8))).unwrap();
        end.next();
        end.host.now()
    };
    let (posted, seen) = Rig::default().run(1, sender, receiver);
    assert!(seen - posted < Duration::from_millis(1), "{posted:?} to {seen:?}");
}

#[test]
fn a_spin_on_memory_sees_a_remote_write() {
    let writer = |end: End| {
        end.host.sleep(SECOND);
        end.region.store_release(0, 42).unwrap();
        post_write(&end);
        end.next().result().unwrap();
    };
    let spinner = |end: End| loop {
        if let flag @ 1.. = end.region.load_acquire(0).unwrap() {
            return flag;
        }
    };
    assert_eq!(Rig::default().run(1, writer, spinner).1, 42);
}

#[test]
fn a_late_receive_is_filled_at_the_pace_of_the_rnr_timer() {
    let sender = |end: End| {
        end.queue_pair.post_send(&SendRequest::send(end.region.entry(0, 8)).signaled()).unwrap();
        end.next().result().unwrap();
    };
    let receiver = |end: End| {
        end.host.sleep(60 * SECOND);
        end.queue_pair.post_receive(&ReceiveRequest::new(end.region.entry(0, 8))).unwrap();
        let posted = end.host.now();
        end.next().result().unwrap();
        end.host.now() - posted
    };
    // The default timer is 0.64 ms.
    assert!(Rig::default().run(1, sender, receiver).1 < Duration::from_millis(2));
}

#[test]
fn two_threads_share_a_queue_pair_under_a_mutex() {
    const EACH: u64 = 40;

    /// Posts under the lock, and polls under it whenever the queue is full.
    fn add(shared: &impl muslin::Mutex<(End, Vec<u64>)>, id: u64) {
        loop {
            let (end, finished) = &mut *shared.lock();
            let add = SendRequest::fetch_add(end.region.entry(8, 8), end.remote, 1);
            match end.queue_pair.post_send(&add.id(id).signaled()) {
                Ok(()) => return,
                Err(error) => assert_eq!(error.kind(), ErrorKind::QueueFull),
            }
            finished.push(end.next().result().unwrap().id());
        }
    }

    let client = |end: End| {
        let host = end.host.clone();
        let shared = Arc::new(host.mutex((end, Vec::new())));
        let threads = [0, 1].map(|id| {
            let shared = Arc::clone(&shared);
            host.spawn(move || (0..EACH).for_each(|_| add(&*shared, id)))
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        let (end, finished) = &mut *shared.lock();
        while finished.len() < 2 * EACH as usize {
            finished.push(end.next().result().unwrap().id());
        }
        finished.clone()
    };
    let mut orders = std::collections::BTreeSet::new();
    for seed in SEEDS {
        let counter = |end: End| end.serve().region.load_acquire(0).unwrap();
        let (order, count) = Rig::default().run(seed, client, counter);
        assert_eq!((count, order.iter().sum()), (2 * EACH, EACH));
        orders.insert(order);
    }
    assert!(orders.len() > 10, "only {} interleavings", orders.len());
}

#[test]
fn a_poller_that_holds_the_mutex_does_not_starve_the_poster() {
    let client = |end: End| {
        let host = end.host.clone();
        let shared = Arc::new(host.mutex(end));
        let for_poller = Arc::clone(&shared);
        let poller = host
            .spawn(move || while for_poller.lock().completions.poll_one().unwrap().is_none() {});
        host.sleep(SECOND);
        let start = host.now();
        post_write(&shared.lock());
        poller.join().unwrap();
        host.now() - start
    };
    for seed in SEEDS {
        assert!(Rig::default().run(seed, client, End::serve).0 < Duration::from_micros(500));
    }
}
