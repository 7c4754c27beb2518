//! A buffer on the way between two processes.

use std::ops::{Deref, DerefMut};

/// Small enough to stay in the cache.
pub(super) const BYTES_MAX: usize = 128 << 10;
const PAGE: usize = 4096;

/// [`BYTES_MAX`] bytes that start a page. The kernel copies those almost twice as fast.
pub(super) struct Staging {
    bytes: Box<[u8]>,
    start: usize,
}

impl Default for Staging {
    fn default() -> Self {
        let bytes = vec![0; BYTES_MAX + PAGE].into_boxed_slice();
        Self { start: bytes.as_ptr().addr().wrapping_neg() % PAGE, bytes }
    }
}

impl Deref for Staging {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..][..BYTES_MAX]
    }
}

impl DerefMut for Staging {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..BYTES_MAX]
    }
}
