//! What a seed stands for, and the running of seeds that share an input.
//!
//! A seed's run depends on nothing else, so any split of a range gives the same runs.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use muslin_fabric::{Rng, Stream};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::environment::Settings;
use super::trial::{Attention, Case, Lab, Trial};
use super::{CheckError, Input, audit};
use crate::fault::Terrain;
use crate::{Faults, Schedule};

/// With faults, this many seeds in a row share an input. The first runs without faults, which
/// shows the others what there is to hit.
const SEEDS_PER_INPUT: u64 = 4;
/// The first seed and every so many are run twice, to see that they repeat. It is coprime to the
/// above, so that runs with and without faults both get their turn.
const AUDIT_INTERVAL: u64 = 15;

pub(super) struct Sweep<'a, I> {
    lab: Lab<'a, I>,
    faults: &'a Faults,
    settings: &'a Settings,
    started: Instant,
    /// The lowest seed so far that has not passed. Those above it cannot change the verdict.
    last_needed: AtomicU64,
}

/// Why a seed ends the sweep.
pub(super) enum Trouble<I> {
    Failed(Box<(Case<I>, Trial)>),
    Error(CheckError),
    /// Its strategy panicked.
    Panic(Box<dyn Any + Send>),
}

pub(super) struct Passed {
    pub(super) trial: Trial,
    /// Whether one of the seed's own faults fired. Those of scripts do not count.
    pub(super) has_struck: bool,
}

pub(super) type Outcome<I> = Result<Passed, Trouble<I>>;

impl<I> From<CheckError> for Trouble<I> {
    fn from(error: CheckError) -> Self {
        Self::Error(error)
    }
}

impl<'a, I: Input> Sweep<'a, I> {
    pub(super) fn new(lab: Lab<'a, I>, faults: &'a Faults, settings: &'a Settings) -> Self {
        Self { lab, faults, settings, started: Instant::now(), last_needed: u64::MAX.into() }
    }

    /// The seeds, in groups that share an input, until the budget is spent.
    pub(super) fn groups(&self) -> impl Iterator<Item = Range<u64>> {
        let (Range { start, end }, size) = (self.settings.seeds.clone(), self.group_size());
        let firsts = (self.calm_seed(start)..end).step_by(size as usize);
        let groups = firsts.map(move |calm| calm.max(start)..calm.saturating_add(size).min(end));
        groups.take_while(|group| self.is_wanted(group.start))
    }

    pub(super) fn draw<S: Strategy>(&self, inputs: &S, seed: u64) -> Result<S::Tree, CheckError> {
        let mut rng = Rng::new(self.calm_seed(seed), Stream::Input);
        let bytes = [(); 4].map(|()| rng.draw().to_le_bytes());
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, bytes.as_flattened());
        inputs.new_tree(&mut TestRunner::new_with_rng(Config::default(), rng)).map_err(|why| {
            CheckError::setup(format!("the strategy gives no input for seed {seed}: {why}"))
        })
    }

    pub(super) fn run_group(&self, seeds: Range<u64>, input: &I) -> Vec<(u64, Outcome<I>)> {
        let mut terrain = None;
        let run = |seed| {
            let outcome = self.run_seed(seed, input, &mut terrain);
            if outcome.is_err() {
                self.last_needed.fetch_min(seed, Relaxed);
            }
            (seed, outcome)
        };
        seeds.take_while(|seed| self.is_wanted(*seed)).map(run).collect()
    }

    fn is_wanted(&self, seed: u64) -> bool {
        let has_time = self.settings.budget.is_none_or(|budget| self.started.elapsed() < budget);
        seed == self.settings.seeds.start || (has_time && seed < self.last_needed.load(Relaxed))
    }

    fn group_size(&self) -> u64 {
        if self.faults.is_none() { 1 } else { SEEDS_PER_INPUT }
    }

    fn calm_seed(&self, seed: u64) -> u64 {
        seed - seed % self.group_size()
    }

    /// `terrain` is that of the group's calm seed, once it is known.
    fn run_seed(&self, seed: u64, input: &I, terrain: &mut Option<Terrain>) -> Outcome<I> {
        let calm_seed = self.calm_seed(seed);
        let schedule = Schedule::of_sweep(calm_seed);
        let mut case = Case { input: input.clone(), faults: Vec::new(), schedule };
        if seed != calm_seed {
            let terrain =
                terrain.get_or_insert_with(|| self.lab.run(&case, Attention::Quiet).terrain);
            case.faults = self.faults.draw(terrain, &mut Rng::new(seed, Stream::Plan));
            case.schedule = Schedule::of_sweep(seed);
        }

        let audited = seed == self.settings.seeds.start || seed.is_multiple_of(AUDIT_INTERVAL);
        let mut trial =
            self.lab.run(&case, if audited { Attention::Recorded } else { Attention::Quiet });
        trial.require_setup()?;
        if audited || trial.symptom().is_some() {
            audit::repeat(&self.lab, &case, &trial, Attention::Recorded)?;
        }
        if trial.symptom().is_some() {
            return Err(Trouble::Failed(Box::new((case, trial))));
        }
        terrain.get_or_insert_with(|| trial.terrain.clone());
        // It may wait long for its turn to be counted.
        trial.trace = None;
        let has_struck = trial.faults.iter().take(case.faults.len()).any(|drawn| drawn.fired);
        Ok(Passed { trial, has_struck })
    }
}
