//! What `collective` cases are written with.

mod checks;
mod clique;
mod maker;

use std::time::Duration;

pub(super) use muslin::Backend;
pub(super) use muslin_protocols::collective::Reduction::{Average, Max, Min, Product, Sum};
pub(super) use muslin_protocols::collective::{
    Buffer, CliqueId, CollectiveErrorKind as Kind, Communicator, Context, ElementType, Library,
    Reduction, Scalar,
};

pub(super) use crate::kit::source::MUSLIN;
pub(super) use crate::kit::{Case, Checked, PATIENCE, QUIET, Source, each, ensure, equal, joined};
pub(super) use checks::*;
pub(super) use clique::Bench;
pub(super) use maker::Maker;

pub(super) const LOOPBACK: &str = "127.0.0.1";

/// For a case that waits it out. It is still enough to join in.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) const NCCL: Source = Source::stated("NCCL, src/nccl.h.in and the user guide");
