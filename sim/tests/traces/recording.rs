//! Recording, and saving what was recorded.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use muslin_sim::{Fault, Outage, Packet, Trace, World};

use crate::scenes::{MTU, trace, writes};

fn faults() -> [Fault; 2] {
    [Outage::loss(0.2).into(), Fault::duplicate(Packet::ack(), Duration::from_micros(1))]
}

fn forms(trace: &Trace) -> [Vec<u8>; 3] {
    [trace.timeline().into(), trace.html().into(), trace.pcap()]
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[test]
fn recording_changes_nothing_in_the_run() {
    let [plain, recorded] = [false, true].map(|records| {
        let mut world = writes(10, 3 * MTU);
        if records {
            world.record();
        }
        faults().into_iter().for_each(|fault| world.inject(fault));
        world.run().unwrap();
        assert_eq!(
            world.trace().map(|trace| trace.timeline().contains("LOST")),
            records.then_some(true)
        );
        (world.digest(), world.elapsed())
    });
    assert_eq!(plain, recorded);
}

#[test]
fn a_run_on_another_thread_gives_the_same_bytes() {
    let run = || trace(writes(10, 3 * MTU), faults());
    assert!(forms(&run()) == forms(&thread::spawn(run).join().unwrap()));
}

#[test]
fn a_recording_can_begin_in_the_middle_of_a_message() {
    let mut world = writes(1, 64 * MTU);
    world.inject(Fault::delay(Packet::write().nth(9), Duration::from_millis(2)));
    world.run_for(Duration::from_millis(1)).unwrap();
    let outline = trace(world, []).outline();
    assert!(
        outline.starts_with("a  completion WRITE") && outline.contains("dereg_mr lkey="),
        "{outline}"
    );
}

#[test]
fn saving_makes_the_folder_and_three_files() {
    let (trace, folder) = (trace(writes(1, 64), []), empty_folder("saved").join("not/there"));
    trace.save(&folder, "run.1").unwrap();
    let files =
        ["run.1.txt", "run.1.html", "run.1.pcap"].map(|name| fs::read(folder.join(name)).unwrap());
    assert!(files == forms(&trace));
}

#[test]
fn a_failure_to_save_names_the_path() {
    let (trace, folder) = (trace(World::new(1), []), empty_folder("unsaved"));
    fs::create_dir(folder.join("run.html")).unwrap();
    let error = trace.save(&folder, "run").unwrap_err().to_string();
    assert!(
        error.starts_with(&format!("cannot write {}: ", folder.join("run.html").display())),
        "{error}"
    );

    let under_a_file = folder.join("run.txt/below");
    let error = trace.save(&under_a_file, "run").unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot create {}: ", under_a_file.display())), "{error}");
}
