//! A kind of device: what it is called, its limits, and how it behaves.
//!
//! Each field is a key of a profile's file. To add one, add a line here, its value to
//! `fixtures/profiles/strict.toml`, and a row to `docs/profiles.md`. Users keep such files, so a
//! key never changes.

mod file;

use serde::Serialize;

use file::{DeviceName, MtuBytes, section};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Profile {
    /// That of a built-in profile, or where it was read from.
    #[serde(skip)]
    pub name: String,
    pub device: Device,
    pub limits: Limits,
    pub choices: Choices,
    pub departures: Departures,
}

section! {
    /// What a device says that it is, and has.
    Device from DeviceKeys {
        name: DeviceName,
        vendor_id: u32,
        vendor_part_id: u32,
        firmware: String,
        atomics: bool,
    }
}

section! {
    /// Named as `ibv_devinfo -v` names them.
    Limits from LimitKeys {
        max_mr_size: u64 = 1..=u64::MAX,
        max_msg_sz: u32 = 1..=1 << 31,
        max_mtu: MtuBytes,
        active_mtu: MtuBytes,
        max_pd: u32 = 1..=u32::MAX,
        max_mr: u32 = 1..=u32::MAX,
        max_cq: u32 = 1..=u32::MAX,
        max_qp: u32 = 1..=u32::MAX,
        max_cqe: u32 = 1..=1 << 31,
        max_qp_wr: u32 = 1..=1 << 31,
        max_sge: u32 = 1..=1 << 16,
        max_sge_rd: u32 = 0..=1 << 16,
        max_inline_data: u32 = 0..=1 << 20,
        max_qp_rd_atom: u8,
        max_qp_init_rd_atom: u8,
        num_comp_vectors: u32 = 1..=1 << 16,
    }
}

section! {
    /// What the specification leaves to the device.
    Choices from ChoiceKeys {
        /// Sources are read, reads are served and packets travel after seeded delays.
        erratic_timing: bool,
        /// The packets of one write, and writes to a relaxed region, land in any order.
        reorders_placement: bool,
        /// A write to host memory may land after its acknowledgement has left.
        late_placement: bool,
        junk_in_undefined_fields: bool,
        /// Queues are rounded up to a power of two.
        rounds_up_queues: bool,
        /// A region's two keys differ.
        distinct_keys: bool,
    }
}

section! {
    /// Ways to break the rules. Each is off unless a file turns it on, and is named for what it
    /// does. `fixtures/profiles/rxe.toml` has the evidence.
    Departures from DepartureKeys {
        endless_retry_count_7: bool,
    }
}

impl Profile {
    /// The size of a queue for which `asked` entries were asked, within `limit`.
    pub(crate) fn queue_size(&self, asked: u32, limit: u32) -> u32 {
        if self.choices.rounds_up_queues && asked > 0 {
            asked.next_power_of_two().min(limit)
        } else {
            asked
        }
    }
}
