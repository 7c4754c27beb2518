//! Asynchronous events.

groups!(causes, delivery);
