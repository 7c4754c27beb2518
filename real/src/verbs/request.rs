//! Work requests as `ibv_send_wr` and `ibv_recv_wr`.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit, offset_of};

use muslin::backend::{
    datagram_refused, receive_refused, receive_refused_for_sharing, send_is_expressible,
    send_refused, shared_receive_refused,
};
use muslin::{
    Errno, Operation, Payload, PostError, QueuePair, QueuePairType, ReceiveRequest, RemoteAddress,
    SendRequest, Sge,
};
use rdma_sys::{
    ibv_post_recv, ibv_post_send, ibv_post_srq_recv, ibv_recv_wr, ibv_send_flags, ibv_send_wr,
    ibv_sge, ibv_wr_opcode, ud_t,
};

use super::post::Request;
use super::{RealAddressHandle, RealQueuePair, RealSharedReceiveQueue};

// Providers read the caller's entries in place.
const _: () = {
    assert!(size_of::<Sge>() == size_of::<ibv_sge>());
    assert!(align_of::<Sge>() == align_of::<ibv_sge>());
    assert!(offset_of!(Sge, address) == offset_of!(ibv_sge, addr));
    assert!(offset_of!(Sge, length) == offset_of!(ibv_sge, length));
    assert!(offset_of!(Sge, key) == offset_of!(ibv_sge, lkey));
};

impl Request<RealQueuePair> for SendRequest<'_> {
    type Raw = ibv_send_wr;

    #[inline]
    unsafe fn post(
        queue: &RealQueuePair,
        head: *mut ibv_send_wr,
        refused: &mut *mut ibv_send_wr,
    ) -> c_int {
        // SAFETY: The caller vouches for the list.
        unsafe { ibv_post_send(queue.as_raw(), head, refused) }
    }

    #[inline]
    fn fits(&self, queue: &RealQueuePair) -> bool {
        let sizes = queue.capabilities();
        let within_sizes = match self.payload() {
            Payload::Entries(entries) => entries.len() <= sizes.max_send_sge as usize,
            Payload::Inline(bytes) => bytes.len() <= sizes.max_inline_data as usize,
            _ => false,
        };
        within_sizes && send_is_expressible(self) && !lacks_address(self, queue)
    }

    #[inline]
    fn encode(
        &self,
        queue: &RealQueuePair,
        spare: &mut MaybeUninit<ibv_sge>,
        next: *mut ibv_send_wr,
    ) -> ibv_send_wr {
        // SAFETY: The struct is all integers and raw pointers.
        let mut raw: ibv_send_wr = unsafe { mem::zeroed() };
        raw.wr_id = self.id;
        raw.next = next;
        raw.send_flags = flags(self.signaled, self.fenced, self.solicited);
        match self.payload() {
            Payload::Entries(entries) => (raw.sg_list, raw.num_sge) = entry_list(entries),
            Payload::Inline(bytes) => {
                let addr = bytes.as_ptr().expose_provenance() as u64;
                raw.sg_list = spare.write(ibv_sge { addr, length: bytes.len() as u32, lkey: 0 });
                raw.num_sge = (!bytes.is_empty()).into();
                raw.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
            }
            _ => unreachable!("no other payload fits"),
        }
        encode_operation(self.operation, &mut raw);
        // On UD, providers follow this pointer whatever the opcode. So it goes over the remote
        // address of a write, read or atomic, which the device then fails.
        if sends_datagrams(queue) {
            raw.wr.ud = address(self, queue).expect("the request fits");
        }
        raw
    }

    #[cold]
    fn refused(&self, errno: Errno, index: usize, queue_pair: &RealQueuePair) -> PostError {
        if lacks_address(self, queue_pair) {
            return datagram_refused(index);
        }
        send_refused(errno, index, self, queue_pair.capabilities(), queue_pair.last_state())
    }
}

impl Request<RealQueuePair> for ReceiveRequest<'_> {
    type Raw = ibv_recv_wr;

    #[inline]
    unsafe fn post(
        queue: &RealQueuePair,
        head: *mut ibv_recv_wr,
        refused: &mut *mut ibv_recv_wr,
    ) -> c_int {
        // SAFETY: The caller vouches for the list.
        unsafe { ibv_post_recv(queue.as_raw(), head, refused) }
    }

    #[inline]
    fn fits(&self, queue: &RealQueuePair) -> bool {
        // With a shared queue, a provider may have no ring of its own to write to.
        !queue.is_sharing() && self.entries().len() <= queue.capabilities().max_recv_sge as usize
    }

    #[inline]
    fn encode(
        &self,
        _: &RealQueuePair,
        _: &mut MaybeUninit<ibv_sge>,
        next: *mut ibv_recv_wr,
    ) -> ibv_recv_wr {
        encode_receive(self, next)
    }

    #[cold]
    fn refused(&self, errno: Errno, index: usize, queue_pair: &RealQueuePair) -> PostError {
        if queue_pair.is_sharing() {
            return receive_refused_for_sharing();
        }
        receive_refused(errno, index, self, queue_pair.capabilities(), queue_pair.last_state())
    }
}

