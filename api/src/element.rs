//! What collectives compute on, with NCCL's names and numbers.

use crate::table::table;

table! {
    /// The type of a buffer's elements (`ncclDataType_t`).
    pub enum ElementType: u32, unknown = |code| format!("unknown type {code}");
    I8 = 0, "ncclInt8", "i8";
    U8 = 1, "ncclUint8", "u8";
    I32 = 2, "ncclInt32", "i32";
    U32 = 3, "ncclUint32", "u32";
    I64 = 4, "ncclInt64", "i64";
    U64 = 5, "ncclUint64", "u64";
    F16 = 6, "ncclFloat16", "f16";
    F32 = 7, "ncclFloat32", "f32";
    F64 = 8, "ncclFloat64", "f64";
    Bf16 = 9, "ncclBfloat16", "bf16";
}

impl ElementType {
    /// The bytes of one element, if the table lists the type.
    pub const fn size(self) -> Option<usize> {
        match self {
            Self::I8 | Self::U8 => Some(1),
            Self::F16 | Self::Bf16 => Some(2),
            Self::I32 | Self::U32 | Self::F32 => Some(4),
            Self::I64 | Self::U64 | Self::F64 => Some(8),
            Self::Other(_) => None,
        }
    }
}

table! {
    /// How the ranks' elements are combined (`ncclRedOp_t`).
    ///
    /// Integers wrap. Their average is the wrapped sum, divided towards zero. Floating-point
    /// numbers are divided first, so their average does not overflow.
    pub enum Reduction: u32, unknown = |code| format!("unknown reduction {code}");
    Sum = 0, "ncclSum", "sum";
    Product = 1, "ncclProd", "product";
    Max = 2, "ncclMax", "max";
    Min = 3, "ncclMin", "min";
    Average = 4, "ncclAvg", "average";
}
