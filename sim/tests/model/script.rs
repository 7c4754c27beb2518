//! The steps of a case, and how they are drawn.

use std::time::Duration;

use muslin_sim::{Fault, Outage, Packet};
use proptest::prelude::*;
use proptest::sample::select;

pub(crate) const STEPS_MAX: usize = 80;
pub(crate) const HOSTS: [&str; 2] = ["a", "b"];
pub(crate) const MTU: usize = 256;
/// Past 32 packets, where a message starts to ask for acknowledgements on the way.
pub(crate) const MESSAGE_MAX: usize = 36 * MTU;
pub(crate) const INLINE_MAX: usize = 512;
/// Requests start within this many bytes, so that they often overlap.
const SPREAD: usize = 4 * MTU;
pub(crate) const REGION_LENGTH: usize = SPREAD + MESSAGE_MAX;
/// The code for 1.05 ms, the shortest that the model keeps to.
pub(crate) const TIMEOUT_CODE: u8 = 8;
const TIMEOUT_US: u64 = 1048;
pub(crate) const RNR_FOR_EVER: u8 = 7;

#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) seed: u64,
    pub(crate) strict: bool,
    pub(crate) relaxed: bool,
    /// Lane `n` starts at host `n % 2`, on queue pair `n / 2`.
    pub(crate) lanes: usize,
    pub(crate) first_psn: u32,
    pub(crate) retry_count: u8,
    pub(crate) rnr_retry: u8,
    pub(crate) read_depth: u8,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Post {
        lane: usize,
        request: Request,
    },
    Receive {
        lane: usize,
        capacity: usize,
    },
    /// `strain` is the most retries that the fault can cost.
    Inject {
        fault: Fault,
        strain: u64,
    },
    Heal,
    Run(Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub(crate) verb: Verb,
    pub(crate) offset: usize,
    pub(crate) length: usize,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) unsignaled: bool,
    pub(crate) fenced: bool,
    pub(crate) inline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Verb {
    #[default]
    Write,
    WriteWithImmediate,
    Send,
    SendWithImmediate,
    Read,
    FetchAdd(u64),
    CompareSwap {
        compare: u64,
        swap: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    BadLocalKey,
    BadRemoteKey,
    StaleKey,
    OtherDomain,
    /// The region allows every remote operation but this one.
    NotAllowed,
    /// The last byte, or word, is past the region.
    PastEnd,
    BeforeStart,
    Misaligned,
}

impl Verb {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::WriteWithImmediate)
    }

    pub(crate) fn sends(self) -> bool {
        matches!(self, Self::Send | Self::SendWithImmediate)
    }

    pub(crate) fn fetches(self) -> bool {
        !self.writes() && !self.sends()
    }

    pub(crate) fn is_atomic(self) -> bool {
        self.fetches() && self != Self::Read
    }

    pub(crate) fn takes_receive(self) -> bool {
        self.sends() || self == Self::WriteWithImmediate
    }
}

pub(crate) fn setup() -> impl Strategy<Value = Setup> {
    let first_psn = prop_oneof![0..1u32 << 24, (1..40u32).prop_map(|short| (1 << 24) - short)];
    let retries = (
        prop_oneof![5 => Just(7), 1 => 0..7u8],
        prop_oneof![7 => Just(RNR_FOR_EVER), 1 => 0..RNR_FOR_EVER],
    );
    let sizes = (select(&[2, 2, 4, 6][..]), select(&[16, 1, 2, 3][..]));
    (any::<(u64, bool, bool)>(), first_psn, retries, sizes).prop_map(
        |((seed, strict, relaxed), first_psn, (retry_count, rnr_retry), (lanes, read_depth))| {
            Setup { seed, strict, relaxed, lanes, first_psn, retry_count, rnr_retry, read_depth }
        },
    )
}

pub(crate) fn step(lanes: usize) -> impl Strategy<Value = Step> {
    // Half the traffic takes one lane, so that its queue runs deep.
    let lane = prop_oneof![Just(0), 0..lanes];
    let capacity = prop_oneof![20 => Just(MESSAGE_MAX), 1 => length()];
    prop_oneof![
        30 => (lane.clone(), request()).prop_map(|(lane, request)| Step::Post { lane, request }),
        8 => (lane, capacity).prop_map(|(lane, capacity)| Step::Receive { lane, capacity }),
        7 => mishap(),
        2 => outage(),
        1 => Just(Step::Heal),
        6 => micros().prop_map(|time| Step::Run(Duration::from_micros(time))),
    ]
}

