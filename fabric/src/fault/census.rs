//! Counts what a fault could have hit in a run, so that later plans can aim at it.

use std::collections::BTreeMap;

use super::{ControlCall, PacketKind};
use crate::packet::Packet;
use crate::{Fabric, NicId};

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// By source, destination and kind.
    pub packets: BTreeMap<(NicId, NicId, PacketKind), u32>,
    pub calls: BTreeMap<(NicId, ControlCall), u32>,
}

impl Census {
    pub(crate) fn count_packet(&mut self, packet: &Packet) {
        let flow = (packet.source.nic, packet.destination.nic, PacketKind::of(packet));
        let count = self.packets.entry(flow).or_default();
        *count = count.saturating_add(1);
    }

    pub(super) fn count_call(&mut self, nic: NicId, call: ControlCall) {
        let count = self.calls.entry((nic, call)).or_default();
        *count = count.saturating_add(1);
    }
}

impl Fabric {
    pub fn start_census(&mut self) {
        self.hardware.census.get_or_insert_default();
    }

    pub fn take_census(&mut self) -> Option<Census> {
        self.hardware.census.take()
    }
}
