//! Collectives on many simulated hosts. The `collective` conformance cases cover each call.

mod clique;
mod sums;
