//! One property test, from its saved scenarios through its seeds to a summary or a failure.

use std::path::{Path, PathBuf};
use std::time::Instant;

use muslin_fabric::{Rng, Stream};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner};

use super::environment::Settings;
use super::trial::{Attention, Case, Ending, Lab, Trial};
use super::{Check, CheckError, Failure, Input, Summary, audit, identity, scenario, shrink};
use crate::fault::{HostRef, Terrain};
use crate::{Fault, Faults, Schedule, World};

/// With faults, this many seeds in a row share an input. The first runs without faults, which
/// shows the others what there is to hit.
const SEEDS_PER_INPUT: u64 = 4;
/// The first seed and every so many are run twice, to see that they repeat. It is coprime to the
/// above, so that runs with and without faults both get their turn.
const AUDIT_INTERVAL: u64 = 15;
/// Fewer seeds than this may well pass with no fault fired, or with every input rejected.
const SEEDS_FOR_COVERAGE: u64 = 32;

pub(super) struct Session<'a, I> {
    lab: Lab<'a, I>,
    faults: &'a Faults,
    settings: Settings,
    scenarios: Option<PathBuf>,
    summary: Summary,
}

/// Where a failing case came from.
enum Origin<'a> {
    Seed { seed: u64, shrink_runs: u64, cut_short: bool },
    Scenario(&'a Path),
}

impl<'a, I: Input> Session<'a, I> {
    pub(super) fn new(
        check: &'a Check,
        test: &'a (dyn Fn(&mut World, I) -> TestCaseResult + Sync),
    ) -> Result<Self, CheckError> {
        let mut summary = Summary::default();
        summary.name = identity::file_name(check.name.as_deref());
        Ok(Self {
            lab: Lab { profile: &check.profile, test },
            faults: &check.faults,
            settings: Settings::of(check)?,
            scenarios: check.scenarios.as_ref().map(|root| root.join(&summary.name)),
            summary,
        })
    }

    pub(super) fn into_summary(self) -> Summary {
        self.summary
    }

    pub(super) fn try_saved_scenarios(&mut self) -> Result<(), CheckError> {
        let paths = self.scenarios.as_deref().map(scenario::list).transpose()?;
        paths.iter().flatten().try_for_each(|path| self.try_scenario(path))
    }

    pub(super) fn try_scenario(&mut self, path: &Path) -> Result<(), CheckError> {
        let scenario::Loaded { case, warning } = scenario::load(path)?;
        self.summary.warnings.extend(warning);
        let trial = self.lab.run(&case, Attention::Recorded);
        trial.require_setup()?;
        if trial.symptom().is_some() {
            return Err(self.explain(&case, &trial, Origin::Scenario(path))?);
        }
        let shown = path.display();
        if matches!(trial.ending, Ending::Rejected) {
            self.summary.warnings.push(format!("the test rejects the input of {shown}"));
        } else if let Some(idle) = trial.faults.iter().find(|fault| !fault.fired) {
            let mut names = Vec::new();
            let _ = idle.fault.rename(|host| Ok::<_, ()>(names.push(host.to_string())));
            require_hosts(&names, &trial).map_err(|why| format!("the scenario {shown} {why}"))?;
            self.summary.warnings.push(format!("in {shown}, a fault did not fire: {}", idle.fault));
        }
        self.summary.scenarios += 1;
        self.summary.add(&trial);
        Ok(())
    }

    pub(super) fn sweep(&mut self, inputs: &impl Strategy<Value = I>) -> Result<(), CheckError> {
        let (started, seeds, runs_before) =
            (Instant::now(), self.settings.seeds.clone(), self.summary.runs());
        let mut survey = None;
        for seed in seeds.clone() {
            self.try_seed(seed, inputs, &mut survey)?;
            self.summary.seeds = seeds.start..seed + 1;
            if self.settings.budget.is_some_and(|budget| started.elapsed() >= budget) {
                break;
            }
        }
        let tried = &self.summary.seeds;
        if self.summary.runs() == runs_before {
            Err(format!("the test rejected the inputs of all its seeds, {tried:?}").into())
        } else if tried.end - tried.start >= SEEDS_FOR_COVERAGE
            && !(self.faults.is_none() || self.summary.has_faults())
        {
            Err(format!(
                "no fault fired under any of the seeds {tried:?}, so none was tested. If the \
                 test has nothing for them to hit, use `Faults::none()`"
            )
            .into())
        } else {
            Ok(())
        }
    }

    /// A seed's run depends on nothing else, so any split of a range gives the same runs.
    /// `survey` only saves measuring the same input's terrain again.
    fn try_seed(
        &mut self,
        seed: u64,
        inputs: &impl Strategy<Value = I>,
        survey: &mut Option<(u64, Terrain)>,
    ) -> Result<(), CheckError> {
        let calm_seed = if self.faults.is_none() { seed } else { seed - seed % SEEDS_PER_INPUT };
        let mut tree = inputs
            .new_tree(&mut seeded_runner(calm_seed))
            .map_err(|why| format!("the strategy gives no input for seed {seed}: {why}"))?;
        let mut case =
            Case { input: tree.current(), faults: Vec::new(), schedule: Schedule::of_sweep(calm_seed) };
        if seed != calm_seed {
            survey.take_if(|(surveyed, _)| *surveyed != calm_seed);
            let measure = || (calm_seed, self.lab.run(&case, Attention::Quiet).terrain);
            let (_, terrain) = survey.get_or_insert_with(measure);
            case.faults = self.faults.draw(terrain, &mut Rng::new(seed, Stream::Plan));
            case.schedule = Schedule::of_sweep(seed);
        }

        let audited = seed == self.settings.seeds.start || seed.is_multiple_of(AUDIT_INTERVAL);
        let trial = self.lab.run(&case, if audited { Attention::Recorded } else { Attention::Quiet });
        trial.require_setup()?;
        if audited || trial.symptom().is_some() {
            audit::repeat(&self.lab, &case, &trial, Attention::Recorded)?;
        }
        if let Some(class) = trial.class().cloned() {
            let shrunk = shrink::shrink(&self.lab, case, trial, class, &mut tree);
            let origin = Origin::Seed { seed, shrink_runs: shrunk.runs, cut_short: shrunk.cut_short };
            return Err(self.explain(&shrunk.case, &shrunk.trial, origin)?);
        }
        self.summary.add(&trial);
        if seed == calm_seed {
            *survey = Some((seed, trial.terrain));
        }
        Ok(())
    }

    /// Runs a failing case once more in the open, saves what is to be saved, and reports it.
    fn explain(&self, case: &Case<I>, trial: &Trial, origin: Origin<'_>) -> Result<CheckError, CheckError> {
        todo!()
    }
}

fn seeded_runner(seed: u64) -> TestRunner {
    let mut rng = Rng::new(seed, Stream::Input);
    let bytes = [(); 4].map(|()| rng.draw().to_le_bytes());
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, bytes.as_flattened());
    TestRunner::new_with_rng(Config::default(), rng)
}
