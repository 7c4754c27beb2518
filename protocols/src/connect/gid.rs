//! Picks the pair of GIDs most likely to reach each other.
//!
//! Each end runs the choice on its own, so it must not depend on which list is the local one.

use std::cmp::Reverse;

use muslin::{Gid, GidEntry, GidType};
use serde::{Deserialize, Serialize};

/// A route names its source GID in 8 bits.
pub(super) const CANDIDATES_MAX: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) index: u8,
    address: [u8; 16],
    gid_type: u32,
}

/// Worst first. A link-local GID is on every port, but often has no route.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    LinkLocalV6,
    LinkLocalV4,
    V6,
    V4,
}

impl Candidate {
    pub(super) fn new(entry: &GidEntry) -> Option<Self> {
        let index = entry.index.try_into().ok()?;
        Some(Self { index, address: entry.gid.0, gid_type: entry.gid_type.code() })
    }

    pub(super) fn gid(&self) -> Gid {
        Gid(self.address)
    }

    fn family(&self) -> Family {
        match self.gid().to_ipv4() {
            Some(address) if address.is_link_local() => Family::LinkLocalV4,
            Some(_) => Family::V4,
            None if self.gid().to_ipv6().is_unicast_link_local() => Family::LinkLocalV6,
            None => Family::V6,
        }
    }
}

pub(super) fn best_pair(
    local: &[Candidate],
    remote: &[Candidate],
) -> Option<(Candidate, Candidate)> {
    local
        .iter()
        .flat_map(|ours| remote.iter().map(move |theirs| (*ours, *theirs)))
        .filter(|(ours, theirs)| {
            ours.gid_type == theirs.gid_type && ours.family() == theirs.family()
        })
        .max_by_key(|(ours, theirs)| {
            let [a, b] = [ours, theirs].map(|end| u128::from_be_bytes(end.address));
            let shared_prefix = (a ^ b).leading_zeros();
            let tie_break = Reverse((a.min(b), a.max(b), ours.index));
            (ours.gid_type == GidType::RoceV2.code(), ours.family(), shared_prefix, tie_break)
        })
}

pub(super) fn describe(candidates: &[Candidate]) -> String {
    let described: Vec<_> = candidates
        .iter()
        .map(|end| format!("{} {}", GidType::from_code(end.gid_type), end.gid()))
        .collect();
    if described.is_empty() { "none".to_owned() } else { described.join(", ") }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use GidType::{RoceV1, RoceV2};

    use super::*;

    fn table(entries: &[(&str, GidType)]) -> Vec<Candidate> {
        let candidate = |(index, (address, gid_type)): (u32, &(&str, GidType))| {
            let gid = address.parse::<Ipv6Addr>().unwrap().into();
            Candidate::new(&GidEntry::new(index, gid, *gid_type)).unwrap()
        };
        (0..).zip(entries).map(candidate).collect()
    }

    /// The chosen indices, after checking that the other end chooses the same.
    fn choice(a: &[(&str, GidType)], b: &[(&str, GidType)]) -> Option<(u8, u8)> {
        let (a, b) = (table(a), table(b));
        let chosen = best_pair(&a, &b);
        assert_eq!(chosen, best_pair(&b, &a).map(|(theirs, ours)| (ours, theirs)));
        chosen.map(|(ours, theirs)| (ours.index, theirs.index))
    }

    #[test]
    fn roce_v2_over_ipv4_wins_in_a_table_with_both_versions() {
        let both = |local, v4| [(local, RoceV1), (local, RoceV2), (v4, RoceV1), (v4, RoceV2)];
        let (a, b) = (both("fe80::1", "::ffff:192.0.2.1"), both("fe80::2", "::ffff:192.0.2.2"));
        assert_eq!(choice(&a, &b), Some((3, 3)));
    }

    #[test]
    fn the_shared_subnet_wins() {
        let a = [("::ffff:198.51.100.1", RoceV2), ("::ffff:192.0.2.1", RoceV2)];
        let b = [("::ffff:192.0.2.9", RoceV2), ("::ffff:203.0.113.9", RoceV2)];
        assert_eq!(choice(&a, &b), Some((1, 0)));
    }

    #[test]
    fn both_ends_break_a_tie_alike() {
        let a = [("::ffff:192.0.2.1", RoceV2), ("::ffff:198.51.100.1", RoceV2)];
        let b = [("::ffff:198.51.100.2", RoceV2), ("::ffff:192.0.2.2", RoceV2)];
        assert_eq!(choice(&a, &b), Some((0, 1)));
    }

    #[test]
    fn a_family_that_the_peer_lacks_is_passed_over() {
        let a = [("fe80::1", RoceV2), ("::ffff:192.0.2.1", RoceV2), ("2001:db8::1", RoceV2)];
        let b = [("fe80::2", RoceV2), ("2001:db8::2", RoceV2)];
        assert_eq!(choice(&a, &b), Some((2, 1)));
    }

    #[test]
    fn different_protocols_make_no_pair() {
        assert_eq!(choice(&[("fe80::1", RoceV1)], &[("fe80::2", RoceV2)]), None);
    }
}
