//! The threads of kernels.

use muslin_fabric::{KernelThread, Time};

use super::State;

impl State {
    pub(crate) fn enter_kernel(&mut self, id: KernelThread) {
        let thread = &mut self.threads[self.current.0];
        thread.in_kernel = Some(id);
        self.hosts[thread.host.index()].kernel_threads += 1;
    }

    /// The earliest end of the running thread's pause.
    #[cold]
    pub(super) fn end_of_lap_in_kernel(&self) -> Time {
        let thread = &self.threads[self.current.0];
        let crowd = self.hosts[thread.host.index()].kernel_threads;
        self.fabric.now() + thread.streak.pause_in_crowd(crowd)
    }
}
