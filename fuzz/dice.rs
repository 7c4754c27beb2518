//! The choices of a mutator, which all follow from libFuzzer's seed.

use std::hash::{DefaultHasher, Hasher};

/// Those of the integer types, the usual ones more often, and of a packet's sequence number.
const WIDTHS: [u32; 12] = [1, 8, 16, 24, 31, 32, 32, 32, 63, 64, 64, 64];
/// A time may be counted in a smaller unit than it is written in.
const UNITS: [u64; 6] = [1, 1, 1, 1_000, 1_000_000, 1_000_000_000];

pub(crate) struct Dice(DefaultHasher);

impl Dice {
    /// A limit of 0 gives 0.
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % limit.max(1)
    }

    /// A number at a limit or beside it, which changes to single bytes seldom spell.
    pub(crate) fn extreme(&mut self) -> u64 {
        let largest = u64::MAX >> (64 - WIDTHS[self.below(WIDTHS.len())]);
        let limit = largest / UNITS[self.below(UNITS.len())];
        limit.saturating_add_signed([-1, 0, 0, 1][self.below(4)])
    }
}

/// Takes turns with libFuzzer's own mutator, which also steps in when `change` gives `None`.
pub(crate) fn mutate(
    change: fn(&[u8], &mut Dice) -> Option<Vec<u8>>,
    room: &mut [u8],
    length: usize,
    length_max: usize,
    seed: u32,
) -> usize {
    let mut dice = Dice(DefaultHasher::new());
    dice.0.write_u32(seed);
    let changed = if dice.below(2) == 0 { change(&room[..length], &mut dice) } else { None };
    match changed.filter(|changed| changed.len() <= length_max) {
        Some(changed) => {
            room[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(room, length, length_max),
    }
}
