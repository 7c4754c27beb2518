//! Asynchronous events.

mod causes;
mod delivery;

groups!(causes, delivery);
