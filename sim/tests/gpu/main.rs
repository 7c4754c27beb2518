//! Rust kernels on the simulator. The `gpu` conformance cases cover the calls and their statuses.

mod limits;
mod transfer;
