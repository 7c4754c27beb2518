//! A simulated log is fit for a snapshot with no filters.

use muslin::Access;
use muslin::log::Level;
use muslin::prelude::*;
use muslin_sim::World;

use crate::rig::SECOND;

fn log_of(seed: u64) -> String {
    let mut world = World::new(seed);
    let capture = world.log().capture(Level::Debug);
    world.host("first.example.org", |host| {
        let domain = host.open_default_device().unwrap().create_protection_domain().unwrap();
        let _region = domain.register(64, Access::FULL).unwrap();
        domain.register(64, Access::REMOTE_WRITE).unwrap_err();
    });
    world.host("second", |host| {
        host.sleep(2 * SECOND);
        let worker = host.clone();
        host.spawn(move || muslin::log!(worker, Level::Info, "the worker logs first"))
            .join()
            .unwrap();
        muslin::log!(host, Level::Warn, "two\nlines");
        muslin::log!(host, Level::Trace, "too fine for the capture");
    });
    world.run().unwrap();
    capture.text()
}

#[test]
fn time_pid_and_thread_come_from_the_world() {
    assert_eq!(log_of(1), log_of(1));
    insta::assert_snapshot!(log_of(1));
}
