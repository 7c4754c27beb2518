//! Puts requests in the ring.
//!
//! A post returns at once if the model is sure to accept it. Otherwise it waits for the model's
//! verdict, so that refusals follow the profile, and show in the trace and to the checker.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use super::name;
use super::queue_pairs::{DATAGRAM, READY_TO_SEND, RESET};
use crate::abi::{BindInfo, QueuePair, SharedQueue, Window};
use crate::link::{self, Link};
use crate::shared::attributes::opcode::*;
use crate::shared::attributes::{Sge, send_flag};
use crate::shared::calls::Call;
use crate::shared::memory::stamp;
use crate::shared::plain::{Plain, bytes_of};
use crate::shared::records::{Binding, Record, kind, mark};
use crate::sys::{EIO, Result, require};

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Entries(&'a [Sge]),
    Inline(&'a [u8]),
    Binding(&'a Binding),
}

/// Runs `body`, which posts to a queue of that epoch, and rings the doorbell.
pub(super) fn posting(epoch: u32, body: impl FnOnce(&mut Link) -> Result) -> Result {
    link::with(|link| {
        if epoch != link::epoch() {
            return Err(EIO);
        }
        let result = body(link);
        link.ring_doorbell();
        result
    })
}

fn submit(
    link: &mut Link,
    mut record: Record,
    payload: &[u8],
    room: &AtomicI64,
    is_plain: bool,
) -> Result {
    if is_plain && room.load(Relaxed) > 0 {
        room.fetch_sub(1, Relaxed);
        return link.push(record, payload);
    }
    record.marks |= mark::ASKS;
    link.push(record, payload)?;
    let (reply, _) = link.exchange(Call::Verdict, &[])?;
    room.store(reply.values[0] as i64, Relaxed);
    if reply.errno == 0 { Ok(()) } else { Err(reply.errno) }
}

pub(super) fn takes_sends(pair: &QueuePair) -> bool {
    pair.moved_to.load(Relaxed) >= READY_TO_SEND
}

fn fetches(record: &Record) -> bool {
    matches!(record.opcode, READ | COMPARE_SWAP | FETCH_ADD)
}

/// Refuses what no provider could write into its queue.
pub(super) fn check_send(pair: &QueuePair, record: &Record, payload: Payload<'_>) -> Result {
    require(record.opcode <= SEND_WITH_INVALIDATE)?;
    require(pair.qp_type != DATAGRAM || record.address_handle != 0)?;
    require(match payload {
        Payload::Entries(entries) => entries.len() <= pair.cap.max_send_sge as usize,
        Payload::Inline(bytes) => {
            let has_source = !fetches(record) && record.opcode != INVALIDATE;
            has_source && bytes.len() <= pair.cap.max_inline_data as usize
        }
        Payload::Binding(_) => true,
    })
}

/// The request has passed [`check_send`].
pub(super) fn send(
    link: &mut Link,
    pair: &QueuePair,
    mut record: Record,
    payload: Payload<'_>,
) -> Result {
    // Stamped before the checksum, so that the supervisor can tell which of its own writes came later.
    (record.kind, record.handle, record.stamp) = (kind::SEND, name(pair), stamp());
    record.flags &= !send_flag::INLINE;
    let (bytes, is_plain) = match payload {
        Payload::Entries(entries) if matches!(record.opcode, COMPARE_SWAP | FETCH_ADD) => {
            let is_word = matches!(entries, [Sge { length: 8, .. }]);
            (bytes_of(entries), is_word && record.address.is_multiple_of(8))
        }
        Payload::Entries(entries) => {
            let sources = if fetches(&record) { &[] } else { entries };
            if let Some(checksum) = link.sources.checksum(pair.context.device.nic, sources) {
                (record.checksum, record.marks) = (checksum, record.marks | mark::HAS_CHECKSUM);
            }
            (bytes_of(entries), true)
        }
        Payload::Inline(bytes) => {
            record.flags |= send_flag::INLINE;
            (bytes, true)
        }
        Payload::Binding(binding) => (binding.bytes(), false),
    };
    submit(link, record, bytes, &pair.sends.room, is_plain && takes_sends(pair))
}

pub(super) fn binding(window: &Window, new_key: u32, grant: &BindInfo) -> Binding {
    Binding {
        window: name(window),
        old_key: window.rkey.load(Relaxed),
        new_key,
        region: grant.mr.map_or(0, |region| region.lkey),
        access: grant.mw_access_flags,
        address: grant.addr,
        length: grant.length,
    }
}

pub(super) fn receive(link: &mut Link, pair: &QueuePair, id: u64, entries: &[Sge]) -> Result {
    require(pair.srq.is_none() && entries.len() <= pair.cap.max_recv_sge as usize)?;
    let record = Record { kind: kind::RECEIVE, handle: name(pair), id, ..Plain::zeroed() };
    let is_plain = pair.moved_to.load(Relaxed) != RESET;
    submit(link, record, bytes_of(entries), &pair.receives.room, is_plain)
}

pub(super) fn shared_receive(
    link: &mut Link,
    shared: &SharedQueue,
    id: u64,
    entries: &[Sge],
) -> Result {
    require(entries.len() <= shared.max_sge as usize)?;
    let record = Record { kind: kind::SHARED_RECEIVE, handle: name(shared), id, ..Plain::zeroed() };
    submit(link, record, bytes_of(entries), &shared.room, true)
}
