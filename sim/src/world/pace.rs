//! Running a world beside real threads or a real GPU.

use std::time::{Duration, Instant};

use super::World;
use crate::RunError;

/// How far virtual time may run ahead of the wall clock.
const TICK: Duration = Duration::from_micros(200);

impl World {
    /// As [`Self::run`], but virtual time passes no faster than the wall clock.
    ///
    /// So a host can wait for something outside the world, such as a CUDA kernel that shares
    /// foreign memory with its NIC. The seed no longer decides the run, and a world that is stuck
    /// waits for ever. The checker is turned off, since it cannot see what orders things outside.
    pub fn run_paced(&mut self) -> Result<(), RunError> {
        self.disable_checker();
        while self.state().has_hosts_left() {
            // Lost time is not made up: that would cut short the waits that follow.
            let start = Instant::now();
            self.run_for(TICK)?;
            std::thread::sleep(TICK.saturating_sub(start.elapsed()));
        }
        self.run()
    }
}
