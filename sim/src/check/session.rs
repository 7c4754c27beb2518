//! One property test, from its saved scenarios through its seeds to a summary or a failure.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use muslin_fabric::{Rng, Stream};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner};

use super::environment::Settings;
use super::explain::{Filing, Origin, explain};
use super::trial::{Attention, Case, Lab, Trial};
use super::{Check, CheckError, Input, Summary, audit, identity, scenario, shrink};
use crate::fault::Terrain;
use crate::{Faults, Schedule, World};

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
    filing: Filing,
    summary: Summary,
    /// Those of every world so far.
    hosts: BTreeSet<String>,
    /// Whether any seed has got as far as a packet.
    has_sent: bool,
    /// Whether any seed's own fault has fired. Those of scripts and scenarios do not count.
    has_struck: bool,
}

impl<'a, I: Input> Session<'a, I> {
    pub(super) fn new(
        check: &'a Check,
        test: &'a (dyn Fn(&mut World, I) -> TestCaseResult + Sync),
    ) -> Result<Self, CheckError> {
        let name = identity::file_name(check.name.as_deref());
        let settings = Settings::of(check).map_err(CheckError::setup)?;
        let scenarios = check.scenarios.as_ref().map(|root| root.join(&name));
        Ok(Self {
            lab: Lab { profile: &check.profile, test },
            faults: &check.faults,
            summary: Summary::new(name.clone()),
            filing: Filing { name, scenarios, traces: settings.traces.clone() },
            settings,
            hosts: BTreeSet::new(),
            has_sent: false,
            has_struck: false,
        })
    }

    pub(super) fn into_summary(self) -> Summary {
        self.summary
    }

    pub(super) fn try_saved_scenarios(&mut self) -> Result<(), CheckError> {
        let paths = self.filing.scenarios.as_deref().map(scenario::list).transpose();
        paths
            .map_err(CheckError::setup)?
            .iter()
            .flatten()
            .try_for_each(|path| self.try_scenario(path))
    }

    pub(super) fn try_scenario(&mut self, path: &Path) -> Result<(), CheckError> {
        let scenario::Loaded { case, warning } = scenario::load(path).map_err(CheckError::setup)?;
        if let Some(warning) = warning {
            // Not `eprintln!`, whose lines the test harness hides when a test passes.
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        let trial = self.lab.run(&case, Attention::Recorded);
        trial.require_setup()?;
        if trial.symptom().is_some() {
            return self.fail(&case, &trial, &Origin::Scenario(path));
        }
        if let Some(host) = trial.missing_host(&case).filter(|_| !trial.is_rejected()) {
            return Err(CheckError::setup(format!(
                "the scenario {} names the host {host:?}, which its world lacks. Edit the file, \
                 or delete it",
                path.display()
            )));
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
        self.require_coverage(self.summary.runs() - runs_before).map_err(CheckError::setup)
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
        let mut tree = inputs.new_tree(&mut seeded_runner(calm_seed)).map_err(|why| {
            CheckError::setup(format!("the strategy gives no input for seed {seed}: {why}"))
        })?;
        let mut case = Case {
            input: tree.current(),
            faults: Vec::new(),
            schedule: Schedule::of_sweep(calm_seed),
        };
        if seed != calm_seed {
            survey.take_if(|(surveyed, _)| *surveyed != calm_seed);
            let measure = || (calm_seed, self.lab.run(&case, Attention::Quiet).terrain);
            let (_, terrain) = survey.get_or_insert_with(measure);
            case.faults = self.faults.draw(terrain, &mut Rng::new(seed, Stream::Plan));
            case.schedule = Schedule::of_sweep(seed);
        }

        let audited = seed == self.settings.seeds.start || seed.is_multiple_of(AUDIT_INTERVAL);
        let trial =
            self.lab.run(&case, if audited { Attention::Recorded } else { Attention::Quiet });
        trial.require_setup()?;
        if audited || trial.symptom().is_some() {
            audit::repeat(&self.lab, &case, &trial, Attention::Recorded)?;
        }
        if let Some(class) = trial.class().cloned() {
            let shrunk = shrink::shrink(&self.lab, case, trial, class, &mut tree);
            let origin =
                Origin::Seed { seed, shrink_runs: shrunk.runs, cut_short: shrunk.cut_short };
            return self.fail(&shrunk.case, &shrunk.trial, &origin);
        }
        self.summary.add(&trial);
        self.has_sent |= trial.terrain.has_packets();
        self.has_struck |= trial.faults.iter().take(case.faults.len()).any(|drawn| drawn.fired);
        self.hosts.extend(trial.hosts);
        if seed == calm_seed {
            *survey = Some((seed, trial.terrain));
        }
        Ok(())
    }

    /// Runs a failing case once more, in the open, and reports it.
    fn fail(&self, case: &Case<I>, trial: &Trial, origin: &Origin<'_>) -> Result<(), CheckError> {
        let shown = audit::repeat(&self.lab, case, trial, Attention::Shown)?;
        let failure = explain(case, shown, origin, self.summary.runs() + 1, &self.filing);
        Err(CheckError::Failed(Box::new(failure)))
    }

    /// A sweep that has not tested what it was asked to must not pass.
    fn require_coverage(&self, runs: u64) -> Result<(), String> {
        let seeds = &self.summary.seeds;
        let stranger = self.faults.named_hosts().iter().find(|host| !self.hosts.contains(*host));
        if seeds.end - seeds.start < SEEDS_FOR_COVERAGE {
            Ok(())
        } else if runs == 0 {
            Err(format!("the test rejected the input of every seed in {seeds:?}"))
        } else if let Some(host) = stranger {
            Err(format!("`Faults::only_on` names {host:?}, and no world had such a host"))
        } else if self.faults.needs_packets() && !self.has_sent {
            Err(format!(
                "no packet was sent under any seed in {seeds:?}, so the network's faults had \
                 nothing to hit. Look for an error that a host returns and the test ignores, or \
                 leave those faults out: a kernel on `ipc` sends no packets"
            ))
        } else if !self.faults.is_none() && !self.has_struck {
            Err(format!(
                "no fault fired under any seed in {seeds:?}. If the test has nothing for them to \
                 hit, use `Faults::none()`"
            ))
        } else {
            Ok(())
        }
    }
}

fn seeded_runner(seed: u64) -> TestRunner {
    let mut rng = Rng::new(seed, Stream::Input);
    let bytes = [(); 4].map(|()| rng.draw().to_le_bytes());
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, bytes.as_flattened());
    TestRunner::new_with_rng(Config::default(), rng)
}
