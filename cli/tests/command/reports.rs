//! What a run prints and saves.

use std::io;

use muslin_conformance::Role;
use serde_json::{Value, json};

use crate::{WRITE, exits, muslin, report};

fn field<'a>(report: &'a Value, name: &str) -> Vec<&'a str> {
    report["cases"].as_array().unwrap().iter().map(|case| case[name].as_str().unwrap()).collect()
}

#[test]
fn devices_shows_the_simulated_nic() {
    let listing = exits(0, &mut muslin("devices")).stdout;
    assert!(listing.starts_with("muslin0\n"), "{listing}");
    for words in ["GUID", "InfiniBand", "port 1", "active, Ethernet, MTU 4096", "(RoCE v2)"] {
        assert!(listing.contains(words), "{listing}");
    }
}

#[test]
fn the_whole_suite_passes_and_is_the_one_listed() {
    let listed = exits(0, &mut muslin("conformance --list")).stdout;
    let (report, ended) = report(0, &mut muslin("conformance"));
    assert_eq!(field(&report, "name"), listed.lines().collect::<Vec<_>>());
    let count = listed.lines().count();
    // These need a smaller device or InfiniBand, and `cases.rs` holds them to passing there.
    let skips = 12;
    let others = field(&report, "result").into_iter().filter(|result| *result != "pass");
    assert_eq!(Vec::from_iter(others), vec!["skip"; skips]);
    assert!(ended.stdout.ends_with(&format!("OK: {} of {count} passed\n", count - skips)));
    assert!(!ended.stdout.contains(['\x1b', '\r']) && !ended.stdout.contains(" UCX "));
    assert_eq!(ended.stderr, "");
}

#[test]
fn the_report_has_the_promised_shape() {
    let arguments = "conformance --profile typical --seed 7 --seeds 3 --filter";
    let (mut report, _) = report(0, muslin(arguments).arg(WRITE));
    assert_eq!(report["device"].take()["name"], "muslin0");
    let digest = report["cases"][0]["digest"].take();
    assert_eq!(digest.as_str().unwrap().len(), 16);
    let source = "UCX 1.20, src/uct/ib/base/ib_iface.h";
    let case =
        json!({"name": WRITE, "result": "pass", "reason": "", "source": source, "digest": null});
    let expected = json!({
        "version": 1, "backend": "sim", "device": null,
        "profile": "typical", "first_seed": 7, "last_seed": 9,
        "cases": [case],
    });
    assert_eq!(report, expected);
}

#[test]
fn roles_are_in_lower_case_like_verdicts() {
    assert_eq!(json!([Role::Requester, Role::Responder]), json!(["requester", "responder"]));
}

#[test]
fn a_seed_gives_the_same_digests_in_two_processes() {
    let [first, second] = [(); 2].map(|()| report(0, &mut muslin("conformance --seed 11")).0);
    assert_eq!(field(&first, "digest"), field(&second, "digest"));
}

#[test]
fn other_seeds_and_profiles_give_other_digests() {
    let digest = |flags| {
        let (report, _) = report(0, muslin(&format!("conformance {flags} --filter")).arg(WRITE));
        field(&report, "digest").concat()
    };
    let first = digest("--seed 1");
    for flags in ["--seed 2", "--seed 1 --seeds 2", "--seed 1 --profile typical"] {
        assert_ne!(digest(flags), first, "{flags}");
    }
}

#[test]
fn the_last_seed_and_a_chosen_gid_can_be_used() {
    let flags = format!("conformance --seed {} --device muslin0 --gid-index 1 --filter", u64::MAX);
    exits(0, muslin(&flags).arg(WRITE));
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_the_report() {
    let unread = || io::pipe().unwrap().1;
    for arguments in ["devices", "conformance --list"] {
        assert_eq!(exits(0, muslin(arguments).stdout(unread())).stderr, "");
    }
    let mut command = muslin("conformance --filter");
    let (report, ended) =
        report(0, command.arg(WRITE).env("MUSLIN_LOG_LEVEL", "debug").stdout(unread()));
    assert_eq!((field(&report, "result"), ended.stderr.as_str()), (vec!["pass"], ""));
}
