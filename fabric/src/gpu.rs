//! What kernels do besides verbs. They hold requests behind a doorbell, and store to another host's
//! memory as through a CUDA IPC handle, where no NIC takes part.

use muslin::{QueuePairNumber, Sge};

use crate::observe::Observation;
use crate::{DmaFault, Fabric, NicId, Notice, Span};

/// A long copy goes through a buffer of this size.
const PIECE_MAX: u32 = 16 << 10;

impl Fabric {
    /// Notes a request that will be posted later, after those that are held already.
    pub fn hold_back(&mut self, nic: NicId, number: QueuePairNumber, source: Option<Sge>) {
        if let Some(&id) = self.hardware.nics[nic.index()].queue_pairs.get(number.0) {
            self.hardware.observe(Observation::Held { pair: self.queue_pairs[id].pair(), source });
        }
    }

    /// The spans have one length. Nothing is written if either is gone.
    pub fn copy_to_peer(&mut self, source: Span, target: Span) -> Result<(), DmaFault> {
        let hardware = &mut self.hardware;
        let (from, to) = (hardware.mapped(source)?, hardware.mapped(target)?);
        let length = source.length as u32;
        let mut buffer = vec![0; length.min(PIECE_MAX) as usize];
        for offset in (0..length).step_by(PIECE_MAX as usize) {
            let piece = &mut buffer[..PIECE_MAX.min(length - offset) as usize];
            from.skip(offset).read(piece)?;
            to.skip(offset).write(piece)?;
        }
        hardware.observe(Observation::Copied { source, target });
        hardware.notify(Notice::Activity(target.nic));
        Ok(())
    }

    /// Adds to an aligned word, with release ordering.
    pub fn add_to_peer(&mut self, value: u64, word: Span) -> Result<(), DmaFault> {
        let (hardware, mut bytes) = (&mut self.hardware, [0; 8]);
        let window = hardware.mapped(word)?;
        window.read(&mut bytes)?;
        window.write(&u64::from_ne_bytes(bytes).wrapping_add(value).to_ne_bytes())?;
        hardware.observe(Observation::Added { word, value });
        hardware.notify(Notice::Activity(word.nic));
        Ok(())
    }
}
