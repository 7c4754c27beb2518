//! A world's faults, from the names that a test gives to the NICs that the fabric knows.

use muslin_fabric::NicId;

use crate::RunError;
use crate::fault::{HostRef, Spec};
use crate::runtime::State;

#[derive(Default)]
pub(super) struct Plan {
    entries: Vec<Entry>,
}

/// What a run demands of a fault, on pain of failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demand {
    Nothing,
    /// The hosts that it names exist.
    Hosts,
    /// That, and it fires.
    Firing,
}

struct Entry {
    fault: Spec,
    demand: Demand,
    /// Its index in the fabric, once the world has run.
    armed: Option<usize>,
    cancelled: bool,
}

/// A fault of a world, and what came of it.
#[derive(Clone, Debug)]
pub(crate) struct Planned {
    /// With [`HostRef::Name`] throughout, once the world has run.
    pub(crate) fault: Spec,
    pub(crate) demand: Demand,
    pub(crate) fired: bool,
}

impl Plan {
    pub(super) fn add(&mut self, fault: Spec, demand: Demand) {
        self.entries.push(Entry { fault, demand, armed: None, cancelled: false });
    }

    /// Keeps from the fabric the faults that it has not been handed yet.
    pub(super) fn cancel(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.cancelled = true);
    }

    /// Hands the faults to the fabric. One whose hosts need not exist waits for them.
    pub(super) fn arm(&mut self, state: &mut State) {
        for entry in
            self.entries.iter_mut().filter(|entry| entry.armed.is_none() && !entry.cancelled)
        {
            let find = |name: &str| state.host_names.get(name).map(|nic| nic.0);
            let resolved = entry.fault.rename(|host| {
                host.resolve(state.hosts.len() as u32, find).map(NicId).ok_or_else(|| host.clone())
            });
            match resolved {
                Ok(fault) => {
                    let name =
                        |nic: &NicId| Ok(HostRef::Name(state.hosts[nic.index()].name.to_string()));
                    let Ok::<_, std::convert::Infallible>(named) = fault.rename(name);
                    (entry.fault, entry.armed) = (named, Some(state.fabric.inject(fault)));
                }
                Err(host @ HostRef::Name(_)) if entry.demand != Demand::Nothing => {
                    let why =
                        format!("the fault \"{}\" names {host}, which is not a host", entry.fault);
                    state.fail(RunError::Setup { why });
                }
                Err(_) => {}
            }
        }
    }

    /// A scripted fault that has not fired. A drawn one that has may be the reason, and excuses it.
    pub(super) fn never_fired(&self, state: &State) -> Option<Spec> {
        let (scripted, drawn): (Vec<_>, Vec<_>) =
            self.outcomes(state).partition(|planned| planned.demand == Demand::Firing);
        let is_excused = drawn.iter().any(|planned| planned.fired);
        scripted.into_iter().find(|planned| !planned.fired && !is_excused).map(|idle| idle.fault)
    }

    pub(super) fn outcomes(&self, state: &State) -> impl Iterator<Item = Planned> {
        self.entries.iter().map(|entry| Planned {
            fault: entry.fault.clone(),
            demand: entry.demand,
            fired: entry.armed.is_some_and(|index| state.fabric.has_fired(index)),
        })
    }
}
