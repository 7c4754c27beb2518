//! Rust kernels on the simulator. The `gpu` conformance cases cover the calls and their statuses.

mod counters;
mod divergence;
mod doorbells;
mod faults;
mod kernels;
mod landing;
mod limits;
mod reports;
mod scene;
mod sources;
mod transfer;
mod waiting;
