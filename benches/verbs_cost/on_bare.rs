//! The same loops on `rdma-sys`.
#![allow(unsafe_code)]

use std::mem::{self, MaybeUninit};
use std::ptr;

use muslin::Sge;
use rdma_sys::{
    ibv_cq, ibv_poll_cq, ibv_post_recv, ibv_post_send, ibv_qp, ibv_recv_wr, ibv_send_flags,
    ibv_send_wr, ibv_sge, ibv_wc, ibv_wc_status, ibv_wr_opcode,
};

use crate::rig::Rig;
use crate::{CHAIN, INLINE, Round, Step};

const LAST: u32 = ibv_send_flags::IBV_SEND_SIGNALED.0 | ibv_send_flags::IBV_SEND_SOLICITED.0;

pub(crate) fn send(rig: &Rig) -> Round<'_> {
    round::<1>(rig, receives::<1>(rig), sends::<1>(rig))
}

pub(crate) fn inline_write(rig: &Rig) -> Round<'_> {
    let pair = rig.queue_pair.as_raw();
    let post = move |id| {
        let (address, length) = (INLINE.as_ptr() as u64, INLINE.len() as u32);
        let mut list = List::<_, 1>::new();
        // SAFETY: The list has one request.
        let request = unsafe { &mut *list.sends(Sge { address, length, ..Sge::default() }, id) };
        request.opcode = ibv_wr_opcode::IBV_WR_RDMA_WRITE_WITH_IMM;
        request.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
        request.imm_data_invalidated_rkey_union.imm_data = 1_u32.to_be();
        request.wr.rdma.remote_addr = rig.remote.address;
        request.wr.rdma.rkey = rig.remote.key.0;
        // SAFETY: The request is a whole list, and the rig keeps the queue pair.
        unsafe { post_sends(pair, request) };
    };
    round::<1>(rig, receives::<1>(rig), Box::new(post))
}

pub(crate) fn chain(rig: &Rig) -> Round<'_> {
    round::<CHAIN>(rig, receives::<CHAIN>(rig), sends::<CHAIN>(rig))
}

pub(crate) fn kept_chain(rig: &Rig) -> Round<'_> {
    let pair = rig.queue_pair.as_raw();
    let receives = Box::leak(Box::new(List::<_, CHAIN>::new())).receives(rig.target, 0);
    let sends = Box::leak(Box::new(List::<_, CHAIN>::new())).sends(rig.source, 0);
    // SAFETY: The list has `CHAIN` requests and is never freed, and the rig keeps the queue pair.
    let post_receives = move |id| unsafe {
        (0..CHAIN).for_each(|index| (*receives.add(index)).wr_id = id);
        post_receives(pair, receives);
    };
    // SAFETY: Likewise.
    let post_sends = move |id| unsafe {
        (0..CHAIN).for_each(|index| (*sends.add(index)).wr_id = id);
        post_sends(pair, sends);
    };
    round::<CHAIN>(rig, Box::new(post_receives), Box::new(post_sends))
}

fn receives<const N: usize>(rig: &Rig) -> Step<'_> {
    let pair = rig.queue_pair.as_raw();
    // SAFETY: The list lasts until the end of the statement, and the rig keeps the queue pair.
    Box::new(move |id| unsafe { post_receives(pair, List::<_, N>::new().receives(rig.target, id)) })
}

fn sends<const N: usize>(rig: &Rig) -> Step<'_> {
    let pair = rig.queue_pair.as_raw();
    // SAFETY: The list lasts until the end of the statement, and the rig keeps the queue pair.
    Box::new(move |id| unsafe { post_sends(pair, List::<_, N>::new().sends(rig.source, id)) })
}

/// Room for `N` requests, each with an entry of its own.
struct List<R, const N: usize>([MaybeUninit<R>; N], [MaybeUninit<ibv_sge>; N]);

