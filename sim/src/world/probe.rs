//! What the runner and the traces need of a world, beyond its public API.

use muslin::CompletionStatus;

use super::{Demand, Planned, World};
use crate::fault::{Spec, Terrain};
use crate::{RunError, runtime};

impl World {
    pub(crate) fn add_faults(&mut self, faults: &[Spec], demand: Demand) {
        faults.iter().for_each(|fault| self.plan.add(fault.clone(), demand));
    }

    /// The faults in the order in which they were added.
    pub(crate) fn planned(&self) -> Vec<Planned> {
        self.plan.outcomes(self.state()).collect()
    }

    pub(crate) fn never_fired(&self) -> Option<RunError> {
        let fault = self.plan.never_fired(self.state())?;
        Some(RunError::FaultNeverFired { fault: fault.to_string() })
    }

    pub(crate) fn start_census(&mut self) {
        self.state_mut().fabric.start_census();
    }

    /// What has been counted since [`Self::start_census`].
    pub(crate) fn take_terrain(&mut self) -> Option<Terrain> {
        let census = self.state_mut().fabric.take_census()?;
        Some(Terrain::measured(&census, &self.host_names(), self.elapsed()))
    }

    /// Ends the threads that are still waiting.
    pub(crate) fn unwind(&mut self) {
        runtime::unwind(&mut self.state);
    }

    /// Whether it has hosts, and has run since the last was added.
    pub(crate) fn has_run(&self) -> bool {
        self.has_run && !self.state().hosts.is_empty()
    }

    pub(crate) fn failure(&self) -> Option<&RunError> {
        self.failure.as_ref()
    }

    pub(crate) fn calls(&self) -> u64 {
        self.state().calls
    }

    pub(crate) fn statuses(&self) -> impl Iterator<Item = (CompletionStatus, u64)> {
        self.state().fabric.statuses()
    }

    pub(crate) fn host_names(&self) -> Vec<String> {
        self.state().hosts.iter().map(|host| host.name.to_string()).collect()
    }

    pub(crate) fn recording(&self) -> Option<muslin_fabric::Trace> {
        self.state().fabric.trace(self.host_names())
    }
}
