//! Queue pairs.

use std::fmt;
use std::sync::Arc;

use muslin::backend::{Call, Inspect, Object, ReceivedRequest, receive_refused, send_refused};
use muslin::{
    CreateError, DestroyError, Errno, ModifyError, PostError, QueryError, QueuePairAttributes,
    QueuePairCapabilities, QueuePairNumber, QueuePairOptions, QueuePairState, ReceiveRequest,
    SendRequest,
};
use muslin_fabric::{DomainId, Fabric, QueuePairId, QueuePairSpec};

use super::completion::OwnedQueue;
use super::{Id, Owned};
use crate::SimHost;
use crate::runtime::Awaited;

type Parents = (Arc<Owned<DomainId>>, [Arc<OwnedQueue>; 2]);
type Explain<R> = fn(Errno, usize, &R, QueuePairCapabilities, QueuePairState) -> PostError;

/// A simulated queue pair.
pub struct QueuePair {
    owned: Owned<QueuePairId, Parents>,
    number: QueuePairNumber,
    capabilities: QueuePairCapabilities,
}

impl Id for QueuePairId {
    fn destroy(self, fabric: &mut Fabric) -> Result<(), Errno> {
        if std::thread::panicking() {
            fabric.excuse_held(self);
        }
        fabric.destroy_queue_pair(self)
    }
}

impl QueuePair {
    #[track_caller]
    pub(super) fn new(
        domain: &Arc<Owned<DomainId>>,
        options: &QueuePairOptions<'_, SimHost>,
    ) -> Result<Self, CreateError> {
        let (device, call) = (&domain.device, Call::CreateQueuePair(options.capabilities));
        let queues = [options.send_completions, options.receive_completions]
            .map(|queue| Arc::clone(&queue.owned));
        if queues.iter().any(|queue| !Arc::ptr_eq(&queue.device, device)) {
            return Err(device.reporter.mixed_contexts(call).into());
        }
        let spec = QueuePairSpec {
            domain: domain.id,
            send_completions: queues[0].id,
            receive_completions: queues[1].id,
            capabilities: options.capabilities,
            signal_all: options.signal_all,
        };
        let (id, number, capabilities) =
            device.control(call, |state| state.fabric.create_queue_pair(spec))?;
        device.reporter.created_queue_pair(call, number);
        let owned = Owned { id, parents: (Arc::clone(domain), queues), device: Arc::clone(device) };
        Ok(Self { owned, number, capabilities })
    }

    #[inline]
    #[track_caller]
    fn post_chain<R>(
        &self,
        requests: &[R],
        explain: Explain<R>,
        mut post: impl FnMut(&mut Fabric, QueuePairId, &R) -> Result<(), Errno>,
    ) -> Result<(), PostError> {
        let id = self.owned.id;
        self.owned.device.world.call(|state| {
            for (index, request) in requests.iter().enumerate() {
                let outcome =
                    state.require_alive().and_then(|()| post(&mut state.fabric, id, request));
                outcome.map_err(|errno| {
                    explain(
                        errno,
                        index,
                        request,
                        self.capabilities,
                        state.fabric.queue_pair_state(id),
                    )
                })?;
                state.acted();
            }
            Ok(())
        })
    }
}

impl muslin::QueuePair for QueuePair {
    fn number(&self) -> QueuePairNumber {
        self.number
    }

    fn capabilities(&self) -> QueuePairCapabilities {
        self.capabilities
    }

    fn modify(&self, attributes: &QueuePairAttributes) -> Result<(), ModifyError> {
        let (device, id) = (&self.owned.device, self.owned.id);
        let (from, outcome) = device.world.call(|state| {
            let from = state.fabric.queue_pair_state(id);
            (from, state.require_alive().and_then(|()| state.fabric.modify(id, attributes)))
        });
        let call = Call::Modify { number: self.number, from, attributes };
        device.explained(call, outcome)?;
        device.reporter.succeeded(call);
        Ok(())
    }

    fn query(&self) -> Result<QueuePairAttributes, QueryError> {
        let device = &self.owned.device;
        let outcome = device.world.look(Awaited::State(self.number), |state| {
            state.require_alive().map(|()| state.fabric.query_queue_pair(self.owned.id))
        });
        Ok(device.explained(Call::QueryQueuePair(self.number), outcome)?)
    }

    #[inline]
    fn post_send_chain(&self, requests: &[SendRequest<'_>]) -> Result<(), PostError> {
        self.post_chain(requests, send_refused, Fabric::post_send)
    }

    #[inline]
    fn post_receive_chain(&self, requests: &[ReceiveRequest<'_>]) -> Result<(), PostError> {
        self.post_chain(requests, receive_refused, Fabric::post_receive)
    }

    fn destroy(self) -> Result<(), DestroyError<Self>> {
        let outcome = self.owned.destroy(Object::QueuePair(self.number));
        outcome.map_err(|failure| DestroyError::new(failure, self))
    }
}

impl Inspect for QueuePair {
    fn post_and_inspect(
        &self,
        requests: &[SendRequest<'_>],
    ) -> Result<Vec<ReceivedRequest>, PostError> {
        let mut received = Vec::new();
        self.post_chain(requests, send_refused, |fabric, id, request| {
            fabric.post_send(id, request)?;
            received.extend(fabric.inspect_last_send(id));
            Ok(())
        })?;
        Ok(received)
    }
}

impl fmt::Debug for QueuePair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QueuePair({})", self.number)
    }
}
