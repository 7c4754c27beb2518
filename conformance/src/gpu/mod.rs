//! What lets each `gpu` case be written once, for Rust kernels and for CUDA.
//!
//! A case does the host's part through a [`Driver`], and gives it a [`Program`] for a kernel to
//! interpret. [`all`](crate::all) has the cases with Rust kernels, and [`cases`] gives them for any
//! other driver.

mod driver;
mod interpreter;
mod program;
mod rust;

use std::sync::Arc;

use muslin::Backend;
use muslin_protocols::gpu::GpuError;

pub use driver::{BufferId, Driver, EndpointId, ListId};
pub use program::{
    Instruction, LAPS_MAX, Level, NAP, NO_REQUEST, NOT_RUN, Op, Program, QUICK_LAPS, REQUESTS,
    Span, WAIT_MAX, flags, pattern_byte,
};
pub(crate) use rust::RustKernels;

use crate::Case;

/// Makes a driver that sends through this NIC.
pub(crate) type Open<B> =
    Arc<dyn Fn(&B, <B as Backend>::Context) -> Result<Box<dyn Driver<B>>, GpuError> + Send + Sync>;

/// The `gpu` group. Each role calls `open` with its host and its NIC, once for each GPU it needs.
pub fn cases<B: Backend, D: Driver<B> + 'static>(
    open: impl Fn(&B, B::Context) -> Result<D, GpuError> + Send + Sync + 'static,
) -> Vec<Case<B>> {
    let open: Open<B> = Arc::new(move |host, nic| Ok(Box::new(open(host, nic)?)));
    crate::cases::gpu::cases_for(&open)
}
