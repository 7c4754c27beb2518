//! The files that users write: scenarios, fault plans and profiles. What loads is also run.
//!
//! An input is a scenario or a plan. A profile may follow it, after a line of three dashes.
#![no_main]

mod traffic;

use std::sync::LazyLock;
use std::{fs, iter};

use muslin_fabric::{Fabric, Time, parse_plan};
use muslin_sim::{Check, CheckError, Faults, Profile, RunError, World};
use tempfile::TempDir;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (faults, profile) = input.split_once("\n---\n").unwrap_or((input, "version = 1"));
    if let Ok(profile) = profile.parse::<Profile>() {
        assert_eq!(profile.to_string().parse::<Profile>().unwrap(), profile);
        replay(faults, profile);
        apply_plan(faults);
    }
});

fn replay(scenario: &str, profile: Profile) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join("scenario.toml");
    fs::write(&path, scenario).unwrap();
    let check = Check::new(Faults::none()).profile(profile).without_scenarios();
    let test = |world: &mut World, lengths| {
        traffic::add_hosts(world, lengths);
        // Faults may well make a run fail, but the hosts give no cause for a panic.
        if let Err(error @ RunError::Panicked { .. }) = world.run() {
            panic!("{error}");
        }
        let trace = world.trace().expect("a scenario is recorded");
        drop((trace.timeline(), trace.pcap()));
        Ok(())
    };
    match check.traces_in(FOLDER.path()).replay(&path, test) {
        Ok(_) | Err(CheckError::Setup { .. }) => {}
        Err(error) => panic!("{error}"),
    }
}

/// A plan's faults are those of a scenario, which meet traffic there.
fn apply_plan(plan: &str) {
    let devices = ["muslin0", "muslin1"].map(String::from);
    for devices in [&devices[..1], &devices] {
        let Ok(faults) = parse_plan(plan, devices) else { continue };
        let mut fabric =
            Fabric::new(0, muslin_fabric::Profile::built_in("strict").unwrap().clone());
        iter::repeat_with(|| fabric.add_nic()).take(devices.len()).for_each(drop);
        for fault in faults {
            let named = fault.rename(|nic| devices.get(nic.index()).ok_or(())).unwrap();
            assert!(!named.to_string().is_empty());
            fabric.inject(fault);
        }
        while fabric.next_event() != Time::NEVER {
            fabric.step();
        }
    }
}
