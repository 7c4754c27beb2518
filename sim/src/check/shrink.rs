//! Cuts a failing case down: its faults, its schedule and its input.
//!
//! It is bounded by runs and calls, and not by time, so its result is the same on every machine.

use proptest::strategy::ValueTree;

use super::Input;
use super::trial::{Attention, Case, Class, Lab, Trial};
use crate::Schedule;
use crate::fault::{Terrain, simpler_plans};
use crate::runtime::Noise;

const RUNS_MAX: u64 = 5_000;
const CALLS_MAX: u64 = 20_000_000;
/// A change moves every later event, so a race may need another seed to show again.
const OTHER_SEEDS: u64 = 4;

pub(super) struct Shrunk<I> {
    pub(super) case: Case<I>,
    pub(super) trial: Trial,
    pub(super) runs: u64,
    pub(super) cut_short: bool,
}

pub(super) fn shrink<I: Input>(
    lab: &Lab<'_, I>,
    case: Case<I>,
    trial: Trial,
    class: Class,
    inputs: &mut dyn ValueTree<Value = I>,
) -> Shrunk<I> {
    let best = Shrunk { case, trial, runs: 0, cut_short: false };
    let mut shrinker = Shrinker { lab, class, best, calls: 0 };
    shrinker.shrink_faults();
    shrinker.shrink_noise();
    shrinker.shrink_input(inputs);
    shrinker.shrink_faults();
    shrinker.shrink_noise();
    shrinker.best
}

struct Shrinker<'a, I> {
    lab: &'a Lab<'a, I>,
    class: Class,
    best: Shrunk<I>,
    calls: u64,
}

impl<I: Input> Shrinker<'_, I> {
    fn shrink_faults(&mut self) {
        let Shrunk { case, trial, .. } = &self.best;
        let fired = case.faults.iter().zip(&trial.faults).filter(|(_, planned)| planned.fired);
        let faults: Vec<_> = fired.map(|(fault, _)| fault.clone()).collect();
        if faults.len() < case.faults.len() {
            self.accept(Case { faults, ..case.clone() });
        }
        loop {
            let (case, terrain) = (self.best.case.clone(), self.best.trial.terrain.clone());
            let mut plans = simpler_plans(&case.faults, &terrain);
            if !plans.any(|faults| self.accept_with_any_seed(Case { faults, ..case.clone() })) {
                return;
            }
        }
    }

    fn shrink_noise(&mut self) {
        let case = self.best.case.clone();
        (0..case.schedule.noise.0).any(|level| {
            let schedule = Schedule { noise: Noise(level), ..case.schedule };
            self.accept_with_any_seed(Case { schedule, ..case.clone() })
        });
    }

    fn shrink_input(&mut self, inputs: &mut dyn ValueTree<Value = I>) {
        let mut terrain = self.survey(self.best.case.clone());
        let mut has_next = inputs.simplify();
        while has_next && !self.best.cut_short {
            let mut case = Case { input: inputs.current(), ..self.best.case.clone() };
            // A smaller input has fewer packets, so the one that a fault hit may have moved up.
            let new_terrain = self.survey(case.clone());
            let as_aimed = case.clone();
            case.faults.iter_mut().for_each(|fault| new_terrain.re_aim(&terrain, fault));
            let moved = case.faults != as_aimed.faults;
            if self.accept_with_any_seed(as_aimed) || moved && self.accept_with_any_seed(case) {
                terrain = new_terrain;
                has_next = inputs.simplify();
            } else {
                has_next = inputs.complicate();
            }
        }
    }

    /// What the case's faults have to aim at.
    fn survey(&mut self, case: Case<I>) -> Terrain {
        let calm = (!case.faults.is_empty()).then(|| Case { faults: Vec::new(), ..case });
        calm.and_then(|calm| self.run(&calm)).map(|trial| trial.terrain).unwrap_or_default()
    }

    fn accept_with_any_seed(&mut self, case: Case<I>) -> bool {
        let Schedule { seed, noise } = case.schedule;
        (0..=OTHER_SEEDS).any(|offset| {
            let schedule = Schedule { seed: seed.wrapping_add(offset), noise };
            self.accept(Case { schedule, ..case.clone() })
        })
    }

    /// Keeps `case` if it fails in the same way.
    fn accept(&mut self, case: Case<I>) -> bool {
        let failing = self.run(&case).filter(|trial| trial.class() == Some(&self.class));
        failing.map(|trial| (self.best.case, self.best.trial) = (case, trial)).is_some()
    }

    fn run(&mut self, case: &Case<I>) -> Option<Trial> {
        self.best.cut_short = self.best.runs >= RUNS_MAX || self.calls >= CALLS_MAX;
        let trial = (!self.best.cut_short).then(|| self.lab.run(case, Attention::Quiet))?;
        self.best.runs += 1;
        self.calls += trial.calls;
        Some(trial)
    }
}
