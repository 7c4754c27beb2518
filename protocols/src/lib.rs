//! Protocols written once over muslin's traits, for every back end.

mod connect;
pub mod gpu;

pub use connect::{ConnectError, ConnectOptions, Endpoint, Plan, connect};