impl Request<RealSharedReceiveQueue> for ReceiveRequest<'_> {
    type Raw = ibv_recv_wr;

    #[inline]
    unsafe fn post(
        queue: &RealSharedReceiveQueue,
        head: *mut ibv_recv_wr,
        refused: &mut *mut ibv_recv_wr,
    ) -> c_int {
        // SAFETY: The caller vouches for the list.
        unsafe { ibv_post_srq_recv(queue.as_raw(), head, refused) }
    }

    #[inline]
    fn fits(&self, queue: &RealSharedReceiveQueue) -> bool {
        self.entries().len() <= queue.max_sge as usize
    }

    #[inline]
    fn encode(
        &self,
        _: &RealSharedReceiveQueue,
        _: &mut MaybeUninit<ibv_sge>,
        next: *mut ibv_recv_wr,
    ) -> ibv_recv_wr {
        encode_receive(self, next)
    }

    #[cold]
    fn refused(&self, errno: Errno, index: usize, queue: &RealSharedReceiveQueue) -> PostError {
        shared_receive_refused(errno, index, self, queue.max_sge)
    }
}

#[inline]
fn encode_receive(request: &ReceiveRequest<'_>, next: *mut ibv_recv_wr) -> ibv_recv_wr {
    let (sg_list, num_sge) = entry_list(request.entries());
    ibv_recv_wr { wr_id: request.id, next, sg_list, num_sge }
}

#[inline]
pub(super) fn flags(signaled: bool, fenced: bool, solicited: bool) -> u32 {
    let flag = |wanted: bool, flag: ibv_send_flags| if wanted { flag.0 } else { 0 };
    flag(signaled, ibv_send_flags::IBV_SEND_SIGNALED)
        | flag(fenced, ibv_send_flags::IBV_SEND_FENCE)
        | flag(solicited, ibv_send_flags::IBV_SEND_SOLICITED)
}

#[inline]
fn sends_datagrams(queue: &RealQueuePair) -> bool {
    queue.queue_pair_type() == QueuePairType::UnreliableDatagram
}

#[inline]
fn lacks_address(request: &SendRequest<'_>, queue: &RealQueuePair) -> bool {
    sends_datagrams(queue) && address(request, queue).is_none()
}

/// The request's destination, if its handle is of the queue pair's context.
#[inline]
fn address(request: &SendRequest<'_>, queue: &RealQueuePair) -> Option<ud_t> {
    let to = request.destination.as_ref()?;
    let ah = RealAddressHandle::of(to, queue.device())?.as_raw();
    Some(ud_t { ah, remote_qpn: to.queue_pair.0, remote_qkey: to.qkey })
}

/// The count is within the queue's sizes, which providers keep in an `int`.
#[inline]
fn entry_list(entries: &[Sge]) -> (*mut ibv_sge, c_int) {
    (entries.as_ptr().cast_mut().cast(), entries.len() as c_int)
}

#[inline]
fn encode_operation(operation: Operation, raw: &mut ibv_send_wr) {
    use ibv_wr_opcode::*;
    raw.opcode = match operation {
        Operation::Send => IBV_WR_SEND,
        Operation::SendWithImmediate(immediate) => {
            set_immediate(raw, immediate);
            IBV_WR_SEND_WITH_IMM
        }
        Operation::Write(target) => {
            set_remote(raw, target);
            IBV_WR_RDMA_WRITE
        }
        Operation::WriteWithImmediate(target, immediate) => {
            set_remote(raw, target);
            set_immediate(raw, immediate);
            IBV_WR_RDMA_WRITE_WITH_IMM
        }
        Operation::Read(source) => {
            set_remote(raw, source);
            IBV_WR_RDMA_READ
        }
        Operation::CompareSwap { target, compare, swap } => {
            set_atomic(raw, target, compare, swap);
            IBV_WR_ATOMIC_CMP_AND_SWP
        }
        Operation::FetchAdd { target, add } => {
            set_atomic(raw, target, add, 0);
            IBV_WR_ATOMIC_FETCH_AND_ADD
        }
        Operation::SendWithInvalidate(key) => {
            raw.imm_data_invalidated_rkey_union.invalidated_rkey = key.0;
            IBV_WR_SEND_WITH_INV
        }
        Operation::Invalidate(key) => {
            raw.imm_data_invalidated_rkey_union.invalidated_rkey = key.0;
            IBV_WR_LOCAL_INV
        }
        _ => unreachable!("this crate and muslin share one version"),
    };
}

#[inline]
fn set_immediate(raw: &mut ibv_send_wr, immediate: u32) {
    raw.imm_data_invalidated_rkey_union.imm_data = immediate.to_be();
}

#[inline]
fn set_remote(raw: &mut ibv_send_wr, remote: RemoteAddress) {
    raw.wr.rdma.remote_addr = remote.address;
    raw.wr.rdma.rkey = remote.key.0;
}

#[inline]
fn set_atomic(raw: &mut ibv_send_wr, target: RemoteAddress, compare_add: u64, swap: u64) {
    raw.wr.atomic.remote_addr = target.address;
    raw.wr.atomic.rkey = target.key.0;
    raw.wr.atomic.compare_add = compare_add;
    raw.wr.atomic.swap = swap;
}
