//! Sizes far past the limits, which must be refused before anything of that size is made.

use std::time::{Duration, Instant};

use muslin::log::Level;
use muslin::prelude::*;
use muslin::{Access, QueuePairOptions, SendRequest};
use muslin_benches::{End, add_pair};
use muslin_protocols::collective::{CliqueId, Context};
use muslin_sim::World;

use crate::Figure;

/// Says whether it was refused.
type Attempt = fn(&End) -> bool;

const ATTEMPTS: [(&str, Attempt); 8] = [
    ("a region", |end| end.domain.register(usize::MAX >> 1, Access::FULL).is_err()),
    ("a completion queue", |end| end.context.create_completion_queue(u32::MAX).is_err()),
    ("a shared queue", |end| end.domain.create_shared_receive_queue(u32::MAX, 1).is_err()),
    ("a queue pair", |end| {
        let mut options = QueuePairOptions::new(&end.completions, &end.completions);
        options.capabilities.max_send_wr = u32::MAX;
        end.domain.create_queue_pair(&options).is_err()
    }),
    ("a message out of band", |end| end.peer.send(&vec![0; 1 << 30]).is_err()),
    ("a collective's buffer", |end| Context::open(&end.host).unwrap().allocate(1 << 60).is_err()),
    ("a clique", |end| {
        let id = CliqueId::served_by_rank_0(&end.host, "server:2").unwrap();
        Context::open(&end.host).unwrap().create_communicator(&id, 1 << 40, 0).is_err()
    }),
    ("a send", |end| {
        let region = end.domain.register(4 << 30, Access::FULL).unwrap();
        end.queue_pair.post_send(&SendRequest::send(region.entry(0, 3 << 30))).unwrap();
        end.next_completion().is_err()
    }),
];

pub(crate) fn slowest() -> Vec<Figure> {
    let empty = world_with(|_| true);
    let times = ATTEMPTS.map(|(name, attempt)| (world_with(attempt), name));
    let (time, name) = times.into_iter().max().unwrap();
    let what = format!("a world with the slowest refusal, of {name}, over one with none");
    vec![Figure { what, value: time.div_duration_f64(empty), at_most: 10.0 }]
}

/// The best of several times.
fn world_with(attempt: Attempt) -> Duration {
    let once = |_| {
        let (start, mut world) = (Instant::now(), World::new(1));
        let _quiet = world.log().capture(Level::Error);
        add_pair(&mut world, "server", 8, move |end| {
            assert!(!end.is_client || attempt(end));
            Ok(())
        });
        world.run().unwrap();
        start.elapsed()
    };
    (0..20).map(once).min().unwrap()
}
