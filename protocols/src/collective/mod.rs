//! Collectives whose mistakes are reported, after libgpuarray's API.
//!
//! A [`Context`] has a [`Library`]: [`Verbs`] on either back end, or NCCL from `muslin-real`. Code
//! that is generic over it runs on all three.
//!
//! ```
//! use muslin_protocols::collective::{CliqueId, Context, Library, Reduction, Result};
//!
//! fn mean<L: Library>(context: &Context<L>, id: &CliqueId, rank: usize) -> Result<[f32; 2]> {
//!     let mut communicator = context.create_communicator(id, 4, rank)?;
//!     let mut values = [rank as f32, 1.0];
//!     communicator.arrays().all_reduce_in_place(&mut values, Reduction::Average)?;
//!     Ok(values)
//! }
//! # let mut launch = muslin_sim::World::new(0);
//! # let id = launch.host("launcher", |host| CliqueId::served_by_rank_0(&host, "rank0:7471"));
//! # launch.run()?;
//! # let (id, mut world) = (id.join()??, muslin_sim::World::new(0));
//! # let ranks = [0, 1, 2, 3].map(|rank| {
//! #     world.host(format!("rank{rank}"), move |host| mean(&Context::open(&host)?, &id, rank))
//! # });
//! # world.run()?;
//! # for rank in ranks {
//! #     assert_eq!(rank.join()??, [1.5, 1.0]);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod absent;
mod array;
mod arrays;
mod buffer;
mod call;
mod clique;
mod communicator;
mod context;
mod error;
mod launch;
mod library;
mod scalar;
mod verbs;

pub use absent::NoLibrary;
pub use array::{Array, ArrayMut};
pub use arrays::Arrays;
pub use buffer::{At, Buffer};
pub use clique::CliqueId;
pub use communicator::{Aborter, Communicator};
pub use context::Context;
pub use error::{CollectiveError, CollectiveErrorKind, Result};
pub use half::{bf16, f16};
pub use launch::Launch;
pub use library::Library;
pub use muslin::{ElementType, Reduction};
pub use scalar::Scalar;
pub use verbs::{Verbs, VerbsOptions};

/// What a library is written with. It is not part of the public promise.
#[doc(hidden)]
pub mod backend {
    pub use super::absent::no_library;
    pub use super::call::{Call, Collective};
    pub use super::library::{Joining, Operands};
}
