//! A test that does not repeat is named as such, whether it passes or fails.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use muslin::SendRequest;
use muslin::prelude::*;
use muslin_sim::{CheckError, Faults, Summary, World};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::programs::*;
use crate::rig::{End, Rig};

#[track_caller]
fn report(result: Result<Summary, CheckError>) -> String {
    match result {
        Err(CheckError::Nondeterministic { report, .. }) => report,
        other => panic!("it was not detected: {other:?}"),
    }
}

const POST_LINE: u32 = line!() + 5;
fn write_to(world: &mut World, offsets: Vec<usize>, id: u64) -> TestCaseResult {
    let writer = move |end: End| {
        for offset in offsets {
            let write = SendRequest::write(end.region.entry(0, 8), end.remote.offset(8 * offset));
            end.queue_pair.post_send(&write.id(id).signaled()).unwrap();
            end.next();
        }
    };
    Rig::default().add_hosts(world, writer, |end| drop(end.serve()));
    Ok(world.run()?)
}

#[test]
fn the_order_of_a_hash_set_is_traced_to_its_call() {
    let said = report(checker(Faults::none()).try_run(Just(()), |world, ()| {
        write_to(world, HashSet::<_>::from_iter(0..50).into_iter().collect(), 0)
    }));
    assert_eq!(said.matches(&format!("{}:{POST_LINE}", file!())).count(), 2, "{said}");
    assert!(said.contains("`HashMap`"));
}

#[test]
fn state_that_only_the_first_run_sees_is_caught() {
    let warm = AtomicBool::new(false);
    let said = report(checker(Faults::none()).try_run(Just(()), |world, ()| {
        write_to(world, vec![0; 1 + usize::from(warm.swap(true, Relaxed))], 0)
    }));
    assert!(said.contains("They first differ here"), "{said}");
}

#[test]
fn a_failure_that_does_not_repeat_is_not_shrunk_or_saved() {
    let (runs, folder) = (AtomicU32::new(0), tempfile::tempdir().unwrap());
    let check = checker(Faults::none()).scenarios_in(folder.path());
    let said = report(check.try_run(Just(()), |world, ()| {
        alone(world, drop)?;
        prop_assert!(runs.fetch_add(1, Relaxed) != 5, "unlucky");
        Ok(())
    }));
    assert!(said.contains("One failed (unlucky") && said.contains("the other passed"), "{said}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_request_id_may_be_a_pointer() {
    let next = AtomicU32::new(0);
    let summary = checker(Faults::none())
        .seeds(0..20)
        .run(Just(()), |world, ()| write_to(world, vec![0], next.fetch_add(1, Relaxed).into()));
    assert_eq!(summary.runs(), 20);
}
