//! A fuzzer's bytes, as values that are often valid.

use crate::shared::plain::Plain;

/// It gives zeros once it has run out.
pub(super) struct Tape<'a> {
    pub(super) rest: &'a [u8],
    /// What no mutation would hit upon: masks, keys and the numbers of queue pairs.
    pub(super) known: Vec<u64>,
}

impl<'a> Tape<'a> {
    pub(super) fn bytes(&mut self, count: usize) -> &'a [u8] {
        self.rest.split_off(..count.min(self.rest.len())).unwrap_or_default()
    }

    pub(super) fn raw<T: Plain>(&mut self) -> T {
        T::from_bytes(self.bytes(size_of::<T>()))
    }

    pub(super) fn below(&mut self, limit: u8) -> u8 {
        self.raw::<u8>() % limit
    }

    pub(super) fn word(&mut self) -> u64 {
        match self.raw::<u8>() {
            small @ ..128 => u64::from(small % 5),
            128..160 => {
                let index = usize::from(self.raw::<u8>()) % self.known.len();
                self.known[index]
            }
            160..192 => self.raw::<u8>().into(),
            192..224 => self.raw::<u16>().into(),
            224..240 => (u64::MAX >> self.below(64)) - u64::from(self.below(2)),
            240.. => self.raw(),
        }
    }

    /// Overwrites a few fields of `bytes`, of any width.
    pub(super) fn spoil(&mut self, bytes: &mut [u8]) {
        for _ in 0..self.below(8).saturating_sub(3) {
            let width = 1 << self.below(4);
            let (index, word) = (usize::from(self.raw::<u8>()), self.word());
            let index = index.checked_rem(bytes.len() / width);
            if let Some(field) = index.map(|index| &mut bytes[index * width..][..width]) {
                field.copy_from_slice(&word.to_le_bytes()[..width]);
            }
        }
    }
}
