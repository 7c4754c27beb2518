//! What kernels send with: keys, and lists of them in device memory.

use std::fmt;
use std::sync::{Arc, Mutex};

use muslin::Host;
use muslin_protocols::gpu::Keys as Checked;

use super::buffer::Allocation;
use super::driver::{Import, Memory, Place, Stamp};
use super::endpoint::Locals;
use super::kernel::bytes_of;
use super::{Argument, CudaError, Endpoint};
use crate::host::lock;

/// An element, made ready for one endpoint's own calls.
///
/// It is plain data, and keeps nothing alive. A send with the keys of a freed buffer fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys {
    #[doc(hidden)]
    pub checked: Checked,
    /// Where the transport finds the two ranges.
    source: u64,
    #[doc(hidden)]
    pub target: u64,
    stamps: [Stamp; 2],
}

impl Keys {
    /// The device pointer to the element's first local byte, or 0 if it has no local range.
    pub fn address(&self) -> u64 {
        self.checked.address()
    }

    /// The address of the element's first byte at the peer.
    pub fn remote_address(&self) -> u64 {
        self.checked.remote_address()
    }

    /// The element's length in bytes.
    pub fn length(&self) -> usize {
        self.checked.length()
    }

    /// `None` if the local buffer is not registered.
    pub(super) fn for_rc<H: Host>(checked: Checked, local: Option<&Allocation<H>>) -> Option<Self> {
        let source = match local {
            Some(it) => it.region.as_ref()?.address + (checked.address() - it.memory.address()),
            None => 0,
        };
        Some(Self { checked, source, target: checked.remote_address(), stamps: Default::default() })
    }

    /// `start` is what the peer calls the first byte of `import`.
    pub(super) fn for_ipc<H: Host>(
        checked: Checked,
        local: Option<&Allocation<H>>,
        start: u64,
        import: Import,
    ) -> Self {
        let target = import.address + (checked.remote_address() - start);
        let stamps = [local.map(|it| it.memory.stamp()).unwrap_or_default(), import.stamp];
        Self { checked, source: checked.address(), target, stamps }
    }
}

impl Argument for Keys {
    fn to_bytes(&self) -> Vec<u8> {
        let Checked { endpoint, local, remote, length } = self.checked;
        let keys = u64::from(local.map_or(0, |(_, key)| key.0)) | u64::from(remote.key.0) << 32;
        bytes_of(&[
            &[endpoint, self.address(), remote.address, length, self.source, self.target, keys],
            self.stamps.map(|stamp| [stamp.address, stamp.value]).as_flattened(),
        ])
    }
}

/// Elements that the host has made ready for one endpoint. A clone is another handle to them.
#[derive(Clone)]
pub struct MemoryList<H: Host>(Arc<Elements<H>>);

struct Elements<H: Host> {
    /// The keys go first, so that sends are refused before the buffers are freed.
    held: Mutex<Option<(Memory, Locals<H>)>>,
    endpoint: Endpoint<H>,
    address: u64,
    count: usize,
    stamp: Stamp,
}

impl<H: Host> MemoryList<H> {
    pub(super) fn new(
        endpoint: Endpoint<H>,
        keys: &[Keys],
        buffers: Locals<H>,
    ) -> Result<Self, CudaError> {
        let bytes: Vec<_> = keys.iter().flat_map(Keys::to_bytes).collect();
        let memory = Memory::new(endpoint.gpu().0.cuda, Place::Device, bytes.len())?;
        memory.write(0, &bytes)?;
        let (address, stamp) = (memory.address(), memory.stamp());
        let held = Mutex::new(Some((memory, buffers)));
        Ok(Self(Arc::new(Elements { held, endpoint, address, count: keys.len(), stamp })))
    }

    /// How many elements it has, which is never 0.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// Lets go of its buffers now. Sends through its other handles are then refused.
    pub fn release(self) {
        let held = lock(&self.0.held).take();
        drop(held);
    }
}

impl<H: Host> Argument for MemoryList<H> {
    fn to_bytes(&self) -> Vec<u8> {
        let Elements { ref endpoint, address, count, stamp, .. } = *self.0;
        let own = bytes_of(&[&[address, count as u64, stamp.address, stamp.value]]);
        [endpoint.to_bytes(), own].concat()
    }
}

impl<H: Host> fmt::Debug for MemoryList<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryList({} elements on {:?})", self.count(), self.0.endpoint)
    }
}
