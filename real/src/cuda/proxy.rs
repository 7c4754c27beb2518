//! The CPU's part in `rc`: it posts an endpoint's slots, and passes their completions back.

use std::time::Duration;

use muslin::Status;
use muslin::log::{Level, Log};
use muslin::prelude::*;
use muslin_protocols::gpu::backend::Breakdown;

use super::driver::{Memory, Place};
use super::nic::Link;
use super::ring::{Pinned, Requests};
use super::{Cuda, CudaError};

/// The size of `QueueState` in `rc.cuh`, which starts with the length of the longest write.
const STATE_SIZE: usize = 64;

pub(super) struct Proxy<H: Host> {
    pub(super) link: Box<dyn Link<H>>,
    state: H::Mutex<State>,
    device_state: Memory,
    ring_address: u64,
    slots: u32,
}

struct State {
    ring: Requests<Pinned>,
    posted: u64,
    succeeded: u64,
    breakdown: Option<Breakdown>,
}

impl<H: Host> Proxy<H> {
    pub(super) fn new(
        host: &H,
        cuda: Cuda,
        link: Box<dyn Link<H>>,
        slots: u32,
    ) -> Result<Self, CudaError> {
        let words = Pinned::new(cuda, Requests::<Pinned>::words_for(slots))?;
        let (ring_address, ring) = (words.address(), Requests::new(words, slots));
        let state = host.mutex(State { ring, posted: 0, succeeded: 0, breakdown: None });
        let device_state = Memory::new(cuda, Place::Device, STATE_SIZE)?;
        Ok(Self { link, state, device_state, ring_address, slots })
    }

    /// `Queue` in `rc.cuh`.
    pub(super) fn words(&self) -> [u64; 5] {
        let (state, stamp) = (self.device_state.address(), self.device_state.stamp());
        [state, self.ring_address, self.slots.into(), stamp.address, stamp.value]
    }

    pub(super) fn set_length_max(&self, length: u64) -> Result<(), CudaError> {
        self.device_state.write(0, &length.to_ne_bytes())
    }

    /// One lap. It says whether anything happened.
    pub(super) fn serve(&self) -> bool {
        self.state.lock().serve(&*self.link)
    }

    /// Rings the doorbell, and takes completions until all slots so far have one. An error is the
    /// status of a send, or `TimedOut`.
    #[track_caller]
    pub(super) fn flush(&self, host: &H, timeout: Duration) -> Result<(), Status> {
        let (end, start) = (self.state.lock().ring.ring(), host.now());
        loop {
            let expired = host.now() - start >= timeout;
            let mut state = self.state.lock();
            state.serve(&*self.link);
            match state.take_all(host.log(), end) {
                Status::Ok => return Ok(()),
                Status::InProgress if expired => return Err(Status::TimedOut),
                Status::InProgress => drop(state),
                failure => return Err(failure),
            }
            host.yield_now();
        }
    }
}

impl State {
    fn serve<H: Host>(&mut self, link: &dyn Link<H>) -> bool {
        if self.breakdown.is_some() {
            return false;
        }
        let before = (self.posted, self.succeeded);
        if let Err(breakdown) = self.post_and_poll(link) {
            self.ring.fail(&breakdown);
            self.succeeded = breakdown.slot.unwrap_or(self.succeeded);
            self.breakdown = Some(breakdown);
        }
        (self.posted, self.succeeded) != before
    }

    fn post_and_poll<H: Host>(&mut self, link: &dyn Link<H>) -> Result<(), Breakdown> {
        let (first, slots) = self.ring.fetch();
        if !slots.is_empty() {
            self.posted += slots.len() as u64;
            link.post(first, &slots)?;
        }
        while self.succeeded < self.posted
            && let Some(succeeded) = link.poll()?
        {
            self.succeeded = succeeded;
            self.ring.complete(succeeded);
        }
        Ok(())
    }

    /// Says how far the slots before `end` have come. Whoever takes a failure logs it.
    #[track_caller]
    fn take_all(&mut self, log: &Log, end: u64) -> Status {
        if self.ring.take_all()
            && let Some(cause @ Breakdown { status, .. }) = &self.breakdown
        {
            log.write(Level::Error, format_args!("a send failed with {status}: {cause}"));
        }
        match &self.breakdown {
            _ if end <= self.succeeded => Status::Ok,
            None => Status::InProgress,
            Some(breakdown) => breakdown.status,
        }
    }
}