fn length() -> impl Strategy<Value = usize> + Clone {
    let near_a_boundary = (1..4usize, 0..3usize).prop_map(|(count, past)| count * MTU + past - 1);
    prop_oneof![4 => 0..16usize, 4 => near_a_boundary, 8 => 0..6 * MTU, 1 => 30 * MTU..=MESSAGE_MAX]
}

fn request() -> impl Strategy<Value = Request> {
    use Flaw::*;
    use Verb::*;
    // Small numbers on few words, so that a comparison often holds.
    let verb = prop_oneof![
        6 => select(&[Write, Write, WriteWithImmediate, Send, SendWithImmediate][..]),
        3 => Just(Read),
        2 => (1..3u64).prop_map(FetchAdd),
        1 => (0..3u64, 0..3u64).prop_map(|(compare, swap)| CompareSwap { compare, swap }),
    ];
    let flaws = &[
        BadLocalKey,
        BadRemoteKey,
        StaleKey,
        OtherDomain,
        NotAllowed,
        PastEnd,
        BeforeStart,
        Misaligned,
    ];
    let flaw = proptest::option::weighted(0.025, select(&flaws[..]));
    let flags = [0.2; 3].map(proptest::bool::weighted);
    (verb, 0..SPREAD, length(), flaw, flags).prop_map(
        |(verb, offset, length, flaw, [unsignaled, fenced, inline])| {
            let (offset, length) =
                if verb.is_atomic() { (offset % 3 * 8, 8) } else { (offset, length) };
            let inline = inline && !verb.fetches() && length <= INLINE_MAX;
            let flaw = flaw.filter(|flaw| match flaw {
                BadLocalKey => !inline,
                Misaligned => verb.is_atomic(),
                _ => !verb.sends(),
            });
            Request { verb, offset, length, flaw, unsignaled, fenced, inline }
        },
    )
}

/// From less than a round trip to several timeouts.
fn micros() -> impl Strategy<Value = u64> {
    prop_oneof![3 => 0..4u64, 3 => 0..40u64, 3 => 0..3000u64, 1 => 0..20_000u64]
}

fn packet() -> impl Strategy<Value = Packet> {
    let kinds = [
        Packet::any(),
        Packet::any(),
        Packet::send(),
        Packet::write(),
        Packet::read_request(),
        Packet::read_response(),
        Packet::atomic(),
        Packet::ack(),
        Packet::nak(),
    ];
    let sender = proptest::option::weighted(0.2, select(&HOSTS[..]));
    let nth = prop_oneof![3 => 1..3u32, 1 => 1..12u32];
    (select(kinds.to_vec()), sender, nth).prop_map(|(packet, sender, nth)| match sender {
        Some(sender) => packet.from(sender).nth(nth),
        None => packet.nth(nth),
    })
}

/// One retry for the gap that it leaves, one for a stale answer, and one for each timeout.
fn strain_of(micros: u64) -> u64 {
    2 + micros / TIMEOUT_US
}

fn mishap() -> impl Strategy<Value = Step> {
    (packet(), 0..5u8, micros()).prop_map(|(packet, kind, micros)| {
        let time = Duration::from_micros(micros);
        let (fault, late) = match kind {
            0 | 1 => (Fault::drop(packet), 0),
            2 => (Fault::duplicate(packet, time), 0),
            3 => (Fault::reorder(packet, time), 0),
            _ => (Fault::delay(packet, time), micros),
        };
        Step::Inject { fault, strain: strain_of(late) }
    })
}

fn outage() -> impl Strategy<Value = Step> {
    const UNBOUNDED: u64 = u32::MAX as u64;
    let lasting = proptest::option::weighted(0.85, micros());
    let start = proptest::option::weighted(0.7, packet());
    (0..20u8, 0..2usize, start, lasting).prop_map(|(kind, host, start, lasting)| {
        let (host, other) = (HOSTS[host], HOSTS[1 - host]);
        let strain = lasting.map_or(UNBOUNDED, strain_of);
        let (mut outage, strain) = match kind {
            0..3 => (Outage::partition(host, other), strain),
            3..6 => (Outage::one_way_partition(host, other), strain),
            6..9 => (Outage::port_down(host), strain),
            9..13 => (Outage::stalled_nic(host), strain),
            13 => (Outage::paused_host(host), 0),
            14 => (Outage::fatal_device(host), UNBOUNDED),
            _ => (Outage::loss(f64::from(kind - 14) * 0.06), UNBOUNDED),
        };
        if let Some(packet) = start {
            outage = outage.on(packet);
        }
        if let Some(micros) = lasting {
            outage = outage.lasting(Duration::from_micros(micros));
        }
        Step::Inject { fault: outage.into(), strain }
    })
}
