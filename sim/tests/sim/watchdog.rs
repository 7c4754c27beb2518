//! A host that blocks the real thread ends the process with its name and its last call.

use std::env;
use std::process::{Command, Output};

use muslin::prelude::*;
use muslin_sim::World;

/// Runs the calling test again in a process of its own, with the watchdog set to `seconds`.
fn rerun(seconds: &str) -> Output {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.env("MUSLIN_WATCHDOG", seconds).env("IS_RERUN", "1").output().unwrap()
}

#[test]
fn blocking_outside_the_api_is_named() {
    let last_call = line!() + 6;
    if env::var_os("IS_RERUN").is_some() {
        let mut world = World::new(1);
        let (sender, receiver) = std::sync::mpsc::channel();
        world.host("stubborn", move |host| {
            // The other host can never run again.
            host.yield_now();
            receiver.recv()
        });
        world.host("other", move |host| {
            host.sleep(crate::rig::SECOND);
            sender.send(())
        });
        return world.run().unwrap();
    }

    let stuck = rerun("1");
    let said = String::from_utf8_lossy(&stuck.stderr);
    assert_eq!(stuck.status.code(), Some(101));
    assert!(said.contains("host stubborn has not come back to the API"), "{said}");
    assert!(said.contains(&format!("its call at {}:{last_call}.", file!())), "{said}");

    let said = String::from_utf8(rerun("soon").stdout).unwrap();
    assert!(said.contains("MUSLIN_WATCHDOG must be a whole number of seconds"), "{said}");
}
