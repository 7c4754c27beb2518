//! Every case, by group.

use crate::case::{Case, Subject};

/// The whole suite, in the order that it runs in.
pub fn all<B: Subject>() -> Vec<Case<B>> {
    let groups: [Vec<Case<B>>; 0] = [];
    groups.concat()
}
