//! How the `muslin` command, and its tests, play conformance cases: on which stage, in which
//! process, and on which machine.
//!
//! It has no stable API of its own. What keeps working is the command and its files.

pub mod isolation;
mod likeness;
mod player;
mod real;
pub mod remote;
mod sim;
mod wire;

pub use likeness::Likeness;
pub use player::SimPlayer;
pub use real::RealStage;
pub use sim::{PacedStage, SimStage};

/// The hosts of a script, in its order.
const ROLES: [&str; 2] = ["requester", "responder"];
