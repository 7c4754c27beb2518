//! A world: adding hosts, running them, and collecting their results.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muslin::log::Log;

use crate::runtime::{self, State};
use crate::{JoinError, Profile, RunError, SimHost};

/// Simulated hosts on one fabric.
pub struct World {
    /// Lent to the real thread while the world runs.
    state: Option<Box<State>>,
    log: Log,
    seed: u64,
}

impl World {
    /// An empty world with the `strict` profile. The same seed gives the same run.
    pub fn new(seed: u64) -> Self {
        Self::with_profile(seed, Profile::strict())
    }

    /// An empty world whose devices all follow `profile`.
    pub fn with_profile(seed: u64, profile: Profile) -> Self {
        let state = Box::new(State::new(seed, profile.0));
        Self { log: crate::host::world_log(), state: Some(state), seed }
    }

    /// Adds a host with one NIC, `muslin0`, that will run `main`.
    ///
    /// Other hosts dial it as `name:port`. Two hosts cannot have the same name.
    pub fn host<T: 'static>(
        &mut self,
        name: impl Into<String>,
        main: impl FnOnce(SimHost) -> T + 'static,
    ) -> HostHandle<T> {
        let name: Arc<str> = name.into().into();
        let log = self.log.clone();
        let state = self.state_mut();
        let host = SimHost::add(state, Arc::clone(&name), log);
        let result = Rc::new(Cell::new(None));
        let slot = Rc::clone(&result);
        state.spawn_main(host.nic(), Box::new(move || slot.set(Some(main(host)))));
        HostHandle { name, result }
    }

    /// Runs until every host's function has returned.
    ///
    /// It ends early, with a report, if a thread panics or nothing can make progress. Either way,
    /// threads that are left are unwound, so their destructors run.
    pub fn run(&mut self) -> Result<(), RunError> {
        runtime::run(&mut self.state)
    }

    /// Sets how much virtual time may pass with no progress before the world counts as stuck.
    /// The default is two hours.
    ///
    /// Progress is a post, a store, a message or a completion. Polling and sleeping are not, but
    /// the longest single sleep or timeout since the last progress is added to the horizon.
    pub fn set_horizon(&mut self, horizon: Duration) {
        self.state_mut().horizon.set(horizon);
    }

    /// The log that gets the lines of every host.
    ///
    /// Their time, pid and thread come from the world, so a capture is fit for a snapshot as it is.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The seed that it was made with.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How much virtual time has passed.
    pub fn elapsed(&self) -> Duration {
        self.state().fabric.now().elapsed()
    }

    /// A hash of the trace so far: every packet, completion, event and thread switch, and its time.
    ///
    /// It is the same on every machine, within one version of the model.
    pub fn digest(&self) -> u64 {
        self.state().fabric.digest()
    }

    fn state(&self) -> &State {
        self.state.as_ref().expect("a run gives the state back")
    }

    fn state_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("a run gives the state back")
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("seed", &self.seed).finish_non_exhaustive()
    }
}

/// The way to a host's result.
pub struct HostHandle<T> {
    name: Arc<str>,
    result: Rc<Cell<Option<T>>>,
}

impl<T> HostHandle<T> {
    /// What the host's function returned. Call it after [`World::run`].
    pub fn join(self) -> Result<T, JoinError> {
        self.result.take().ok_or_else(|| JoinError { host: self.name.to_string() })
    }
}

impl<T> fmt::Debug for HostHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostHandle").field("name", &self.name).finish_non_exhaustive()
    }
}
