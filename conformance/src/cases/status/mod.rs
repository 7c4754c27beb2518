//! UCX's statuses, completion statuses, and the mapping between them.
//!
//! The tables here are written out from upstream, apart from those in the API that they check.

mod codes;
mod completions;
mod provoked;

groups!(codes, completions, provoked);

use crate::kit::Source;

const MAPPING: Source = Source::stated("UCX 1.20, src/uct/ib/base/ib_iface.h");
