//! Collectives.
//!
//! A case is a function that is handed a [`Bench`](bench::Bench), listed in its file's
//! `collective_cases!`: under `any` if every library must pass it, and under `peers` if it needs one
//! that [checks its peers](Abilities::checks_peers).

/// Defines `cases()` for a file.
macro_rules! collective_cases {
    ($source:expr; $($kind:ident: $($case:ident),+;)+) => {
        pub(super) fn cases<B: Backend, L: Library>(maker: &Maker<B, L>) -> Vec<Case<B>> {
            vec![$($(maker.$kind(concat!("collective/", stringify!($case)), $source, $case)),+),+]
        }
    };
}

mod arrays;
mod bench;
mod calls;
mod departures;
mod joining;
mod lifecycle;
mod mismatches;
mod reductions;
mod refusals;
mod sizes;

use muslin::prelude::*;
use muslin_protocols::collective::{CollectiveErrorKind, Context, Library, VerbsOptions};

use crate::case::{Case, Subject};
use crate::collective::{Abilities, Open};

pub(super) fn cases<B: Subject>() -> Vec<Case<B>> {
    let abilities = Abilities { ranks_max: usize::MAX, checks_peers: true };
    crate::collective::cases(abilities, |host: &B, opening| {
        let nic = host.open_device(&opening.nic);
        let nic = nic.map_err(|why| CollectiveErrorKind::Device.because(why))?;
        let options = VerbsOptions::default().address(bench::LOOPBACK).timeout(opening.timeout);
        Context::with_nic(host, nic, options.connect(opening.connect))
    })
}

pub(crate) fn cases_for<B: Backend, L: Library>(
    abilities: Abilities,
    open: &Open<B, L>,
) -> Vec<Case<B>> {
    let maker = bench::Maker { abilities, open: open.clone() };
    let files = [
        lifecycle::cases,
        calls::cases,
        arrays::cases,
        reductions::cases,
        sizes::cases,
        refusals::cases,
        mismatches::cases,
        departures::cases,
        joining::cases,
    ];
    files.iter().flat_map(|cases| cases(&maker)).collect()
}
