//! Completion queues.

use std::ffi::c_int;
use std::mem::offset_of;
use std::ptr;
use std::sync::Arc;

use muslin::backend::{Call, Failure, Object, RawCompletion};
use muslin::{
    Completion, CompletionQueue, CompletionQueueId, CompletionQueueOptions, DestroyError, Errno,
    EventError, Notify, PollError,
};
use rdma_sys::{
    ibv_comp_channel, ibv_cq, ibv_create_cq, ibv_destroy_cq, ibv_poll_cq, ibv_req_notify_cq, ibv_wc,
};

use super::context::OpenDevice;
use super::owned::Owned;
use super::{errno, locked_memory, query};
use crate::RealHost;

// Providers write straight into the caller's completions.
const _: () = {
    assert!(size_of::<Completion>() == size_of::<ibv_wc>());
    assert!(align_of::<Completion>() == align_of::<ibv_wc>());
    assert!(
        offset_of!(RawCompletion, imm_data) == offset_of!(ibv_wc, imm_data_invalidated_rkey_union)
    );
    macro_rules! assert_same_offsets {
        ($($field:ident)+) => {
            $(assert!(offset_of!(RawCompletion, $field) == offset_of!(ibv_wc, $field));)+
        };
    }
    assert_same_offsets!(wr_id status opcode vendor_err byte_len qp_num src_qp wc_flags);
    assert_same_offsets!(pkey_index slid sl dlid_path_bits);
};

/// A completion queue (`ibv_cq`).
#[derive(Debug)]
pub struct RealCompletionQueue {
    pub(super) shared: Arc<SharedQueue>,
    id: CompletionQueueId,
}

/// What a queue pair keeps alive. Fields drop in order, so the queue goes before its channel.
#[derive(Debug)]
pub(super) struct SharedQueue {
    pub(super) raw: Owned<ibv_cq>,
    _channel: Option<Arc<Owned<ibv_comp_channel>>>,
}

impl RealCompletionQueue {
    /// The libibverbs object. It is valid while `self` lives, and must not be destroyed.
    ///
    /// Its `cq_context` is in use: events find the queue's id there.
    #[inline]
    pub fn as_raw(&self) -> *mut ibv_cq {
        self.shared.raw.as_ptr()
    }

    #[track_caller]
    pub(super) fn create(
        device: &Arc<OpenDevice>,
        options: &CompletionQueueOptions<'_, RealHost>,
    ) -> Result<Self, Failure> {
        let reporter = &device.reporter;
        let call = Call::CreateCompletionQueue { size: options.capacity, vector: options.vector };
        let channel = options.channel.map(|channel| Arc::clone(&channel.raw));
        if channel.as_ref().is_some_and(|channel| !Arc::ptr_eq(channel.device(), device)) {
            return Err(reporter.mixed_contexts(call));
        }
        let (Ok(size), Ok(vector)) = (options.capacity.try_into(), options.vector.try_into())
        else {
            return Err(reporter.failed(call, Errno::EINVAL));
        };
        let raw_channel = channel.as_ref().map_or(ptr::null_mut(), |channel| channel.as_ptr());
        // SAFETY: The context is live, and the channel is null or a live one of the same context.
        let created = errno::non_null(|| unsafe {
            ibv_create_cq(device.as_ptr(), size, ptr::null_mut(), raw_channel, vector)
        });
        let raw = match created {
            Ok(raw) => raw,
            Err(errno) => return Err(locked_memory::failed(reporter, call, errno)),
        };
        let (id, tag) = device.queue_ids.issue();
        let id = CompletionQueueId(id);
        // SAFETY: The queue is new, so no event names it and nothing else reads it yet.
        let raw = unsafe {
            (*raw.as_ptr()).cq_context = tag;
            Owned::new(device, raw, ibv_destroy_cq, Object::CompletionQueue(id))
        };
        reporter.created_completion_queue(call, id);
        Ok(Self { shared: Arc::new(SharedQueue { raw, _channel: channel }), id })
    }

    /// A provider's negative result is a code of its own, and not an errno.
    #[cold]
    #[track_caller]
    fn poll_failed(&self) -> PollError {
        self.shared.raw.reporter().failed(Call::Poll(self.id), Errno::EIO).into()
    }
}

impl CompletionQueue for RealCompletionQueue {
    fn id(&self) -> CompletionQueueId {
        self.id
    }

    fn capacity(&self) -> u32 {
        // SAFETY: The queue is live.
        query::count(unsafe { (*self.as_raw()).cqe })
    }

    #[inline]
    fn poll(&self, into: &mut [Completion]) -> Result<usize, PollError> {
        let room = c_int::try_from(into.len()).unwrap_or(c_int::MAX);
        // SAFETY: The queue is live. `into` has `room` slots laid out as `ibv_wc`, and their
        // fields are integers, for which any value is valid.
        let count = unsafe { ibv_poll_cq(self.as_raw(), room, into.as_mut_ptr().cast()) };
        if count < 0 { Err(self.poll_failed()) } else { Ok(count as usize) }
    }

    fn arm(&self, notify: Notify) -> Result<(), EventError> {
        let solicited_only = (notify == Notify::Solicited).into();
        // SAFETY: The queue is live.
        match errno::check(unsafe { ibv_req_notify_cq(self.as_raw(), solicited_only) }) {
            Ok(()) => Ok(()),
            Err(errno) => Err(self.shared.raw.reporter().failed(Call::Arm(self.id), errno).into()),
        }
    }

    fn destroy(self) -> Result<(), DestroyError<Self>> {
        self.shared.raw.destroy().map_err(|failure| DestroyError::new(failure, self))
    }
}
