//! Cuts blocks from large allocations, and hands freed ones out again.

use std::collections::{BTreeMap, VecDeque};
use std::ptr;

use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use muslin::Status;

use super::{Cuda, CudaError, Launch, Memory};
use crate::host::lock;

/// CUDA may not overlap two kernels that have an allocation between their launches, so those are
/// kept rare. A larger block gets a slab of its own.
const SLAB_SIZE: u64 = 32 << 20;
/// No GPU has this much, and sizes up to it do not overflow.
const LENGTH_MAX: usize = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Device,
    /// The host's memory, mapped for the GPU at the same address.
    Pinned,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) place: Place,
    /// The address of its slab.
    pub(super) slab: u64,
    pub(super) address: u64,
    pub(super) size: u64,
}

#[derive(Default)]
pub(super) struct Pool {
    /// What is left of the newest slab.
    rest: BTreeMap<Place, Block>,
    /// By size, oldest first. Kernels launched before the block was freed may still be using it.
    freed: BTreeMap<(Place, u64), VecDeque<(Launch, Block)>>,
}

impl Cuda {
    /// Takes the first slabs, and has the driver load what it fills memory with, before any kernel
    /// of ours can be spinning.
    pub(super) fn warm_up(&self) -> Result<(), CudaError> {
        [Place::Device, Place::Pinned]
            .into_iter()
            .try_for_each(|place| Memory::new(*self, place, 1).map(drop))
    }

    /// A block of whole pages. It keeps its size for ever, so its last word never holds data.
    pub(super) fn take_block(&self, place: Place, length: usize) -> Result<Block, CudaError> {
        if length > LENGTH_MAX {
            return Err(CudaError::new(Status::NoMemory, format!("no GPU has {length} bytes")));
        }
        let size = size_class(length as u64 + 8, rustix::param::page_size() as u64);
        let oldest = self.oldest_running()?;
        let mut pool = lock(&self.0.pool);
        let freed = pool.freed.entry((place, size)).or_default();
        if let Some((_, block)) = freed.pop_front_if(|(freed_before, _)| *freed_before <= oldest) {
            return Ok(block);
        }
        if size >= SLAB_SIZE / 2 {
            return self.take_slab(place, size);
        }
        let rest = match pool.rest.get(&place) {
            Some(rest) if rest.size >= size => *rest,
            _ => self.take_slab(place, SLAB_SIZE)?,
        };
        pool.rest
            .insert(place, Block { address: rest.address + size, size: rest.size - size, ..rest });
        Ok(Block { size, ..rest })
    }

    pub(super) fn give_back(&self, block: Block) {
        let next = lock(&self.0.streams).next;
        let mut pool = lock(&self.0.pool);
        pool.freed.entry((block.place, block.size)).or_default().push_back((next, block));
    }

    fn take_slab(&self, place: Place, size: u64) -> Result<Block, CudaError> {
        let mut address = 0;
        if place == Place::Device {
            // SAFETY: It only stores to its argument.
            unsafe { call!(self, cuMemAlloc_v2(&mut address, size as usize)) }?;
        } else {
            let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
            let mut start = ptr::null_mut();
            // SAFETY: It only stores to its argument.
            unsafe { call!(self, cuMemHostAlloc(&mut start, size as usize, flags)) }?;
            address = start.expose_provenance() as u64;
        }
        Ok(Block { place, slab: address, address, size })
    }
}

/// Rounds up by at most an eighth, so that near sizes share their freed blocks.
fn size_class(length: u64, page: u64) -> u64 {
    length.next_multiple_of(page.max(length.next_power_of_two() / 16))
}

#[cfg(test)]
mod tests {
    use super::size_class;

    #[test]
    fn a_size_is_whole_pages_and_wastes_at_most_an_eighth() {
        assert_eq!(size_class(9, 4096), 4096);
        assert_eq!(size_class(4097, 4096), 8192);
        assert_eq!(size_class(64 << 20, 4096), 64 << 20);
        assert_eq!(size_class((64 << 20) + 8, 4096), 72 << 20);
    }
}
