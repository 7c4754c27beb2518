//! The exchange over a reliable connection, with the `strict` profile.

use std::time::{Duration, Instant};

use muslin_benches::{MESSAGE, add_pair};
use muslin_sim::World;

pub(crate) fn exchange(rounds: u64, checked: bool) -> Duration {
    let mut world = World::new(1);
    world.set_step_limit(u64::MAX);
    if !checked {
        world.disable_checker();
    }
    let client = add_pair(&mut world, "server", 2 * MESSAGE.len(), move |end| {
        let start = Instant::now();
        end.ping_pong(rounds, drop)?;
        Ok(start.elapsed())
    });
    world.run().unwrap();
    client.join().unwrap()
}
