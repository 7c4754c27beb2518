//! muslin's deterministic simulated back end.
