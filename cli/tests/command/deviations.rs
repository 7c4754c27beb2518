//! `--deviations`, which is also the way to make a case fail on the simulator.

use std::fs;

use tempfile::NamedTempFile;

use crate::{WRITE, exits, muslin, refuses, report};

fn file(vendor_id: u64, case: &str) -> NamedTempFile {
    // The blank is for the replay command to quote.
    let file = NamedTempFile::with_prefix("my deviations").unwrap();
    let device = format!("[device]\ndescription = 'my NIC'\nvendor_id = {vendor_id}");
    let entry = format!("[[deviation]]\ncase = '{case}'\nseen = 'IoError'\nreason = 'a quirk'");
    fs::write(&file, format!("version = 1\n{device}\n{entry}\n")).unwrap();
    file
}

fn simulated_vendor() -> u64 {
    let (report, _) = report(0, muslin("conformance --filter").arg(WRITE));
    report["device"]["vendor_id"].as_u64().unwrap()
}

#[test]
fn a_failure_exits_1_spares_the_other_cases_and_replays() {
    let file = file(simulated_vendor(), WRITE);
    let mut command = muslin("conformance --filter status/ --seed 40 --seeds 2 --deviations");
    let (report, ended) = report(1, command.arg(file.path()));
    let cases = report["cases"].as_array().unwrap();
    let [failed] = cases.iter().filter(|case| case["result"] != "pass").collect::<Vec<_>>()[..]
    else {
        panic!("{report:#}");
    };
    assert_eq!((&failed["name"], &failed["result"]), (&WRITE.into(), &"fail".into()));
    assert_eq!(failed["seed"], 40);
    assert!(ended.stdout.contains("listed as giving IoError"), "{}", ended.stdout);
    assert!(ended.stdout.contains("DEBUG ibv_create_qp"), "{}", ended.stdout);

    let replay = ended.stdout.lines().find_map(|line| line.strip_prefix("  replay    muslin "));
    let mut replay_command = muslin("");
    replay_command.args(shell_words::split(replay.unwrap()).unwrap());
    assert_eq!(crate::report(1, &mut replay_command).0["cases"][0], *failed);
}

#[test]
fn an_entry_for_a_case_that_is_filtered_out_is_no_error() {
    let file = file(simulated_vendor(), WRITE);
    exits(0, muslin("conformance --filter devices/ --deviations").arg(file.path()));
}

#[test]
fn a_file_that_cannot_be_used_stops_the_run() {
    let with = |path: &std::path::Path, words| {
        refuses(muslin("conformance --deviations").arg(path), words);
    };
    let vendor = simulated_vendor();
    with(file(vendor + 1, WRITE).path(), "the deviations are for my NIC, but muslin0 reports");
    with(file(vendor, "rc/nonesuch").path(), "line 6: there is no case \"rc/nonesuch\"");
    with("no/such/file.toml".as_ref(), "cannot read the deviations in no/such/file.toml");
}
