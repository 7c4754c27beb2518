//! The conformance suite that holds muslin's back ends to the same behaviour.

mod case;
mod cases;
mod kit;

pub use case::{Case, DeviceChoice, Failure, Outcome, Role, Subject};
pub use cases::all;
pub use kit::Capability;
