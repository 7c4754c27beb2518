//! Queue pairs: making them, their state machine, and what each state does with work.

mod arrivals;
mod attributes;
mod creation;
mod drain;
mod flush;
mod leftovers;
mod moves;
mod posting;
mod query;
mod reset;
mod threads;

groups!(
    creation, attributes, moves, query, posting, arrivals, drain, flush, reset, leftovers, threads
);