impl<R, const N: usize> List<R, N> {
    #[inline(always)]
    fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; N], [const { MaybeUninit::uninit() }; N])
    }

    /// Gives the place of a request, its entry, and its link.
    #[inline(always)]
    fn places(&mut self, sge: Sge) -> impl Iterator<Item = (*mut R, *mut ibv_sge, *mut R)> {
        let head = self.0.as_mut_ptr().cast::<R>();
        self.1.iter_mut().enumerate().map(move |(index, entry)| {
            let entry =
                entry.write(ibv_sge { addr: sge.address, length: sge.length, lkey: sge.key.0 });
            (head.wrapping_add(index), ptr::from_mut(entry), head.wrapping_add(index + 1))
        })
    }
}

impl<const N: usize> List<ibv_recv_wr, N> {
    #[inline(always)]
    fn receives(&mut self, sge: Sge, wr_id: u64) -> *mut ibv_recv_wr {
        let mut last = ptr::null_mut();
        // SAFETY: Each place is in the list.
        unsafe {
            for (request, sg_list, next) in self.places(sge) {
                request.write(ibv_recv_wr { wr_id, next, sg_list, num_sge: 1 });
                last = request;
            }
            (*last).next = ptr::null_mut();
            last.sub(N - 1)
        }
    }
}

impl<const N: usize> List<ibv_send_wr, N> {
    #[inline(always)]
    fn sends(&mut self, sge: Sge, id: u64) -> *mut ibv_send_wr {
        let mut last = ptr::null_mut();
        // SAFETY: Each place is in the list, and the struct is all integers and raw pointers.
        unsafe {
            for (request, entry, next) in self.places(sge) {
                request.write_bytes(0, 1);
                ((*request).wr_id, (*request).next, (*request).sg_list) = (id, next, entry);
                ((*request).num_sge, (*request).opcode) = (1, ibv_wr_opcode::IBV_WR_SEND);
                last = request;
            }
            ((*last).next, (*last).send_flags) = (ptr::null_mut(), LAST);
            last.sub(N - 1)
        }
    }
}

/// # Safety
///
/// `pair` must be live, and `head` a whole list.
#[inline(always)]
unsafe fn post_receives(pair: *mut ibv_qp, head: *mut ibv_recv_wr) {
    // SAFETY: The caller vouches for both.
    assert!(unsafe { ibv_post_recv(pair, head, &mut ptr::null_mut()) } == 0);
}

/// # Safety
///
/// `pair` must be live, and `head` a whole list.
#[inline(always)]
unsafe fn post_sends(pair: *mut ibv_qp, head: *mut ibv_send_wr) {
    // SAFETY: The caller vouches for both.
    assert!(unsafe { ibv_post_send(pair, head, &mut ptr::null_mut()) } == 0);
}

fn round<'a, const N: usize>(rig: &'a Rig, receives: Step<'a>, sends: Step<'a>) -> Round<'a> {
    let (sent, received) = (rig.sent.as_raw(), rig.received.as_raw());
    // SAFETY: The struct is all integers.
    let [mut full, mut empty]: [[ibv_wc; CHAIN]; 2] = unsafe { mem::zeroed() };
    // SAFETY: The rig keeps the queues.
    let poll_both = move |id| unsafe {
        poll(received, &mut full, N, id);
        poll(sent, &mut full, 1, id);
    };
    // SAFETY: Likewise.
    let poll_empty = move |id| unsafe { poll(received, &mut empty, 0, id) };
    [receives, sends, Box::new(poll_both), Box::new(poll_empty)]
}

/// # Safety
///
/// `queue` must be live.
#[inline(always)]
unsafe fn poll(queue: *mut ibv_cq, into: &mut [ibv_wc; CHAIN], expected: usize, id: u64) {
    // SAFETY: The caller vouches for the queue, and there is room for `CHAIN` completions.
    assert!(unsafe { ibv_poll_cq(queue, CHAIN as i32, into.as_mut_ptr()) } == expected as i32);
    for completion in &into[..expected] {
        assert!(completion.status == ibv_wc_status::IBV_WC_SUCCESS && completion.wr_id == id);
    }
}
