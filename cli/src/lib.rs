//! The stages on which the `muslin` command, and its tests, play conformance cases.

mod real;
mod sim;

pub use real::RealStage;
pub use sim::SimStage;

/// The hosts of a script, in its order.
const ROLES: [&str; 2] = ["requester", "responder"];
