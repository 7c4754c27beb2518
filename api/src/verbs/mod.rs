//! The verbs objects, as traits, and the plain data that passes through them.

mod attributes;
mod completion;
mod context;
mod device;
mod event;
mod memory;
mod port;
mod queue_pair;
mod request;

pub use attributes::{Path, QueuePairAttributes, QueuePairState, Route};
pub use completion::{
    Completion, CompletionChannel, CompletionOpcode, CompletionQueue, CompletionQueueId,
    CompletionQueueOptions, Notify,
};
pub use context::{Context, DeviceAttributes, ProtectionDomain};
pub use device::{Device, DeviceInfo, DeviceList, Guid, TransportType};
pub use event::{AsyncEvent, EventKind, EventSubject};
pub use memory::{Access, LocalKey, MemoryRegion, RemoteAddress, RemoteKey, Sge};
pub use port::{Gid, GidEntry, GidType, LinkLayer, Mtu, PortAttributes, PortState};
pub use queue_pair::{QueuePair, QueuePairCapabilities, QueuePairNumber, QueuePairOptions};
pub use request::{IntoPayload, Operation, Payload, ReceiveRequest, SendRequest};

pub(crate) use request::{ENTRIES_MAX, Gather};
