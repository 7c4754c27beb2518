//! [`Backend`] on libibverbs.

mod attributes;
mod channel;
mod completion;
mod context;
mod device;
mod diagnosis;
mod domain;
mod errno;
mod event;
mod gpu_memory;
mod inspect;
mod locked_memory;
mod memory;
mod mlx5;
mod owned;
mod post;
mod query;
mod queue_pair;
mod request;

use muslin::{Backend, DeviceList, Host, ListDevicesError};

use crate::RealHost;
pub use channel::RealCompletionChannel;
pub use completion::RealCompletionQueue;
pub use context::RealContext;
pub use device::RealDevice;
pub use domain::RealProtectionDomain;
pub use memory::RealMemoryRegion;
pub use queue_pair::RealQueuePair;

impl Backend for RealHost {
    type Device = RealDevice;
    type Context = RealContext;
    type ProtectionDomain = RealProtectionDomain;
    type MemoryRegion = RealMemoryRegion;
    type CompletionQueue = RealCompletionQueue;
    type CompletionChannel = RealCompletionChannel;
    type QueuePair = RealQueuePair;

    fn devices(&self) -> Result<DeviceList<RealDevice>, ListDevicesError> {
        Ok(device::list(self.log())?)
    }
}
