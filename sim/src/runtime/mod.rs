//! What runs a world: its state, its threads, and the scheduler that takes turns among them.
//!
//! Every thread has a time at which it is next due. An API call costs a seeded few nanoseconds,
//! and whatever is due before they are over goes first. Fabric events run on the caller's stack,
//! so a switch happens only when another thread is due.

mod awaited;
mod backoff;
mod call;
mod coroutine;
mod current;
mod horizon;
mod kernels;
mod misuse;
mod noise;
mod outage;
mod run;
mod run_queue;
mod state;
mod thread;
mod verdict;
mod watchdog;

pub(crate) use awaited::Awaited;
pub(crate) use coroutine::worlds_with_room;
pub(crate) use current::{WorldId, has_crashed, with_any_world};
pub(crate) use noise::Noise;
pub(crate) use outage::Alarm;
pub(crate) use run::{panic_message, run, unwind};
pub(crate) use state::State;
pub(crate) use thread::{ThreadId, WaitList};

/// A line of the user's code.
pub(crate) type Site = &'static std::panic::Location<'static>;
