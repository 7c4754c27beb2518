//! Faults: scripted one by one, or drawn as plans.

mod choice;
mod draw;
mod host_ref;
mod kind;
mod script;
mod simpler;
mod strategy;
mod terrain;

pub use choice::Faults;
pub use kind::FaultKind;
pub use script::{Fault, Outage, Packet};
pub use strategy::FaultPlan;

pub(crate) use host_ref::HostRef;
pub(crate) use simpler::simpler_plans;
pub(crate) use terrain::Terrain;

/// A fault as the fabric describes it, before its hosts are known by number.
pub(crate) type Spec = muslin_fabric::Fault<HostRef>;
