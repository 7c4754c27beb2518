//! Shows a posted request as a provider would have received it.

use muslin::Operation;
use muslin::backend::ReceivedRequest;

use super::work::Source;
use crate::{Fabric, QueuePairId};

impl Fabric {
    /// The newest request in the send queue, in the numbers of `ibv_send_wr`.
    pub fn inspect_last_send(&self, id: QueuePairId) -> Option<ReceivedRequest> {
        let work = self.queue_pairs[id].sends.pending.back()?;
        let (opcode, remote, immediate, compare_add, swap) = match work.operation {
            Operation::Write(target) => (0, target, 0, 0, 0),
            Operation::WriteWithImmediate(target, immediate) => (1, target, immediate, 0, 0),
            Operation::Send => (2, Default::default(), 0, 0, 0),
            Operation::SendWithImmediate(immediate) => (3, Default::default(), immediate, 0, 0),
            Operation::Read(source) => (4, source, 0, 0, 0),
            Operation::CompareSwap { target, compare, swap } => (5, target, 0, compare, swap),
            Operation::FetchAdd { target, add } => (6, target, 0, add, 0),
            // The key shares its place with the immediate, but is in host order.
            Operation::Invalidate(key) => (7, Default::default(), u32::from_be(key.0), 0, 0),
            Operation::SendWithInvalidate(key) => {
                (9, Default::default(), u32::from_be(key.0), 0, 0)
            }
            _ => return None,
        };
        let inline = match &work.source {
            Source::Inline(bytes) => Some(bytes.to_vec()),
            Source::Entries(_) => None,
        };
        let flags = [work.fenced, work.signaled, work.solicited, inline.is_some()];
        Some(ReceivedRequest {
            wr_id: work.id,
            opcode,
            send_flags: (0..).zip(flags).map(|(bit, set)| u32::from(set) << bit).sum(),
            entries: work.entries().to_vec(),
            inline: inline.unwrap_or_default(),
            imm_data: immediate.to_be(),
            remote_addr: remote.address,
            rkey: remote.key.0,
            compare_add,
            swap,
        })
    }
}
