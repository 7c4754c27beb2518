//! What kernels tell the simulator, and ask of it, beyond verbs.

use std::panic::Location;
use std::sync::Weak;

use muslin::backend::{GpuThread, Misuse, Place, Simulator, Suspect};
use muslin::{LocalKey, QueuePairNumber, RemoteAddress, Sge};
use muslin_fabric::{NicId, Span};

use super::SimHost;

impl Simulator for SimHost {
    fn host_number(&self) -> u32 {
        self.nic.0
    }

    fn here(&self) -> Place {
        let thread = self.world.with(|state| state.thread().number);
        Place { host: self.nic.0, thread, site: Location::caller() }
    }

    fn enter_kernel(&self, _: GpuThread) {}

    fn mark_gpu_memory(&self, _: LocalKey) {}

    fn hold_back(&self, _: QueuePairNumber, _: Option<Sge>) {}

    fn copy_to_peer(&self, source: Sge, peer: u32, target: RemoteAddress) -> bool {
        let length = source.length.into();
        let source = Span { nic: self.nic, key: source.key.0, address: source.address, length };
        self.world.call(|state| {
            state.acted();
            !state.has_crashed()
                && state.fabric.copy_to_peer(source, span_at(peer, target, length)).is_ok()
        })
    }

    fn add_to_peer(&self, value: u64, peer: u32, target: RemoteAddress) -> bool {
        self.world.call(|state| {
            state.acted();
            !state.has_crashed()
                && state.fabric.add_to_peer(value, span_at(peer, target, 8)).is_ok()
        })
    }

    fn report(&self, _: Misuse) {}

    fn watch(&self, _: Weak<dyn Suspect>) {}
}

fn span_at(peer: u32, start: RemoteAddress, length: u64) -> Span {
    Span { nic: NicId(peer), key: start.key.0, address: start.address, length }
}
