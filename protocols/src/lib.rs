//! Protocols written once over muslin's traits, for every back end.

mod connect;

pub use connect::{ConnectError, ConnectOptions, Endpoint, Plan, connect};
