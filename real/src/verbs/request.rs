//! Work requests as `ibv_send_wr` and `ibv_recv_wr`.

use std::ffi::c_int;
use std::mem::{self, MaybeUninit, offset_of};

use muslin::backend::{receive_refused, send_is_expressible, send_refused};
use muslin::{
    Errno, Operation, Payload, PostError, QueuePair, QueuePairCapabilities, ReceiveRequest,
    RemoteAddress, SendRequest, Sge,
};
use rdma_sys::{
    ibv_post_recv, ibv_post_send, ibv_qp, ibv_recv_wr, ibv_send_flags, ibv_send_wr, ibv_sge,
    ibv_wr_opcode,
};

use super::RealQueuePair;
use super::post::Request;

// Providers read the caller's entries in place.
const _: () = {
    assert!(size_of::<Sge>() == size_of::<ibv_sge>());
    assert!(align_of::<Sge>() == align_of::<ibv_sge>());
    assert!(offset_of!(Sge, address) == offset_of!(ibv_sge, addr));
    assert!(offset_of!(Sge, length) == offset_of!(ibv_sge, length));
    assert!(offset_of!(Sge, key) == offset_of!(ibv_sge, lkey));
};

impl Request for SendRequest<'_> {
    type Raw = ibv_send_wr;

    const POST: unsafe fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int =
        ibv_post_send;

    #[inline]
    fn fits(&self, sizes: &QueuePairCapabilities) -> bool {
        let within_sizes = match self.payload() {
            Payload::Entries(entries) => entries.len() <= sizes.max_send_sge as usize,
            Payload::Inline(bytes) => bytes.len() <= sizes.max_inline_data as usize,
            _ => false,
        };
        within_sizes && send_is_expressible(self)
    }

    #[inline]
    fn encode(&self, spare: &mut MaybeUninit<ibv_sge>, next: *mut ibv_send_wr) -> ibv_send_wr {
        // SAFETY: The struct is all integers and raw pointers.
        let mut raw: ibv_send_wr = unsafe { mem::zeroed() };
        raw.wr_id = self.id;
        raw.next = next;
        let flag = |wanted: bool, flag: ibv_send_flags| if wanted { flag.0 } else { 0 };
        raw.send_flags = flag(self.signaled, ibv_send_flags::IBV_SEND_SIGNALED)
            | flag(self.fenced, ibv_send_flags::IBV_SEND_FENCE)
            | flag(self.solicited, ibv_send_flags::IBV_SEND_SOLICITED);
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
        raw
    }

    #[cold]
    fn refused(&self, errno: Errno, index: usize, queue_pair: &RealQueuePair) -> PostError {
        send_refused(errno, index, self, queue_pair.capabilities(), queue_pair.last_state())
    }
}

impl Request for ReceiveRequest<'_> {
    type Raw = ibv_recv_wr;

    const POST: unsafe fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int =
        ibv_post_recv;

    #[inline]
    fn fits(&self, sizes: &QueuePairCapabilities) -> bool {
        self.entries().len() <= sizes.max_recv_sge as usize
    }

    #[inline]
    fn encode(&self, _: &mut MaybeUninit<ibv_sge>, next: *mut ibv_recv_wr) -> ibv_recv_wr {
        let (sg_list, num_sge) = entry_list(self.entries());
        ibv_recv_wr { wr_id: self.id, next, sg_list, num_sge }
    }

    #[cold]
    fn refused(&self, errno: Errno, index: usize, queue_pair: &RealQueuePair) -> PostError {
        receive_refused(errno, index, self, queue_pair.capabilities(), queue_pair.last_state())
    }
}

/// The count is within the queue pair's sizes, which providers keep in an `int`.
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
