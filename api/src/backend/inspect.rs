//! Shows the conformance suite a send request as the device got it.

use crate::{PostError, QueuePair, SendRequest, Sge};

/// The fields of an `ibv_send_wr`, with verbs' numbers. Those that its opcode does not use are 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReceivedRequest {
    pub wr_id: u64,
    pub opcode: u32,
    pub send_flags: u32,
    /// Empty for an inline request, whose one entry holds a CPU address.
    pub entries: Vec<Sge>,
    /// The bytes of an inline request.
    pub inline: Vec<u8>,
    /// In network byte order.
    pub imm_data: u32,
    pub remote_addr: u64,
    pub rkey: u32,
    pub compare_add: u64,
    pub swap: u64,
}

pub trait Inspect: QueuePair {
    /// Posts as [`QueuePair::post_send_chain`] does, through the same code, and reads the chain
    /// back from what the device was handed.
    #[track_caller]
    fn post_and_inspect(
        &self,
        requests: &[SendRequest<'_>],
    ) -> Result<Vec<ReceivedRequest>, PostError>;
}
