//! One property test, from its saved scenarios through its seeds to a summary or a failure.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestCaseResult;

use super::environment::Settings;
use super::explain::{Filing, Origin, explain};
use super::sweep::{Passed, Sweep, Trouble};
use super::trial::{Attention, Case, Lab, Trial};
use super::{Check, CheckError, Input, Summary, audit, crew, identity, scenario, shrink};
use crate::{Faults, World};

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
    /// Whether any seed's own fault has fired.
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

    /// Counts the seeds in order, so the verdict is the same on any number of threads.
    pub(super) fn sweep(&mut self, inputs: &impl Strategy<Value = I>) -> Result<(), CheckError> {
        let (settings, runs_before) = (self.settings.clone(), self.summary.runs());
        let sweep = Sweep::new(Lab { ..self.lab }, self.faults, &settings);
        self.summary.seeds = settings.seeds.start..settings.seeds.start;
        // Strategies need not be `Sync`, so this thread draws every input. It draws ahead, so a
        // panic must wait until the seeds before it have passed.
        let draw = |seeds: Range<u64>| {
            let input = || sweep.draw(inputs, seeds.start).map(|tree| tree.current());
            let input = catch_unwind(AssertUnwindSafe(input)).map_err(Trouble::Panic);
            (input.and_then(|input| Ok(input?)), seeds)
        };
        let run = |(input, seeds): (Result<I, Trouble<I>>, Range<u64>)| match input {
            Ok(input) => sweep.run_group(seeds, &input),
            Err(trouble) => vec![(seeds.start, Err(trouble))],
        };
        let ended = crew::in_order(settings.threads, sweep.groups().map(draw), run, |outcomes| {
            outcomes.into_iter().try_for_each(|(seed, outcome)| {
                outcome.map(|passed| self.count(seed, passed)).map_err(|trouble| (seed, trouble))
            })
        });
        match ended {
            Ok(()) => {
                self.require_coverage(self.summary.runs() - runs_before).map_err(CheckError::setup)
            }
            Err((_, Trouble::Error(error))) => Err(error),
            Err((_, Trouble::Panic(payload))) => resume_unwind(payload),
            Err((seed, Trouble::Failed(failed))) => {
                let ((case, trial), mut tree) = (*failed, sweep.draw(inputs, seed)?);
                let class = trial.class().expect("it failed").clone();
                let shrunk = shrink::shrink(&self.lab, case, trial, class, &mut tree);
                let origin =
                    Origin::Seed { seed, shrink_runs: shrunk.runs, cut_short: shrunk.cut_short };
                self.fail(&shrunk.case, &shrunk.trial, &origin)
            }
        }
    }

    fn count(&mut self, seed: u64, Passed { trial, has_struck }: Passed) {
        // The budget can leave a gap, and a summary speaks for a range that has none.
        if seed == self.summary.seeds.end {
            self.summary.seeds.end += 1;
            self.summary.add(&trial);
            self.has_sent |= trial.terrain.has_packets();
            self.has_struck |= has_struck;
            self.hosts.extend(trial.hosts);
        }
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
