//! One run of a test, and how it ended.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use muslin::CompletionStatus;
use muslin::log::Level;
use proptest::test_runner::{TestCaseError, TestCaseResult};

use super::panics::{self, Panic};
use super::{CheckError, Input};
use crate::fault::{HostRef, Spec, Terrain};
use crate::runtime::panic_message;
use crate::world::{Demand, Planned};
use crate::{Finding, Profile, Rule, RunError, Schedule, Trace, World};

/// Tighter than a lone world's, because a failing case is run hundreds of times.
const STEP_LIMIT: u64 = 2_000_000;
const HORIZON: Duration = Duration::from_secs(600);

const NOT_RUN: &str = "the test returned without running its world after adding its hosts";
const REPLACED: &str = "the test replaced its world, and with it the drawn faults and schedule. \
                        To choose a profile, use `Check::profile`";

/// All that decides a run.
#[derive(Clone, Debug)]
pub(super) struct Case<I> {
    pub(super) input: I,
    pub(super) faults: Vec<Spec>,
    pub(super) schedule: Schedule,
}

pub(super) struct Lab<'a, I> {
    pub(super) profile: &'a Profile,
    pub(super) test: &'a (dyn Fn(&mut World, I) -> TestCaseResult + Sync),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    Quiet,
    Recorded,
    /// Recorded, with its log lines and panics printed as usual.
    Shown,
}

pub(super) struct Trial {
    pub(super) ending: Ending,
    pub(super) digest: u64,
    /// The case's faults, and then those that the test scripted.
    pub(super) faults: Vec<Planned>,
    pub(super) statuses: Vec<(CompletionStatus, u64)>,
    pub(super) hosts: Vec<String>,
    pub(super) terrain: Terrain,
    pub(super) calls: u64,
    pub(super) trace: Option<Trace>,
}

pub(super) enum Ending {
    Passed,
    /// By `prop_assume!`.
    Rejected,
    Failed(Symptom),
}

#[derive(Clone, Debug)]
pub(super) struct Symptom {
    pub(super) class: Class,
    pub(super) text: String,
    pub(super) findings: Vec<Finding>,
}

/// Shrinking keeps this the same, so that it does not slide from one bug to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Property,
    Rule(Rule),
    Stuck,
    Panic { place: Option<String> },
    StepLimit,
    FaultNeverFired,
    Setup,
}

impl<I: Input> Lab<'_, I> {
    pub(super) fn run(&self, case: &Case<I>, attention: Attention) -> Trial {
        let mut world = World::with_profile(case.schedule, self.profile.clone());
        world.set_step_limit(STEP_LIMIT);
        world.set_horizon(HORIZON);
        world.add_faults(&case.faults, Demand::Nothing);
        world.start_census();
        if attention >= Attention::Recorded {
            world.record();
        }
        let quiet = attention < Attention::Shown;
        let _muffle = quiet.then(|| world.log().capture(Level::Fatal));
        let (result, panics) = panics::watch(quiet, || {
            let test = || (self.test)(&mut world, case.input.clone());
            let result = catch_unwind(AssertUnwindSafe(test));
            world.unwind();
            result
        });
        let terrain = world.take_terrain();
        let ending = match terrain {
            Some(_) => ending(result, &world, &panics),
            // Only the runner's own world keeps a census.
            None => Ending::Failed(Symptom::new(Class::Setup, REPLACED.into())),
        };
        Trial {
            ending,
            digest: world.digest(),
            faults: world.planned(),
            statuses: world.statuses().collect(),
            hosts: world.host_names(),
            terrain: terrain.unwrap_or_default(),
            calls: world.calls(),
            trace: world.trace(),
        }
    }
}

fn ending(result: thread::Result<TestCaseResult>, world: &World, panics: &[Panic]) -> Ending {
    let own = match result {
        Ok(Ok(())) if world.has_run() => {
            // `run_for` does not ask. A test that accepts a failed run has accepted this too.
            let idle = world.never_fired().filter(|_| world.failure().is_none());
            return idle.map_or(Ending::Passed, |idle| Ending::Failed(Symptom::of(&idle, panics)));
        }
        Ok(Ok(())) => Symptom::new(Class::Setup, NOT_RUN.into()),
        Ok(Err(TestCaseError::Reject(_))) => return Ending::Rejected,
        Ok(Err(TestCaseError::Fail(reason))) => Symptom::new(Class::Property, reason.to_string()),
        Err(payload) => Symptom::panic("the test", &panic_message(&*payload), panics),
    };
    let Some(error) = world.failure() else { return Ending::Failed(own) };
    let mut cause = Symptom::of(error, panics);
    // With `?` or `unwrap`, the test only repeats the world's report.
    if !own.text.contains(&error.to_string()) {
        cause.text = format!("{}\nthen {}", cause.text, own.text);
    }
    Ending::Failed(cause)
}

impl Symptom {
    fn new(class: Class, text: String) -> Self {
        Self { class, text, findings: Vec::new() }
    }

    fn panic(who: &str, message: &str, panics: &[Panic]) -> Self {
        let place =
            panics.iter().find(|seen| seen.message == message).map(|seen| seen.place.clone());
        let at = place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        Self::new(Class::Panic { place }, format!("{who} panicked{at}: {message}"))
    }

    fn of(error: &RunError, panics: &[Panic]) -> Self {
        let class = match error {
            RunError::Panicked { host, message } => {
                return Self::panic(&format!("host {host}"), message, panics);
            }
            RunError::Stuck { findings, .. } | RunError::Misuse { findings, .. } => {
                findings.first().map_or(Class::Stuck, |first| Class::Rule(first.rule()))
            }
            RunError::StepLimit { .. } => Class::StepLimit,
            RunError::FaultNeverFired { .. } => Class::FaultNeverFired,
            RunError::Setup { .. } => Class::Setup,
        };
        Self { class, text: error.to_string(), findings: error.findings().to_vec() }
    }
}

impl Trial {
    pub(super) fn symptom(&self) -> Option<&Symptom> {
        match &self.ending {
            Ending::Failed(symptom) => Some(symptom),
            Ending::Passed | Ending::Rejected => None,
        }
    }

    pub(super) fn class(&self) -> Option<&Class> {
        self.symptom().map(|symptom| &symptom.class)
    }

    pub(super) fn is_rejected(&self) -> bool {
        matches!(self.ending, Ending::Rejected)
    }

    /// A host that one of the case's faults names, and that the world did not have.
    pub(super) fn missing_host<I>(&self, case: &Case<I>) -> Option<String> {
        let find = |host: &HostRef| {
            let name = host.to_string();
            if self.hosts.contains(&name) { Ok(()) } else { Err(name) }
        };
        case.faults.iter().find_map(|fault| fault.rename(find).err())
    }

    /// A world that is set up wrongly is no bug to shrink.
    pub(super) fn require_setup(&self) -> Result<(), CheckError> {
        match self.symptom() {
            Some(Symptom { class: Class::Setup, text, .. }) => Err(CheckError::setup(text.clone())),
            _ => Ok(()),
        }
    }
}
