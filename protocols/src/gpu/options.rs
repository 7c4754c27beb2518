//! What a caller may choose about an endpoint.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ConnectOptions;

/// How an endpoint moves bytes. Both ends must choose the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Transport {
    /// A reliable connection of the NIC. A send that is accepted is in progress.
    Rc,
    /// Copies into the GPU memory of another process on this machine. A send is complete when it
    /// returns. Rust kernels have it only on the simulator, where any two hosts may use it.
    Ipc,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rc => "rc",
            Self::Ipc => "ipc",
        })
    }
}

/// How to make an endpoint. A [`Transport`] converts to its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct EndpointOptions {
    /// The transport.
    pub transport: Transport,
    /// How many writes and atomics `rc` can have outstanding. The default is 1,024.
    pub slots: u32,
    /// How to connect the queue pair of `rc`, and how long to wait for the peer.
    pub connect: ConnectOptions,
}

impl EndpointOptions {
    /// The defaults for `transport`.
    pub fn new(transport: Transport) -> Self {
        Self { transport, slots: 1024, connect: ConnectOptions::default() }
    }

    /// Sets the number of slots.
    pub const fn slots(self, slots: u32) -> Self {
        Self { slots, ..self }
    }

    /// Sets how to connect.
    pub const fn connect(self, connect: ConnectOptions) -> Self {
        Self { connect, ..self }
    }
}

impl From<Transport> for EndpointOptions {
    fn from(transport: Transport) -> Self {
        Self::new(transport)
    }
}
