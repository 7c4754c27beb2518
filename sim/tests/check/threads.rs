//! A sweep on several threads has the verdict of a sweep on one.

use std::collections::HashSet;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use muslin_sim::{FaultKind, Faults};
use proptest::prelude::*;

use crate::programs::*;

#[test]
fn a_pass_has_the_same_summary() {
    let check =
        checker(Faults::of([FaultKind::Loss, FaultKind::Delay])).name("threads-pass").seeds(3..130);
    // A boxed strategy cannot be shared between threads.
    let on = |count| check.clone().threads(count).run(amounts().boxed(), runs_to_its_end);
    assert_eq!(on(1).seeds(), 3..130);
    assert_eq!(on(5), on(1));
}

#[test]
fn a_failure_has_the_same_report() {
    let check = checker(Faults::of([FaultKind::Loss])).name("threads-failure");
    let on = |count| {
        failure(check.clone().threads(count).try_run(amounts(), large_amounts_are_prompt))
            .to_string()
    };
    assert_eq!(on(5), on(1));
}

#[test]
fn the_lowest_seed_is_reported_though_a_higher_one_fails_first() {
    let (failed, news) = (Mutex::new(false), Condvar::new());
    let check = checker(Faults::none()).threads(2);
    let found = failure(check.try_run(Just(()), |world, ()| {
        alone(world, drop)?;
        if world.seed() == 3 {
            let (patience, failed) = (Duration::from_secs(60), failed.lock().unwrap());
            let (_failed, waited) = news.wait_timeout_while(failed, patience, |it| !*it).unwrap();
            prop_assert!(waited.timed_out(), "the lower, which ran beside the higher");
        } else if world.seed() == 6 {
            *failed.lock().unwrap() = true;
            news.notify_all();
            prop_assert!(false, "the higher");
        }
        Ok(())
    }));
    assert!(found.to_string().contains("the lower, which ran beside"), "{found}");
}

#[test]
fn a_strategy_that_panics_at_a_later_seed_hides_no_failure() {
    let of_seed_8 = OnceLock::new();
    checker(Faults::none()).seeds(8..9).run(any::<u64>(), |world, number| {
        of_seed_8.get_or_init(|| number);
        alone(world, drop)
    });
    let sweep = |failing_seed| {
        let inputs = any::<u64>().prop_map(|number| assert_ne!(Some(&number), of_seed_8.get()));
        checker(Faults::none()).threads(2).try_run(inputs, |world, ()| {
            alone(world, drop)?;
            prop_assert!(world.seed() != failing_seed, "the earlier");
            Ok(())
        })
    };
    assert!(failure(sweep(3)).to_string().contains("the earlier"));
    assert!(std::panic::catch_unwind(|| sweep(100).is_ok()).is_err());
}

#[test]
fn large_worlds_get_no_more_threads_than_can_map_their_stacks() {
    let seen = Mutex::new(HashSet::new());
    checker(Faults::none()).threads(64).seeds(0..200).run(Just(()), |world, ()| {
        seen.lock().unwrap().insert(thread::current().id());
        // Only the first world is large. The others last long enough for each worker to get one.
        let hosts = if world.seed() == 0 { 2048 } else { 1 };
        (0..hosts).for_each(|index| drop(world.host(format!("host{index}"), drop)));
        thread::sleep(Duration::from_millis(2));
        Ok(world.run()?)
    });
    assert!((2..=8).contains(&seen.into_inner().unwrap().len()));
}

#[test]
fn one_thread_is_the_callers() {
    let seen = Mutex::new(HashSet::new());
    checker(Faults::none()).threads(1).run(Just(()), |world, ()| {
        seen.lock().unwrap().insert(thread::current().id());
        alone(world, drop)
    });
    assert_eq!(seen.into_inner().unwrap(), [thread::current().id()].into());
}

#[test]
fn a_count_out_of_range_is_refused() {
    for count in [0, usize::MAX] {
        let check = checker(Faults::none()).threads(count);
        assert!(refusal(check.try_run(amounts(), runs_to_its_end)).contains("from 1 to 1024"));
    }
}
