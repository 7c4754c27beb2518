//! GPU memory.

use std::sync::Arc;
use std::{fmt, mem};

use muslin::backend::{check_range, check_word};
use muslin::log::Level;
use muslin::{Host, RangeError, Status};
use muslin_protocols::gpu::backend::{LocalMemory, RemoteMemory};
use muslin_protocols::gpu::{Element, GpuError, RemoteBuffer, Transport};
use serde::{Deserialize, Serialize};

use super::driver::{Export, Memory, Place};
use super::gpu::logged;
use super::kernel::bytes_of;
use super::nic::Region;
use super::{Argument, Gpu};
use crate::host::lock;

/// Tells a CUDA buffer's `ipc_handle` from a Rust kernel's. The digit is its version.
const PREFIX: &[u8] = b"cuda 1";

/// Where a buffer is, and so which transports reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Device memory that the NIC has registered through dma-buf. Both transports reach it.
    DmaBuf,
    /// Device memory that the NIC has registered through `nvidia-peermem`. Both reach it.
    PeerMemory,
    /// Device memory that no NIC has registered. Only `ipc` reaches it.
    Device,
    /// Pinned memory of the host's, which kernels use across PCIe. Only `rc` puts into it.
    Pinned,
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::DmaBuf => "device memory through dma-buf",
            Self::PeerMemory => "device memory through peer memory",
            Self::Device => "device memory",
            Self::Pinned => "pinned host memory",
        })
    }
}

/// GPU memory.
///
/// A clone is another handle to the same bytes. They are freed with the last handle and the last
/// list that names them.
#[derive(Clone)]
pub struct Buffer<H: Host>(Arc<Allocation<H>>);

pub(super) struct Allocation<H: Host> {
    pub(super) memory: Arc<Memory>,
    pub(super) region: Option<Region>,
    serial: u64,
    gpu: Gpu<H>,
}

/// How a peer reaches a buffer.
#[derive(Serialize, Deserialize)]
pub(super) struct Routes {
    pub(super) is_registered: bool,
    pub(super) export: Option<Export>,
}

impl Routes {
    /// A Rust kernel's buffer is registered, and has no other route.
    pub(super) fn to(memory: &RemoteMemory) -> Self {
        let routes = memory.ipc_handle.strip_prefix(PREFIX).map(postcard::from_bytes);
        routes.and_then(Result::ok).unwrap_or(Self { is_registered: true, export: None })
    }
}

impl<H: Host> Buffer<H> {
    #[track_caller]
    pub(super) fn new(
        gpu: &Gpu<H>,
        serial: u64,
        transport: Transport,
        length: usize,
    ) -> Result<Self, GpuError> {
        let (memory, region) = place(gpu, transport, length)?;
        let allocation = Allocation { memory: Arc::new(memory), region, serial, gpu: gpu.clone() };
        let buffer = Self(Arc::new(allocation));
        lock(&gpu.0.buffers).insert(serial, Arc::downgrade(&buffer.0));
        muslin::log!(gpu.0.host, Level::Debug, "allocated {length} bytes of {}", buffer.kind());
        Ok(buffer)
    }

    /// What it got.
    pub fn kind(&self) -> MemoryKind {
        self.0.region.as_ref().map_or(MemoryKind::Device, |region| region.kind)
    }

    /// The device pointer to its first byte.
    pub fn address(&self) -> u64 {
        self.0.memory.address()
    }

    /// The length in bytes, which is never 0.
    pub fn length(&self) -> usize {
        self.0.memory.length()
    }

