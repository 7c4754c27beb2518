//! Binds and invalidations. They run as the requester comes to them, so a later request can carry
//! the new key, and they complete in their turn.

use muslin::{CompletionStatus, Errno, Operation, RemoteKey, SendRequest};

use super::QueuePair;
use super::work::Extra;
use crate::hardware::Hardware;
use crate::window::WindowFault;
use crate::{Fabric, Grant, QueuePairId, WindowId};

/// What to bind a window to, and how to post that.
#[derive(Clone, Copy, Debug)]
pub struct BindSpec {
    pub window: WindowId,
    /// The key of the last bind that was posted, or the window's first.
    pub replaces: RemoteKey,
    /// The low byte of the new key.
    pub tag: u8,
    pub grant: Grant,
    pub id: u64,
    pub signaled: bool,
    pub fenced: bool,
}

impl Fabric {
    /// Gives the key that the window will have.
    pub fn post_bind(&mut self, id: QueuePairId, spec: &BindSpec) -> Result<RemoteKey, Errno> {
        self.hardware.admit_bind(spec.window, &spec.grant)?;
        let bind = self.hardware.new_bind(spec);
        let key = bind.key;
        let mut request = SendRequest::invalidate(key).id(spec.id);
        (request.signaled, request.fenced) = (spec.signaled, spec.fenced);
        self.post_with(id, &request, Some(Box::new(Extra::Bind(bind)))).map(|()| key)
    }
}

impl QueuePair {
    /// Runs the local request at the cursor, and says whether it succeeded.
    pub(super) fn start_local(&mut self, hardware: &mut Hardware) -> bool {
        // Writes that have been accepted land before their window closes.
        self.place_held(hardware);
        let work = &mut self.sends.pending[self.requester.cursor];
        let outcome = match (work.bind(), work.operation) {
            (Some(bind), _) => hardware.bind(self.scope, bind, &work.tag),
            (None, Operation::Invalidate(key)) => hardware.invalidate(self.scope, key, &work.tag),
            _ => Err(WindowFault),
        };
        if outcome.is_err() {
            self.fail_locally(hardware, CompletionStatus::WindowBind);
            return false;
        }
        work.psns = self.requester.next..self.requester.next;
        self.requester.started += 1;
        true
    }

    /// Moves the cursor past a local request that has run. A resend does not run it again.
    pub(super) fn pass_local(&mut self, hardware: &mut Hardware) {
        self.requester.cursor += 1;
        if self.requester.cursor > 1 || self.retire(hardware) {
            self.ring_doorbell(hardware);
        }
    }
}
