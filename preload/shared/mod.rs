//! What the shim and the supervisor agree on. Both are compiled from it, so it has no version, and
//! it may use nothing but `std`.
#![allow(dead_code, reason = "each side uses its own half")]

pub(crate) mod attributes;
pub(crate) mod calls;
pub(crate) mod checksum;
pub(crate) mod completions;
pub(crate) mod memory;
pub(crate) mod plain;
pub(crate) mod records;
pub(crate) mod submissions;

/// Holds the name of the supervisor's socket, in the abstract namespace.
pub(crate) const SOCKET_VARIABLE: &str = "MUSLIN_RUN_SOCKET";
