//! Shared receive queues.

mod creation;
mod datagrams;
mod failures;
mod limit;
mod pool;
mod posting;
mod sharing;

groups!(creation, posting, sharing, datagrams, limit, failures);
