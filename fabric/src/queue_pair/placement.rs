//! The order in which written bytes reach memory.
//!
//! A device that reorders holds some packets back for a while. Those of an ordinary write land
//! before it is acknowledged, so only a reader that polls inside the write can tell. Those for a
//! region with relaxed ordering may outlast the acknowledgement and later writes, but never a
//! receive's completion, a read or an atomic. Those for GPU memory may outlast the acknowledgement
//! too, but no later request. With `late_placement`, host memory is like GPU memory.

use muslin::Access;

use super::QueuePair;
use super::work::Arrival;
use crate::agenda::TimerKind;
use crate::checker::Tag;
use crate::hardware::Hardware;
use crate::memory::{Order, Piece};
use crate::packet::{Extent, Part};
use crate::{DmaFault, Fabric, NicId};

const HOLD_NS: u32 = 512;
/// Long enough, at times, for news of the write to arrive by another path.
const LATE_HOLD_NS: u32 = 16_384;
const HELD_MAX: usize = 32;

#[derive(Default)]
pub(super) struct Placements {
    held: Vec<Held>,
    /// Whether any of them is for a region with ordinary ordering.
    holds_ordered: bool,
    /// Whether any may land late, and whether a later write has begun since.
    holds_late: bool,
    is_followed: bool,
    /// The last packet of a write that waits for them, and the receive that it will complete.
    finishing: Option<(u32, Option<Arrival>)>,
}

struct Held {
    extent: Extent,
    bytes: Box<[u8]>,
    tag: Tag,
    offset: u32,
}

impl Fabric {
    pub(crate) fn settle_all(&mut self, nic: NicId) {
        for id in std::mem::take(&mut self.hardware.nics[nic.index()].unsettled) {
            self.queue_pairs[id].place_held(&mut self.hardware);
        }
    }
}

impl QueuePair {
    /// Takes `bytes`, the start of `rest`. All of `rest` is checked, so a write that overshoots
    /// its region changes nothing.
    pub(super) fn place_or_hold(
        &mut self,
        hardware: &mut Hardware,
        rest: Extent,
        part: Part,
        piece: Piece<'_>,
        bytes: &[u8],
    ) -> Result<(), DmaFault> {
        let view = hardware.remote(self.scope, rest, Access::REMOTE_WRITE)?;
        let order = view.order();
        let here = Extent { length: bytes.len() as u32, ..rest };
        let placements = &mut self.responder.placements;
        placements.is_followed |= part.first && placements.holds_late;
        let choices = &hardware.profile.choices;
        let may_hold = (choices.reorders_placement || choices.late_placement)
            && !view.is_shared_window
            && (order != Order::Plain || !part.last)
            && placements.held.len() < HELD_MAX;
        if !may_hold || self.rng.coin() {
            if placements.is_followed || (choices.late_placement && !choices.reorders_placement) {
                self.place_held(hardware);
            }
            return hardware.place(self.scope, here, Access::REMOTE_WRITE, piece, bytes);
        }
        if placements.held.is_empty() {
            hardware.nics[self.scope.nic.index()].unsettled.push(self.id);
        }
        placements.held.push(Held {
            extent: here,
            bytes: bytes.into(),
            tag: piece.tag.clone(),
            offset: piece.offset,
        });
        placements.holds_late |= order == Order::Late;
        let first_ordered =
            order == Order::Plain && !std::mem::replace(&mut placements.holds_ordered, true);
        if first_ordered || !self.timers.is_running(TimerKind::Settle) {
            let usual = if order == Order::Plain { HOLD_NS } else { LATE_HOLD_NS };
            let delay = u64::from(HOLD_NS) + self.rng.delay(usual);
            self.timers.start(&mut hardware.agenda, TimerKind::Settle, delay);
        }
        Ok(())
    }

    /// Acknowledges a write whose last packet has come, now or once its bytes have landed.
    pub(super) fn finish_write(
        &mut self,
        hardware: &mut Hardware,
        psn: u32,
        arrival: Option<Arrival>,
    ) {
        if self.responder.placements.holds_ordered {
            self.responder.placements.finishing = Some((psn, arrival));
            return;
        }
        if let Some(arrival) = arrival {
            self.place_held(hardware);
            self.finish_receive(hardware, arrival);
        }
        if self.is_reliable() {
            self.send_ack(hardware, psn);
        }
    }

    /// The next request must not start before the write ahead of it has finished.
    pub(super) fn finish_pending_write(&mut self, hardware: &mut Hardware) {
        if self.responder.placements.finishing.is_some() {
            self.settle(hardware);
        }
    }

    pub(super) fn settle(&mut self, hardware: &mut Hardware) {
        self.place_held(hardware);
        if let Some((psn, arrival)) = self.responder.placements.finishing.take() {
            self.finish_write(hardware, psn, arrival);
        }
    }

    #[inline]
    pub(super) fn place_held(&mut self, hardware: &mut Hardware) {
        if !self.responder.placements.held.is_empty() {
            self.land_held(hardware);
        }
    }

    fn land_held(&mut self, hardware: &mut Hardware) {
        let placements = &mut self.responder.placements;
        placements.holds_ordered = false;
        (placements.holds_late, placements.is_followed) = (false, false);
        hardware.nics[self.scope.nic.index()].unsettled.retain(|id| *id != self.id);
        for Held { extent, bytes, tag, offset } in placements.held.drain(..) {
            let piece = Piece { tag: &tag, offset, is_result: false };
            // Its region is still registered. Memory that has vanished behind it takes no bytes.
            let _ = hardware.place(self.scope, extent, Access::REMOTE_WRITE, piece, &bytes);
        }
    }
}
