//! muslin's back end on libibverbs.
