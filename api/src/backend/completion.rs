//! A completion's fields, for the back ends that fill them.

use crate::Completion;

/// Laid out as `ibv_wc`, so that a provider can write straight into the caller's slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RawCompletion {
    pub wr_id: u64,
    pub status: u32,
    pub opcode: u32,
    pub vendor_err: u32,
    pub byte_len: u32,
    /// In network byte order.
    pub imm_data: u32,
    pub qp_num: u32,
    pub src_qp: u32,
    pub wc_flags: u32,
    pub pkey_index: u16,
    pub slid: u16,
    pub sl: u8,
    pub dlid_path_bits: u8,
}

impl RawCompletion {
    pub const GRH: u32 = 1;
    pub const WITH_IMM: u32 = 2;
    pub const WITH_INV: u32 = 8;
}

#[doc(hidden)]
impl From<RawCompletion> for Completion {
    #[inline]
    fn from(raw: RawCompletion) -> Self {
        Self(raw)
    }
}
