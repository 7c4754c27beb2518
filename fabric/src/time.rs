//! Virtual time.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Nanoseconds since the world began. Adding saturates at [`Time::NEVER`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn after(self, duration: Duration) -> Self {
        self + u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
    }

    #[inline]
    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(self.0)
    }
}

impl Add<u64> for Time {
    type Output = Self;

    #[inline]
    fn add(self, nanoseconds: u64) -> Self {
        Self(self.0.saturating_add(nanoseconds))
    }
}

impl Sub for Time {
    type Output = u64;

    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}
