//! Every case, by group.

use crate::case::{Case, Subject};

/// Declares modules that have cases, and defines `cases()` as all of theirs in that order.
macro_rules! groups {
    ($($module:ident),+ $(,)?) => {
        $(mod $module;)+

        pub(super) fn cases<B: $crate::case::Subject>() -> Vec<$crate::case::Case<B>> {
            [$($module::cases()),+].concat()
        }
    };
}

groups!(devices, status, descriptor, log, qp, mr, cq, rc, events);

/// The whole suite, in the order that it runs in.
pub fn all<B: Subject>() -> Vec<Case<B>> {
    cases()
}
