//! Lets one GPU's kernels reach device memory that another process, or another GPU, has.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use cudarc::driver::sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
use cudarc::driver::sys::{self, CUipcMemHandle, CUresult};
use muslin::{Host, Status};
use serde::{Deserialize, Serialize};

use super::{Cuda, CudaError, Memory, Stamp};
use crate::RealHost;
use crate::host::lock;

/// A pid would not do: two containers can have the same.
static PROCESS: LazyLock<u64> = LazyLock::new(|| RealHost::new().random());

/// The addresses of the slabs that have been opened, by their handles. They are never closed.
pub(super) type Imports = BTreeMap<Vec<u8>, u64>;

/// An allocation, as its owner describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::cuda) struct Export {
    process: u64,
    ordinal: u32,
    /// The address and the CUDA IPC handle of its slab. The handle is empty if CUDA gave none.
    slab: u64,
    handle: Vec<u8>,
    /// Within the slab.
    offset: u64,
    stamp_offset: u64,
    stamp: u64,
}

/// Where this GPU's kernels find it.
#[derive(Clone, Copy)]
pub(in crate::cuda) struct Import {
    pub(in crate::cuda) address: u64,
    pub(in crate::cuda) stamp: Stamp,
}

impl Memory {
    /// It must be device memory.
    pub(in crate::cuda) fn export(&self) -> Export {
        let (slab, mut handle) = (self.block.slab, CUipcMemHandle { reserved: [0; 64] });
        // SAFETY: It only stores to its argument.
        let made = unsafe { call!(self.cuda, cuIpcGetMemHandle(&mut handle, slab)) };
        Export {
            process: *PROCESS,
            ordinal: self.cuda.0.ordinal,
            slab,
            handle: made
                .map(|()| handle.reserved.map(|byte| byte as u8).into())
                .unwrap_or_default(),
            offset: self.address() - slab,
            stamp_offset: self.stamp().address - slab,
            stamp: self.stamp().value,
        }
    }
}

impl Cuda {
    pub(in crate::cuda) fn import(
        &self,
        export: &Export,
        length: u64,
    ) -> Result<Import, CudaError> {
        // CUDA refuses to open a handle in the process that made it, where the address serves.
        let (owner, slab) = match export.process == *PROCESS {
            true => (self.reach(export.ordinal)?, export.slab),
            false => (*self, self.open_slab(&export.handle)?),
        };
        let (mut start, mut size) = (0, 0);
        // SAFETY: It only stores to its arguments.
        unsafe { call!(owner, cuMemGetAddressRange_v2(&mut start, &mut size, slab)) }?;
        let room = (start + size as u64).saturating_sub(slab);
        let fits = |offset: u64, length| offset.checked_add(length).is_some_and(|end| end <= room);
        let is_aligned = (slab | export.offset | export.stamp_offset).is_multiple_of(8);
        if !(is_aligned && fits(export.offset, length) && fits(export.stamp_offset, 8)) {
            return Err(unreachable("its description does not fit its allocation"));
        }
        let stamp = Stamp { address: slab + export.stamp_offset, value: export.stamp };
        Ok(Import { address: slab + export.offset, stamp })
    }

    fn reach(&self, ordinal: u32) -> Result<Self, CudaError> {
        let owner = Self::opened(ordinal).ok_or_else(|| unreachable("its GPU is not open"))?;
        if ordinal != self.0.ordinal {
            // SAFETY: Contexts are never released.
            let enable = || Ok(unsafe { sys::cuCtxEnablePeerAccess(owner.as_raw().cast(), 0) });
            match self.within(enable)? {
                CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => {}
                result => CudaError::check("cuCtxEnablePeerAccess", result)?,
            }
        }
        Ok(owner)
    }

    fn open_slab(&self, handle: &[u8]) -> Result<u64, CudaError> {
        let mut imports = lock(&self.0.imports);
        if let Some(address) = imports.get(handle) {
            return Ok(*address);
        }
        let bytes =
            <[u8; 64]>::try_from(handle).or(Err(unreachable("it has no CUDA IPC handle")))?;
        let (raw, mut address) = (CUipcMemHandle { reserved: bytes.map(|byte| byte as _) }, 0);
        let flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        // SAFETY: The driver checks the handle, and only stores to its argument.
        unsafe { call!(self, cuIpcOpenMemHandle_v2(&mut address, raw, flags)) }?;
        imports.insert(handle.to_vec(), address);
        Ok(address)
    }
}

fn unreachable(why: &str) -> CudaError {
    CudaError::new(Status::Unreachable, why)
}