    /// Copies bytes at `offset` out into `into`. It waits for no kernel.
    #[track_caller]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), GpuError> {
        self.checked("read", check_range(offset, into.len(), self.length()))?;
        logged(self.0.gpu.log(), "read", self.0.memory.read(offset, into))
    }

    /// Copies `length` bytes at `offset` out into a new vector.
    #[track_caller]
    pub fn read_to_vec(&self, offset: usize, length: usize) -> Result<Vec<u8>, GpuError> {
        self.checked("read", check_range(offset, length, self.length()))?;
        let mut bytes = vec![0; length];
        self.read(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Copies `bytes` in at `offset`. It waits for no kernel.
    #[track_caller]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), GpuError> {
        self.checked("write", check_range(offset, bytes.len(), self.length()))?;
        logged(self.0.gpu.log(), "write", self.0.memory.write(offset, bytes))
    }

    /// Sets the counter at `offset` to 0, from the host. A counter is an aligned `u64`.
    #[track_caller]
    pub fn counter_init(&self, offset: usize) -> Result<(), GpuError> {
        self.checked("counter_init", check_word(self.address(), offset, self.length()))?;
        self.write(offset, &[0; 8])
    }

    /// Reads the counter at `offset`, from the host.
    #[track_caller]
    pub fn counter_read(&self, offset: usize) -> Result<u64, GpuError> {
        self.checked("counter_read", check_word(self.address(), offset, self.length()))?;
        let mut word = [0; 8];
        self.read(offset, &mut word)?;
        Ok(u64::from_ne_bytes(word))
    }

    /// What a peer needs in order to put into it.
    pub fn share(&self) -> RemoteBuffer {
        let Allocation { memory, region, gpu, .. } = &*self.0;
        let export = (memory.place() == Place::Device).then(|| memory.export());
        let routes = Routes { is_registered: region.is_some(), export };
        RemoteBuffer(RemoteMemory {
            gpu: gpu.0.id,
            address: region.as_ref().map_or(self.address(), |region| region.address),
            length: self.length() as u64,
            key: region.as_ref().map_or(0, |region| region.keys.1.0),
            ipc_handle: postcard::to_extend(&routes, PREFIX.to_vec()).expect("a vector has room"),
        })
    }

    /// An element from the start of this buffer to the start of `remote`.
    pub fn element(&self, remote: &RemoteBuffer) -> Element {
        let local = LocalMemory {
            gpu: self.0.gpu.0.id,
            serial: self.0.serial,
            address: self.address(),
            length: self.length() as u64,
            key: self.0.region.as_ref().map(|region| region.keys.0).unwrap_or_default(),
        };
        Element::new(Some(local), remote)
    }

    #[track_caller]
    fn checked(&self, call: &'static str, range: Result<(), RangeError>) -> Result<(), GpuError> {
        match range {
            Ok(()) => Ok(()),
            Err(why) => Err(GpuError::logged(self.0.gpu.log(), call, Status::InvalidParam, why)),
        }
    }
}

/// Device memory, unless `rc` must reach it and the NIC cannot.
#[track_caller]
fn place<H: Host>(
    gpu: &Gpu<H>,
    transport: Transport,
    length: usize,
) -> Result<(Memory, Option<Region>), GpuError> {
    let (log, cuda, nic) = (gpu.log(), gpu.0.cuda, gpu.0.nic.as_deref());
    if length == 0 {
        return Err(GpuError::logged(log, "allocate", Status::InvalidParam, "the length is 0"));
    }
    let direct = nic.filter(|_| gpu.0.host.simulator().is_none() && cuda.orders_nic_writes());
    if direct.is_some() || transport == Transport::Ipc {
        let memory = logged(log, "allocate", Memory::new(cuda, Place::Device, length))?;
        // SAFETY: It is device memory, and `Allocation` leaks it if the NIC does not let go.
        let region = direct.and_then(|nic| unsafe { nic.register_on_device(&memory) });
        if region.is_some() || transport == Transport::Ipc {
            return Ok((memory, region));
        }
    }
    let Some(nic) = nic else {
        return Err(GpuError::logged(log, "allocate", Status::NoDevice, "rc needs a NIC"));
    };
    let memory = logged(log, "allocate", Memory::new(cuda, Place::Pinned, length))?;
    // SAFETY: It is pinned, and `Allocation` leaks it if the NIC does not let go.
    let region = unsafe { nic.register_pinned(&memory) }?;
    Ok((memory, Some(region)))
}

impl<H: Host> Drop for Allocation<H> {
    fn drop(&mut self) {
        lock(&self.gpu.0.buffers).remove(&self.serial);
        if self.region.take().is_some_and(|region| !(region.deregister)()) {
            // The NIC still has a key for these bytes, so they must not be used again.
            mem::forget(Arc::clone(&self.memory));
        }
    }
}

impl<H: Host> Argument for Buffer<H> {
    fn to_bytes(&self) -> Vec<u8> {
        bytes_of(&[&self.0.gpu.words(), &[self.address(), self.length() as u64]])
    }
}

impl<H: Host> fmt::Debug for Buffer<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes of {})", self.length(), self.kind())
    }
}
