//! The stages on which the `muslin` command, and its tests, play conformance cases.
//!
//! It has no stable API of its own. What keeps working is the command and its files.

mod likeness;
mod player;
mod real;
mod sim;

pub use likeness::Likeness;
pub use player::SimPlayer;
pub use real::RealStage;
pub use sim::{PacedStage, SimStage};

/// The hosts of a script, in its order.
const ROLES: [&str; 2] = ["requester", "responder"];
