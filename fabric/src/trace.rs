//! The one stream of what happens in a fabric. Its consumers never change the run.

use muslin::backend::RawCompletion;
use muslin::{AsyncEvent, QueuePairNumber, QueuePairState};

use crate::packet::{Body, Packet};
use crate::{NicId, Time};

pub(crate) enum Event<'a> {
    Driver(u64),
    Moved { nic: NicId, number: QueuePairNumber, state: QueuePairState },
    Sent(&'a Packet),
    Completed { nic: NicId, completion: &'a RawCompletion },
    Raised { nic: NicId, event: AsyncEvent },
}

#[derive(Default)]
pub(crate) struct Trace {
    digest: u64,
}

impl Trace {
    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// Fields are mixed by hand, since a derived hash depends on the machine's word and byte order.
    #[inline]
    pub(crate) fn record(&mut self, time: Time, event: Event<'_>) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        match event {
            Event::Driver(word) => self.mix([time.0, word]),
            Event::Moved { nic, number, state } => {
                self.mix([time.0, pair(nic.0, number.0), state.code().into()]);
            }
            Event::Sent(packet) => {
                let syndrome = match packet.body {
                    Body::Acknowledge(syndrome) => syndrome.code(),
                    _ => 0,
                };
                let [high, low] = (packet.payload().len() as u16).to_be_bytes();
                let kind = u32::from_be_bytes([packet.body.opcode(), syndrome, high, low]);
                self.mix([
                    time.0,
                    pair(packet.source.nic.0, packet.queue_pair),
                    pair(packet.psn, kind),
                ]);
            }
            Event::Completed { nic, completion } => {
                self.mix([time.0, pair(nic.0, completion.status), completion.wr_id]);
            }
            Event::Raised { nic, event } => self.mix([time.0, pair(nic.0, event.kind.code())]),
        }
    }

    #[inline]
    fn mix<const N: usize>(&mut self, words: [u64; N]) {
        for word in words {
            self.digest = (self.digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
}
