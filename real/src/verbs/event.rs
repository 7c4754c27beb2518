//! Fetching asynchronous events.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use muslin::{
    AsyncEvent, CompletionQueueId, Errno, EventKind, EventSubject, QueuePairNumber,
    SharedReceiveQueueId,
};
use rdma_sys::{ibv_ack_async_event, ibv_async_event, ibv_get_async_event};

use super::context::OpenDevice;

/// Makes a fetch from `events` give `WouldBlock` when there is none, so that waits can time out.
pub(super) fn stop_blocking(events: BorrowedFd<'_>) -> Result<(), Errno> {
    rustix::io::ioctl_fionbio(events, true).map_err(|errno| Errno::from_code(errno.raw_os_error()))
}

/// Takes one event, and acknowledges it.
pub(super) fn fetch(open: &OpenDevice) -> io::Result<AsyncEvent> {
    // rdma-sys makes the event's type a Rust enum, for which a newer kernel's number would be an
    // invalid value. So the event stays behind a pointer, and is never read whole.
    let mut event = MaybeUninit::<ibv_async_event>::zeroed();
    let event = event.as_mut_ptr();
    // SAFETY: The context is live, and the call only writes the event.
    if unsafe { ibv_get_async_event(open.as_ptr(), event) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: The event has just been fetched from this context. Its subject cannot be destroyed
    // until it is acknowledged, which happens once and last.
    unsafe {
        let decoded = decode(open, event);
        ibv_ack_async_event(event);
        Ok(decoded)
    }
}

/// # Safety
///
/// `event` must be an event of `open` that has not been acknowledged.
unsafe fn decode(open: &OpenDevice, event: *const ibv_async_event) -> AsyncEvent {
    use EventKind::*;
    // SAFETY: The field is a C enum, so it is an initialized `u32`.
    let kind = EventKind::from_code(unsafe { *(&raw const (*event).event_type).cast::<u32>() });
    // SAFETY: The kind says which member of the union is set, as in ibv_get_async_event(3), and
    // the caller vouches that the object is live.
    let subject = unsafe {
        let element = &(*event).element;
        match kind {
            CompletionQueueError => open
                .queue_ids
                .of((*element.cq).cq_context)
                .map(CompletionQueueId)
                .map_or(EventSubject::Device, EventSubject::CompletionQueue),
            SharedReceiveQueueError | SharedReceiveQueueLimit => open
                .shared_queue_ids
                .of((*element.srq).srq_context)
                .map(SharedReceiveQueueId)
                .map_or(EventSubject::Device, EventSubject::SharedReceiveQueue),
            QueuePairFatal
            | QueuePairRequestError
            | QueuePairAccessError
            | CommunicationEstablished
            | SendQueueDrained
            | PathMigrated
            | PathMigrationError
            | LastRequestReached => EventSubject::QueuePair(QueuePairNumber((*element.qp).qp_num)),
            PortActive | PortError | LidChange | PkeyChange | SubnetManagerChange
            | ClientReregister | GidChange => {
                element.port_num.try_into().map_or(EventSubject::Device, EventSubject::Port)
            }
            _ => EventSubject::Device,
        }
    };
    AsyncEvent::new(kind, subject)
}
