//! `strict` does what the specification allows, under some seed. `typical` never does.

use muslin::prelude::*;
use muslin::{Access, CompletionOpcode, SendRequest};
use muslin_sim::Profile;

use crate::rig::{End, REGION_LENGTH, Rig};

/// The programs are wrong on purpose, so the checker is off.
fn seeds_that_show(rig: &Rig, shows: impl Fn(&Rig, u64) -> bool) -> [usize; 2] {
    [Profile::strict(), Profile::typical()].map(|profile| {
        let rig = Rig { profile, checked: false, ..rig.clone() };
        (0..200).filter(|seed| shows(&rig, *seed)).count()
    })
}

#[track_caller]
fn assert_only_strict(rig: &Rig, shows: impl Fn(&Rig, u64) -> bool) {
    let [strict, typical] = seeds_that_show(rig, shows);
    assert!(strict > 0 && typical == 0, "strict: {strict} seeds, typical: {typical}");
}

#[test]
fn a_source_is_read_late() {
    let writer = |end: End| {
        let write = SendRequest::write(end.region.entry(0, 8), end.remote).signaled();
        end.queue_pair.post_send(&write).unwrap();
        end.host.sleep(std::time::Duration::from_micros(2));
        end.region.store_release(0, 1).unwrap();
        end.next().result().unwrap();
    };
    let target = |end: End| end.serve().region.load_acquire(0).unwrap();
    assert_only_strict(&Rig::default(), |rig, seed| rig.run(seed, writer, target).1 == 1);
}

#[test]
fn the_last_bytes_of_a_write_land_first() {
    let writer = |end: End| {
        end.region.write(0, &[1; REGION_LENGTH]).unwrap();
        let write = SendRequest::write(end.region.entry(0, REGION_LENGTH), end.remote).signaled();
        end.queue_pair.post_send(&write).unwrap();
        end.next().result().unwrap();
    };
    let reader = |end: End| {
        while end.region.load_acquire(REGION_LENGTH - 8).unwrap() == 0 {}
        let torn = end.region.read_to_vec(0, REGION_LENGTH).unwrap().contains(&0);
        assert_eq!(end.serve().region.read_to_vec(0, REGION_LENGTH).unwrap(), [1; REGION_LENGTH]);
        torn
    };
    assert_only_strict(&Rig::default(), |rig, seed| rig.run(seed, writer, reader).1);
}

fn data_then_flag(rig: &Rig, seed: u64) -> bool {
    let writer = |end: End| {
        end.region.write(0, &[1; 16384]).unwrap();
        let data = SendRequest::write(end.region.entry(0, 16384), end.remote.offset(8));
        let flag = SendRequest::write(end.region.entry(0, 8), end.remote).signaled();
        end.queue_pair.post_send_chain(&[data, flag]).unwrap();
        end.next().result().unwrap();
    };
    let reader = |end: End| {
        while end.region.load_acquire(0).unwrap() == 0 {}
        let stale = end.region.read_to_vec(8, 16384).unwrap().contains(&0);
        end.serve();
        stale
    };
    rig.run(seed, writer, reader).1
}

#[test]
fn a_later_write_overtakes_only_with_relaxed_ordering() {
    let relaxed = Rig { access: Access::FULL | Access::RELAXED_ORDERING, ..Rig::default() };
    assert_only_strict(&relaxed, data_then_flag);
    assert_eq!(seeds_that_show(&Rig::default(), data_then_flag), [0, 0]);
}

#[test]
fn a_write_overtakes_a_read_unless_it_is_fenced() {
    let overtaken = |fenced: bool| {
        move |rig: &Rig, seed| {
            let client = move |end: End| {
                end.region.store_release(8, 1).unwrap();
                let read = SendRequest::read(end.region.entry(0, 8), end.remote);
                let mut write = SendRequest::write(end.region.entry(8, 8), end.remote).signaled();
                write.fenced = fenced;
                end.queue_pair.post_send_chain(&[read, write]).unwrap();
                end.next().result().unwrap();
                end.region.load_acquire(0).unwrap() == 1
            };
            rig.run(seed, client, End::serve).0
        }
    };
    assert!(seeds_that_show(&Rig::default(), overtaken(false))[0] > 0);
    assert_eq!(seeds_that_show(&Rig::default(), overtaken(true)), [0, 0]);
}

#[test]
fn a_failed_completion_has_a_junk_opcode() {
    let writer = |end: End| {
        let past_the_end = end.remote.offset(REGION_LENGTH);
        end.queue_pair
            .post_send(&SendRequest::write(end.region.entry(0, 8), past_the_end))
            .unwrap();
        end.next().opcode()
    };
    assert_only_strict(&Rig::default(), |rig, seed| {
        rig.run(seed, writer, End::serve).0 != CompletionOpcode::Write
    });
}

#[test]
fn a_local_key_is_not_a_remote_key() {
    let differ = |end: End| end.region.local_key().0 != end.region.remote_key().0;
    assert_only_strict(&Rig::default(), |rig, seed| rig.run(seed, differ, drop).0);
}
