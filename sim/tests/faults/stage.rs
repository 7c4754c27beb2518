//! What these tests share.

use std::ops::Range;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{CompletionStatus, Mtu, SendRequest};
use muslin_protocols::ConnectOptions;
use muslin_sim::{Fault, Profile, SimHost};

use crate::rig::{End, Rig};

pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const SEEDS: Range<u64> = 0..20;
pub(crate) const MTU: usize = 256;
/// `ConnectOptions` asks for code 14, which is 4.096 µs × 2^14.
pub(crate) const ACK_TIMEOUT: Duration = Duration::from_nanos(4096 << 14);

pub(crate) fn options() -> ConnectOptions {
    ConnectOptions::default().mtu(Mtu::Bytes256)
}

/// Its timers are nominal, so a test can count timeouts by the clock.
pub(crate) fn typical() -> Rig {
    Rig { profile: Profile::typical(), options: options(), ..Rig::default() }
}

impl Rig {
    pub(crate) fn suffer<A: 'static, B: 'static>(
        &self,
        seed: u64,
        faults: impl IntoIterator<Item = impl Into<Fault>>,
        a: impl FnOnce(End) -> A + 'static,
        b: impl FnOnce(End) -> B + 'static,
    ) -> (A, B) {
        let (mut world, a, b) = self.world(seed, a, b);
        faults.into_iter().for_each(|fault| world.inject(fault));
        world.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        (a.join().unwrap(), b.join().unwrap())
    }
}

impl End {
    /// Posts a request, and gives its status and how long it took.
    pub(crate) fn time(&self, request: SendRequest<'_>) -> (CompletionStatus, Duration) {
        let start = self.host.now();
        self.queue_pair.post_send(&request.signaled()).unwrap();
        let completion = self.completions.poll_timeout(&self.host, Duration::MAX).unwrap();
        (completion.unwrap().status(), self.host.now() - start)
    }

    /// Writes [`pattern`] to the start of the peer's region.
    pub(crate) fn put(&self, length: usize) -> (CompletionStatus, Duration) {
        self.region.write(0, &pattern(length)).unwrap();
        self.time(SendRequest::write(self.region.entry(0, length), self.remote))
    }

    /// The start of the region. After a failure nothing orders it, so this is a racy read.
    pub(crate) fn peek(&self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.region.read_racy(0, &mut bytes).unwrap();
        bytes
    }
}

/// No byte is 0, and no two packets are alike.
pub(crate) fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251 + 1) as u8).collect()
}

pub(crate) fn timeouts(time: Duration) -> u128 {
    time.as_nanos() / ACK_TIMEOUT.as_nanos()
}

/// In whole milliseconds, which hides what calls cost.
pub(crate) fn clock(host: &SimHost) -> u128 {
    host.now().as_millis()
}

pub(crate) fn idle(end: End) {
    end.serve();
}

pub(crate) struct OnDrop<F: FnOnce()>(Option<F>);

pub(crate) fn on_drop<F: FnOnce()>(body: F) -> OnDrop<F> {
    OnDrop(Some(body))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}
