//! The zoo's verdict with fewer twin runs, and checks that the verdict can fail.

use muslin::CompletionStatus::{Flushed, RetryExceeded};
use muslin_protocols::gpu::Transport;
use muslin_sim::{Check, Faults, Rule};
use tempfile::tempdir;

use crate::TWIN_RUNS_MIN;
use crate::catalog::{Program, Symptom, programs};
use crate::programs::in_progress;
use crate::score::{RUNS_MAX, Score};
use crate::support::Variant;

fn program(name: &str) -> Program {
    programs().into_iter().find(|program| program.name == name).unwrap()
}

fn score(program: &Program) -> Score {
    Score::of(program, TWIN_RUNS_MIN, tempdir().unwrap().path()).unwrap()
}

#[test]
fn each_bug_is_found_as_intended_and_each_twin_is_clean() {
    for program in programs() {
        let Score { name, shortfalls, .. } = score(&program);
        assert!(shortfalls.is_empty(), "{name}: {}", shortfalls.join("\n"));
    }
}

/// The properties excuse a run in which a link went down, so no twin may bring that about itself.
#[test]
fn without_faults_no_twin_loses_its_link() {
    let out = tempdir().unwrap();
    for program in programs() {
        let summary = program.under(Faults::none()).check(Variant::Fixed, 0..32, out.path());
        let summary = summary.unwrap();
        let failed = summary.completions(RetryExceeded) + summary.completions(Flushed);
        assert_eq!(failed, 0, "{summary}");
    }
}

#[test]
fn no_single_fault_loses_an_acknowledged_entry() {
    let log = program("early_ack");
    assert!(score(&log).faults >= 2);
    let single = log.faults.clone().at_most(1);
    log.under(single).check(Variant::Buggy, 0..RUNS_MAX, tempdir().unwrap().path()).unwrap();
}

/// With no faults nothing is excused, so every block must arrive as it was made.
#[test]
fn taking_in_progress_for_done_is_right_on_ipc() {
    let check = Check::new(Faults::none()).seeds(0..TWIN_RUNS_MIN).without_scenarios();
    check.run(in_progress::inputs(), |world, lengths| {
        in_progress::property_on(Transport::Ipc, world, Variant::Buggy, lengths)
    });
}

#[test]
fn another_failure_does_not_count_as_the_bug() {
    let mut mislabelled = program("early_write");
    mislabelled.symptom = Symptom::Finding(Rule::Deadlock);
    let score = score(&mislabelled);
    assert!(!score.found && score.twin_clean && score.shortfalls.len() == 1, "{score:?}");
}

#[test]
fn a_missed_bug_and_an_untested_twin_fall_short() {
    let score = score(&program("repeated_add").under(Faults::none()));
    assert!(!score.found && !score.twin_clean && score.shortfalls.len() == 2, "{score:?}");
}
