//! Communication from inside kernels.

use crate::case::{Case, Subject};
use crate::gpu::{Open, RustKernels};

pub(super) fn cases<B: Subject>() -> Vec<Case<B>> {
    crate::gpu::cases(RustKernels::open)
}

pub(crate) fn cases_for<B: muslin::Backend>(_: &Open<B>) -> Vec<Case<B>> {
    Vec::new()
}
