//! The conformance suite that holds muslin's back ends to the same behaviour.
//!
//! [`all`] gives the cases for a back end. A [`Runner`] plays them on a [`Stage`], which supplies
//! the hosts, and judges each against the device's known [`Deviations`].
//!
//! It has no stable API of its own. What keeps working is the `muslin` command and its files.

mod case;
mod cases;
pub mod collective;
pub mod compare;
pub mod gpu;
mod kit;
mod runner;

pub use case::{Case, DeviceChoice, Failure, Outcome, Role, Subject};
pub use cases::all;
pub use kit::{Capability, Observed};
pub use runner::{
    CaseReport, Deviations, DeviationsError, DeviceSummary, Incomplete, Machine, Part, Report,
    RoleFailure, Runner, Script, SetupError, Simulation, Solo, Stage, System, Take, Verdict,
};
