//! What goes through the submission ring: posts, and word of what has been polled.

use super::plain::plain;

/// Values of [`Record::kind`].
pub(crate) mod kind {
    pub(crate) const SEND: u16 = 1;
    pub(crate) const RECEIVE: u16 = 2;
    pub(crate) const SHARED_RECEIVE: u16 = 3;
    /// Its `id` is how many completions.
    pub(crate) const POLLED: u16 = 4;
}

/// Bits of [`Record::marks`].
pub(crate) mod mark {
    /// The shim cannot tell that it will be accepted, and will ask.
    pub(crate) const ASKS: u16 = 1;
    pub(crate) const HAS_CHECKSUM: u16 = 2;
    /// It was made with `ibv_wr_*`.
    pub(crate) const BUILT: u16 = 4;
}

plain! {
    /// Its scatter entries, inline bytes or [`Binding`] follow it.
    struct Record {
        /// Orders it among the records of other processes.
        stamp: u64,
        /// The queue that it is for.
        handle: u64,
        kind: u16,
        marks: u16,
        /// How many bytes follow.
        length: u32,
        id: u64,
        opcode: u32,
        flags: u32,
        /// In network order, or a key to invalidate.
        immediate: u32,
        key: u32,
        address: u64,
        compare_add: u64,
        swap: u64,
        /// These three address a datagram.
        address_handle: u64,
        queue_pair: u32,
        qkey: u32,
        checksum: u64,
    }

    struct Binding {
        window: u64,
        old_key: u32,
        new_key: u32,
        region: u32,
        access: u32,
        address: u64,
        length: u64,
    }
}
