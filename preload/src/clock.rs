//! Ties the fabric's time to the wall clock.
//!
//! Packets move as fast as they can be handled. Only timers wait for the wall, and none fires early
//! to make up for time in which the supervisor did not run.

use std::time::{Duration, Instant};

use muslin_fabric::{Fabric, Time};

/// An event this close is part of the traffic. The shortest timer is twice as long.
const NEAR_NS: u64 = 5_000;

pub(crate) struct Clock {
    /// When the two were last brought together.
    wall: Instant,
    fabric: Time,
}

impl Clock {
    pub(crate) fn new(fabric: &Fabric) -> Self {
        Self { wall: Instant::now(), fabric: fabric.now() }
    }

    pub(crate) fn catch_up(&mut self, fabric: &mut Fabric) {
        let now = Instant::now();
        fabric.advance(self.fabric.after(now - self.wall).clamp(fabric.now(), fabric.next_event()));
        (self.wall, self.fabric) = (now, fabric.now());
    }

    pub(crate) fn is_due(fabric: &Fabric) -> bool {
        fabric.next_event() - fabric.now() <= NEAR_NS
    }

    /// How long there is nothing to do, if there ever will be.
    pub(crate) fn idle_time(&self, fabric: &Fabric) -> Option<Duration> {
        match fabric.next_event() {
            Time::NEVER => None,
            _ if Self::is_due(fabric) => Some(Duration::ZERO),
            next => {
                Some(Duration::from_nanos(next - self.fabric).saturating_sub(self.wall.elapsed()))
            }
        }
    }
}
