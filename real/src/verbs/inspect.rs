//! Reads back the `ibv_send_wr` lists that go to `ibv_post_send`, for the conformance suite.

use std::{ptr, slice};

use muslin::backend::{Inspect, ReceivedRequest};
use muslin::{LocalKey, PostError, SendRequest, Sge};
use rdma_sys::{ibv_send_flags, ibv_send_wr, ibv_wr_opcode};

use super::{RealQueuePair, request};

impl Inspect for RealQueuePair {
    fn post_and_inspect(
        &self,
        requests: &[SendRequest<'_>],
    ) -> Result<Vec<ReceivedRequest>, PostError> {
        let mut received = Vec::new();
        request::post_send_chain(self, requests, |mut next| {
            // SAFETY: The list is the one that the provider is about to walk in the same way.
            unsafe {
                while let Some(raw) = next.as_ref() {
                    received.push(read_back(raw));
                    next = raw.next;
                }
            }
        })?;
        Ok(received)
    }
}

/// # Safety
///
/// `raw` must be fit to post, with its unions initialized.
unsafe fn read_back(raw: &ibv_send_wr) -> ReceivedRequest {
    use ibv_wr_opcode::*;
    let mut request = ReceivedRequest {
        wr_id: raw.wr_id,
        opcode: raw.opcode,
        send_flags: raw.send_flags,
        ..ReceivedRequest::default()
    };
    // SAFETY: The caller vouches for the list of entries.
    for entry in unsafe { slice::from_raw_parts(raw.sg_list, raw.num_sge as usize) } {
        if raw.send_flags & ibv_send_flags::IBV_SEND_INLINE.0 == 0 {
            let key = LocalKey(entry.lkey);
            request.entries.push(Sge { address: entry.addr, length: entry.length, key });
        } else {
            let start = ptr::with_exposed_provenance::<u8>(entry.addr as usize);
            // SAFETY: An inline entry is a slice that the request borrows.
            request.inline.extend(unsafe { slice::from_raw_parts(start, entry.length as usize) });
        }
    }
    // SAFETY: The unions are initialized, and these members are all integers.
    let (immediate, rdma, atomic) =
        unsafe { (raw.imm_data_invalidated_rkey_union.imm_data, raw.wr.rdma, raw.wr.atomic) };
    request.imm_data = immediate;
    if matches!(raw.opcode, IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD) {
        (request.remote_addr, request.rkey) = (atomic.remote_addr, atomic.rkey);
        (request.compare_add, request.swap) = (atomic.compare_add, atomic.swap);
    } else {
        (request.remote_addr, request.rkey) = (rdma.remote_addr, rdma.rkey);
    }
    request
}
