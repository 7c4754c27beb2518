//! A pool of small registered buffers, for requests that copy their data.

use std::sync::Arc;

use crate::backend::check_range;
use crate::{
    Access, Backend, LocalKey, MemoryRegion, ProtectionDomain, RangeError, RegisterError, Sge,
};

/// Descriptors start on cache lines, which also aligns them for atomics.
const ALIGNMENT: usize = 64;

/// Equal buffers cut from one region. Taking and returning one never allocates.
///
/// ```
/// use muslin::DescriptorPool;
/// use muslin::prelude::*;
///
/// fn example<B: Backend>(host: &B) -> Result<(), Box<dyn std::error::Error>> {
///     let domain = host.open_default_device()?.create_protection_domain()?;
///     let mut pool = DescriptorPool::new(&domain, 1, 256)?;
///     let message = pool.get().ok_or("all are out")?;
///     message.write(0, b"hello")?;
///     assert!(pool.get().is_none());
///     // Send `message.entry(5)`, and poll its completion. Then:
///     assert!(pool.put(message).is_ok());
///     Ok(())
/// }
/// # let mut world = muslin_sim::World::new(0);
/// # let host = world.host("a", |host| example(&host));
/// # world.run()?; host.join()??;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct DescriptorPool<R> {
    region: Arc<R>,
    capacity: usize,
    free: Vec<usize>,
}

impl<R: MemoryRegion> DescriptorPool<R> {
    /// Registers `count` descriptors of `capacity` bytes each, for local use.
    #[track_caller]
    pub fn new<B: Backend<MemoryRegion = R>>(
        domain: &impl ProtectionDomain<B>,
        count: usize,
        capacity: usize,
    ) -> Result<Self, RegisterError> {
        let length = stride(capacity).saturating_mul(count);
        let region = Arc::new(domain.register(length, Access::LOCAL_WRITE)?);
        Ok(Self { region, capacity, free: (0..count).rev().collect() })
    }

    /// Takes a descriptor, or gives `None` if all are out.
    pub fn get(&mut self) -> Option<Descriptor<R>> {
        let index = self.free.pop()?;
        Some(Descriptor { region: Arc::clone(&self.region), index, capacity: self.capacity })
    }

    /// Returns a descriptor, once the request that used it has completed.
    ///
    /// One from another pool is handed back as the error.
    pub fn put(&mut self, descriptor: Descriptor<R>) -> Result<(), Descriptor<R>> {
        if !Arc::ptr_eq(&self.region, &descriptor.region) {
            return Err(descriptor);
        }
        self.free.push(descriptor.index);
        Ok(())
    }

    /// How many descriptors are left to take.
    pub fn available(&self) -> usize {
        self.free.len()
    }
}

/// One buffer of a [`DescriptorPool`].
///
/// Dropping it does not return it, because the NIC may still be using it: the pool gets it back
/// only through [`DescriptorPool::put`].
#[derive(Debug)]
#[must_use = "a descriptor that is dropped is lost to its pool"]
pub struct Descriptor<R> {
    region: Arc<R>,
    index: usize,
    capacity: usize,
}

impl<R: MemoryRegion> Descriptor<R> {
    /// Its position in the pool, which makes a good request id.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many bytes it holds.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The address of its first byte.
    pub fn address(&self) -> u64 {
        self.entry(0).address
    }

    /// The key of its pool's region.
    pub fn local_key(&self) -> LocalKey {
        self.region.local_key()
    }

    /// A scatter entry for its first `length` bytes. As with a region, the length is not checked.
    #[inline]
    pub fn entry(&self, length: usize) -> Sge {
        self.region.entry(self.start(), length)
    }

    /// Copies `bytes` in at `offset`.
    #[track_caller]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), RangeError> {
        check_range(offset, bytes.len(), self.capacity)?;
        self.region.write(self.start() + offset, bytes)
    }

    /// Copies bytes at `offset` out into `into`.
    #[track_caller]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), RangeError> {
        check_range(offset, into.len(), self.capacity)?;
        self.region.read(self.start() + offset, into)
    }

    fn start(&self) -> usize {
        self.index * stride(self.capacity)
    }
}

/// Saturates, so that an absurd size is refused by registration.
fn stride(capacity: usize) -> usize {
    capacity.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}
