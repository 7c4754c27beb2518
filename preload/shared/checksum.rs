//! A checksum of bounded cost: all of a message up to 4 KiB, and 17 blocks of a longer one.

use super::plain::Plain;

/// The least MTU, so that no block lies in two packets.
pub(crate) const BLOCK: usize = 256;
const BLOCKS_MAX: u64 = 16;

pub(crate) struct Checksum {
    length: u64,
    /// From the start of one sampled block to the next, in bytes.
    stride: u64,
    /// Where the next sampled block starts.
    next: u64,
    pub(crate) value: u64,
}

impl Checksum {
    pub(crate) fn new(length: u64) -> Self {
        let stride = length.div_ceil(BLOCK as u64 * BLOCKS_MAX) * BLOCK as u64;
        Self { length, stride, next: 0, value: 0 }
    }

    /// Where the block that [`Self::add`] wants starts in the message, and how long it is.
    pub(crate) fn wanted(&self) -> Option<(u64, usize)> {
        let rest = self.length.checked_sub(self.next).filter(|rest| *rest > 0)?;
        Some((self.next, rest.min(BLOCK as u64) as usize))
    }

    pub(crate) fn add(&mut self, block: &[u8]) {
        // Each step is a bijection, so a change to one word always shows. Lanes overlap in the CPU.
        let mix =
            |sum: u64, word: u64| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (rows, rest) = block.as_chunks::<64>();
        let mut lanes = if rest.is_empty() { [0; 8] } else { <[u64; 8]>::from_bytes(rest) };
        for row in rows {
            let words = row.as_chunks().0;
            lanes = std::array::from_fn(|lane| mix(lanes[lane], u64::from_ne_bytes(words[lane])));
        }
        // Turned, so that the same change to two lanes does not cancel.
        let sum = (0..).zip(lanes).map(|(lane, sum)| sum.rotate_left(7 * lane));
        self.value = mix(self.value, sum.fold(0, u64::wrapping_add));
        // Programs put their flags and sequence numbers at the end.
        let last = (self.length - 1) / BLOCK as u64 * BLOCK as u64;
        self.next = if self.next == last { self.length } else { last.min(self.next + self.stride) };
    }
}
