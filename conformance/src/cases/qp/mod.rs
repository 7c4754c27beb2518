//! Queue pairs: making them, their state machine, and what each state does with work.

groups!(creation, attributes, moves, query, posting, arrivals, drain, flush, reset);
