//! The shim's own memory comes from glibc, whatever allocator the program has.
//!
//! That one may call `munmap` under its lock, which takes the link's. So nothing that holds the
//! link's lock may call it.

use std::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    safe fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

struct Glibc;

#[global_allocator]
static ALLOCATOR: Glibc = Glibc;

// SAFETY: `memalign` gives a block of that size and alignment, or null.
unsafe impl GlobalAlloc for Glibc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        __libc_memalign(layout.align(), layout.size())
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: It came from `alloc`.
        unsafe { __libc_free(block) }
    }
}
