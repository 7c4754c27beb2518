//! The classic posts: chains of `ibv_send_wr` and `ibv_recv_wr`, and `ibv_bind_mw`.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use super::posting::{self, Payload, posting};
use super::queue_pairs::DATAGRAM;
use super::{Out, array, status};
use crate::abi::{
    AtomicWr, DatagramWr, MwBind, QueuePair, RdmaWr, RecvWr, SendWr, SharedQueue, Window,
};
use crate::link::Link;
use crate::shared::attributes::opcode::*;
use crate::shared::attributes::{Sge, send_flag};
use crate::shared::plain::Plain;
use crate::shared::records::Record;
use crate::sys::{EINVAL, Result, require};

/// Posts each request of a chain, and points `bad` at the first that fails.
fn post_chain<W>(
    epoch: u32,
    first: Option<&W>,
    bad: Option<Out<*const W>>,
    next: fn(&W) -> *const W,
    post: impl Fn(&mut Link, &W) -> Result,
) -> c_int {
    let mut request = first;
    let result = posting(epoch, |link| {
        while let Some(current) = request {
            post(link, current)?;
            // SAFETY: A request points at the next, or at null.
            request = unsafe { next(current).as_ref() };
        }
        Ok(())
    });
    if let Some((bad, request)) = bad.zip(request) {
        bad.write(request);
    }
    status(result)
}

/// # Safety
/// They are the `sg_list` and `num_sge` of a request that outlives `'a`.
unsafe fn entries<'a>(list: *const Sge, count: c_int) -> Result<&'a [Sge]> {
    // SAFETY: The caller says so.
    usize::try_from(count).map(|count| unsafe { array(list, count) }).or(Err(EINVAL))
}

pub(super) extern "C" fn post_send(
    pair: &QueuePair,
    first: Option<&SendWr>,
    bad: Option<Out<*const SendWr>>,
) -> c_int {
    post_chain(pair.epoch, first, bad, |it| it.next, |link, request| send_one(link, pair, request))
}

fn send_one(link: &mut Link, pair: &QueuePair, request: &SendWr) -> Result {
    let record = record(pair, request);
    let send = |link: &mut Link, payload: Payload<'_>| {
        posting::check_send(pair, &record, payload)?;
        posting::send(link, pair, record, payload)
    };
    if request.opcode == BIND {
        let bind = &request.bind_mw;
        // SAFETY: With this opcode, it is a window or null.
        let window = unsafe { bind.mw.as_ref() }.filter(|it| it.type_ == 2).ok_or(EINVAL)?;
        return send(link, Payload::Binding(&posting::binding(window, bind.rkey, &bind.bind_info)));
    }
    // SAFETY: They are the request's.
    let entries = unsafe { entries(request.sg_list, request.num_sge) }?;
    if request.send_flags & send_flag::INLINE == 0 {
        return send(link, Payload::Entries(entries));
    }
    let length: u64 = entries.iter().map(|entry| u64::from(entry.length)).sum();
    require(length <= pair.cap.max_inline_data.into())?;
    posting::check_send(pair, &record, Payload::Inline(&[]))?;
    let mut bytes = std::mem::take(&mut link.scratch);
    bytes.clear();
    for entry in entries {
        // SAFETY: The entries of an inline request are plain pointers.
        bytes.extend_from_slice(unsafe { array(entry.addr as *const u8, entry.length as usize) });
    }
    let result = send(link, Payload::Inline(&bytes));
    link.scratch = bytes;
    result
}

fn record(pair: &QueuePair, request: &SendWr) -> Record {
    let SendWr { wr_id: id, opcode, send_flags: flags, imm_data: immediate, .. } = *request;
    let common = Record { id, opcode, flags, immediate, ..Plain::zeroed() };
    let target = request.wr.bytes();
    if pair.qp_type == DATAGRAM {
        let DatagramWr { ah, remote_qpn, remote_qkey } = Plain::from_bytes(target);
        Record { address_handle: ah, queue_pair: remote_qpn, qkey: remote_qkey, ..common }
    } else if matches!(opcode, COMPARE_SWAP | FETCH_ADD) {
        let AtomicWr { remote_addr, compare_add, swap, rkey, .. } = Plain::from_bytes(target);
        Record { address: remote_addr, key: rkey, compare_add, swap, ..common }
    } else {
        let RdmaWr { remote_addr, rkey, .. } = Plain::from_bytes(target);
        Record { address: remote_addr, key: rkey, ..common }
    }
}

pub(super) extern "C" fn bind_mw(pair: &QueuePair, window: &Window, bind: &MwBind) -> c_int {
    let key = window.rkey.load(Relaxed);
    let binding =
        posting::binding(window, key & !0xff | key.wrapping_add(1) & 0xff, &bind.bind_info);
    let record = Record { id: bind.wr_id, opcode: BIND, flags: bind.send_flags, ..Plain::zeroed() };
    let result = posting(pair.epoch, |link| {
        posting::check_send(pair, &record, Payload::Binding(&binding))?;
        posting::send(link, pair, record, Payload::Binding(&binding))
    });
    status(result.map(|()| window.rkey.store(binding.new_key, Relaxed)))
}

fn post_receives(
    epoch: u32,
    first: Option<&RecvWr>,
    bad: Option<Out<*const RecvWr>>,
    post: impl Fn(&mut Link, u64, &[Sge]) -> Result,
) -> c_int {
    let post = |link: &mut Link, it: &RecvWr| {
        // SAFETY: They are the request's.
        post(link, it.wr_id, unsafe { entries(it.sg_list, it.num_sge) }?)
    };
    post_chain(epoch, first, bad, |it| it.next, post)
}

pub(super) extern "C" fn post_recv(
    pair: &QueuePair,
    first: Option<&RecvWr>,
    bad: Option<Out<*const RecvWr>>,
) -> c_int {
    post_receives(pair.epoch, first, bad, |link, id, into| posting::receive(link, pair, id, into))
}

pub(super) extern "C" fn post_srq_recv(
    shared: &SharedQueue,
    first: Option<&RecvWr>,
    bad: Option<Out<*const RecvWr>>,
) -> c_int {
    post_receives(shared.epoch, first, bad, |link, id, into| {
        posting::shared_receive(link, shared, id, into)
    })
}
