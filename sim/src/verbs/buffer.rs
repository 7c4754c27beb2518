//! The bytes behind a region, which the simulated CPU and NIC both copy to and from.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use muslin_fabric::{Dma, DmaFault};

use super::foreign;

pub(super) const PAGE_SIZE: usize = 4096;
/// From this size on memory is mapped, so that pages cost nothing until they are touched.
const MAPPED_MIN: usize = 256 << 10;

pub(super) struct Buffer {
    bytes: NonNull<[u8]>,
    owner: Owner,
    revoked: AtomicBool,
}

enum Owner {
    Heap(Layout),
    Mapping(#[expect(dead_code, reason = "it unmaps on drop")] MmapRaw),
    Caller,
}

// SAFETY: A buffer is reached only from inside its world, by the fabric or by a region's methods
// after their call into it, and a world never leaves its real thread. Other threads can only
// revoke or drop it.
unsafe impl Send for Buffer {}
// SAFETY: As for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `None` if there is no memory, or `length` is 0.
    pub(super) fn zeroed(length: usize) -> Option<Self> {
        let (start, owner) = if length < MAPPED_MIN {
            let layout = Layout::from_size_align(length, PAGE_SIZE).ok().filter(|_| length > 0)?;
            // SAFETY: The layout is not empty.
            (unsafe { alloc::alloc_zeroed(layout) }, Owner::Heap(layout))
        } else {
            let mapping =
                MmapRaw::from(MmapOptions::new().len(length).no_reserve_swap().map_anon().ok()?);
            (mapping.as_mut_ptr(), Owner::Mapping(mapping))
        };
        let bytes = NonNull::slice_from_raw_parts(NonNull::new(start)?, length);
        Some(Self { bytes, owner, revoked: AtomicBool::new(false) })
    }

    /// # Safety
    ///
    /// `bytes` must be valid for reads and writes until [`Self::revoke`].
    pub(super) unsafe fn foreign(bytes: NonNull<[u8]>) -> Self {
        Self { bytes, owner: Owner::Caller, revoked: AtomicBool::new(false) }
    }

    /// Cuts the NIC off. A region that is dropped outside a run cannot tell the fabric any other way.
    pub(super) fn revoke(&self) {
        self.revoked.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_foreign(&self) -> bool {
        matches!(self.owner, Owner::Caller)
    }

    /// How far the first byte is past a multiple of 8. Atomics care, and nothing else may.
    pub(super) fn misalignment(&self) -> u64 {
        self.bytes.addr().get() as u64 % 8
    }

    #[inline]
    pub(super) fn range(&self, offset: u64, length: usize) -> Result<NonNull<[u8]>, DmaFault> {
        let offset = usize::try_from(offset).or(Err(DmaFault))?;
        let fits = muslin::backend::check_range(offset, length, self.bytes.len()).is_ok();
        if !fits || self.revoked.load(Ordering::Relaxed) {
            return Err(DmaFault);
        }
        // SAFETY: The offset is within the allocation, which has not been revoked.
        let start = unsafe { self.bytes.cast::<u8>().add(offset) };
        Ok(NonNull::slice_from_raw_parts(start, length))
    }
}

impl Dma for Buffer {
    #[inline]
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), DmaFault> {
        let source = self.range(offset, into.len())?.cast::<u8>();
        if let Owner::Caller = self.owner {
            // SAFETY: The range is valid.
            unsafe { foreign::read(source.as_ptr(), into) };
            return Ok(());
        }
        // SAFETY: The range is valid, and only this thread uses it. Whoever borrows from a region
        // has promised that no access overlaps the loan.
        unsafe { ptr::copy_nonoverlapping(source.as_ptr(), into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    #[inline]
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DmaFault> {
        let target = self.range(offset, bytes.len())?.cast::<u8>();
        if let Owner::Caller = self.owner {
            // SAFETY: The range is valid.
            unsafe { foreign::write(target.as_ptr(), bytes) };
            return Ok(());
        }
        // SAFETY: As in `read`.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), target.as_ptr(), bytes.len()) };
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `zeroed` allocated it with this layout, and nothing else points to it.
            unsafe { alloc::dealloc(self.bytes.cast().as_ptr(), layout) };
        }
    }
}
