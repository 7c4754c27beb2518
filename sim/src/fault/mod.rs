//! Faults: scripted one by one, or drawn as plans.

mod host_ref;
mod kind;
mod script;

pub use kind::FaultKind;
pub use script::{Fault, Outage, Packet};

pub(crate) use host_ref::HostRef;

/// A fault as the fabric describes it, before its hosts are known by number.
pub(crate) type Spec = muslin_fabric::Fault<HostRef>;
