//! Everything in a fabric that a queue pair acts on.

use slotmap::SlotMap;

use crate::agenda::Agenda;
use crate::completion::{Channel, CompletionQueue};
use crate::device::{Context, Domain, Nic};
use crate::fault::{Census, Faults};
use crate::observe::Observers;
use crate::packet::Packet;
use crate::path::AddressHandle;
use crate::queue_pair::SharedQueue;
use crate::{
    AddressHandleId, ChannelId, ContextId, DomainId, NicId, Profile, QueueId, Rng, SharedQueueId,
};

/// Something that the driver may have to wake a thread for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The NIC wrote to memory or to a completion queue, or changed a queue pair's state.
    Activity(NicId),
    /// A channel or context of the NIC has an event.
    Interrupt(NicId),
    /// An outage of the NIC or its host may have begun or ended.
    Health(NicId),
    /// The time of an alarm has come.
    Alarm(u64),
}

pub(crate) struct Hardware {
    pub(crate) seed: u64,
    pub(crate) profile: Profile,
    pub(crate) agenda: Agenda,
    pub(crate) nics: Vec<Nic>,
    pub(crate) contexts: SlotMap<ContextId, Context>,
    pub(crate) domains: SlotMap<DomainId, Domain>,
    pub(crate) channels: SlotMap<ChannelId, Channel>,
    pub(crate) queues: SlotMap<QueueId, CompletionQueue>,
    pub(crate) shared_queues: SlotMap<SharedQueueId, SharedQueue>,
    pub(crate) address_handles: SlotMap<AddressHandleId, AddressHandle>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) faults: Faults,
    pub(crate) census: Option<Census>,
    pub(crate) observers: Observers,
    pub(crate) packets_sent: u64,
    pub(crate) refusals_queued: u64,
    #[expect(clippy::vec_box, reason = "packets move through the agenda as pointers")]
    pub(crate) spare_packets: Vec<Box<Packet>>,
}

impl Hardware {
    pub(crate) fn new(seed: u64, profile: Profile) -> Self {
        Self {
            seed,
            profile,
            agenda: Agenda::default(),
            nics: Vec::new(),
            contexts: SlotMap::default(),
            domains: SlotMap::default(),
            channels: SlotMap::default(),
            queues: SlotMap::default(),
            shared_queues: SlotMap::default(),
            address_handles: SlotMap::default(),
            notices: Vec::new(),
            faults: Faults::default(),
            census: None,
            observers: Observers::default(),
            packets_sent: 0,
            refusals_queued: 0,
            spare_packets: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn notify(&mut self, notice: Notice) {
        if self.notices.last() != Some(&notice) {
            self.notices.push(notice);
        }
    }

    /// A seeded delay in nanoseconds, or none on a prompt device.
    #[inline(always)]
    pub(crate) fn hesitation(&self, rng: &mut Rng, usual: u32) -> u64 {
        if self.profile.choices.erratic_timing { rng.delay(usual) } else { 0 }
    }
}
