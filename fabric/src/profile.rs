//! A device's limits, and its choices where the specification leaves one.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub name: &'static str,
    pub limits: Limits,
    /// Whether sources are read, reads are served and packets travel after seeded delays.
    pub(crate) erratic_timing: bool,
    /// Whether the packets of one write, and writes to a relaxed region, land in any order.
    pub(crate) reorders_placement: bool,
    pub(crate) junk_in_undefined_fields: bool,
    /// Whether queues are rounded up to a power of two.
    pub(crate) rounds_up_queues: bool,
    /// Whether a region's two keys differ.
    pub(crate) distinct_keys: bool,
    /// Whether the link is InfiniBand, where paths go by LID, and not RoCE.
    pub infiniband: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_mr_size: u64,
    pub(crate) max_message_size: u32,
    /// For each of domains, regions, completion queues and queue pairs.
    pub(crate) max_objects: u32,
    pub(crate) max_cqe: u32,
    pub(crate) max_qp_wr: u32,
    pub(crate) max_sge: u32,
    pub(crate) max_inline_data: u32,
    pub(crate) max_rd_atomic: u8,
    pub(crate) completion_vectors: u32,
    pub(crate) max_ah: u32,
    pub(crate) max_srq: u32,
    pub(crate) max_srq_wr: u32,
    pub(crate) max_srq_sge: u32,
    pub(crate) max_mw: u32,
    pub(crate) windows_type_1: bool,
    pub(crate) windows_type_2: bool,
}

const LIMITS: Limits = Limits {
    max_mr_size: 1 << 40,
    max_message_size: 1 << 31,
    max_objects: 1 << 18,
    max_cqe: (1 << 22) - 1,
    max_qp_wr: 1 << 15,
    max_sge: 30,
    max_inline_data: 512,
    max_rd_atomic: 16,
    completion_vectors: 4,
    max_ah: 1 << 18,
    max_srq: 1 << 18,
    max_srq_wr: 1 << 15,
    max_srq_sge: 30,
    max_mw: 1 << 18,
    windows_type_1: true,
    windows_type_2: true,
};

impl Profile {
    /// The least that the specification promises.
    pub const STRICT: Self = Self {
        name: "strict",
        limits: LIMITS,
        erratic_timing: true,
        reorders_placement: true,
        junk_in_undefined_fields: true,
        rounds_up_queues: false,
        distinct_keys: true,
        infiniband: false,
    };

    /// The specification's statuses on a prompt and orderly NIC.
    pub const TYPICAL: Self = Self {
        name: "typical",
        limits: LIMITS,
        erratic_timing: false,
        reorders_placement: false,
        junk_in_undefined_fields: false,
        rounds_up_queues: true,
        distinct_keys: false,
        infiniband: false,
    };

    /// The size of a queue for which `asked` entries were asked, within `limit`.
    pub(crate) fn queue_size(&self, asked: u32, limit: u32) -> u32 {
        if self.rounds_up_queues && asked > 0 {
            asked.next_power_of_two().min(limit)
        } else {
            asked
        }
    }
}
