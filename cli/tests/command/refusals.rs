//! Runs that cannot start.

use std::fs;

use crate::{muslin, refuses};

#[test]
fn bad_arguments_are_named() {
    for (arguments, words) in [
        ("", "Usage"),
        ("conformance --backend paper", "possible values: sim, verbs"),
        ("conformance --profile lax", "the names are strict, typical, rxe"),
        ("conformance --seeds 0", "--seeds"),
        ("conformance --seed 18446744073709551615 --seeds 2", "past the last seed"),
        ("conformance --backend verbs --seed 1", "--seed is for the simulator"),
        ("conformance --backend verbs --seeds 2", "--seeds is for the simulator"),
        ("conformance --backend verbs --profile strict", "--profile is for the simulator"),
        ("conformance --filter nonesuch", "no case has \"nonesuch\""),
        ("conformance --filter nonesuch --list", "no case has \"nonesuch\""),
        ("conformance --device mlx5_9", "this host has device=muslin0"),
        ("conformance --gid-index 200", "no GID at index 200"),
        ("conformance --gid-index 256", "--gid-index"),
        ("conformance --listen 127.0.0.1:0", "need `--backend verbs`"),
        ("conformance --listen 127.0.0.1:0 --deviations x", "cannot be used with"),
        ("conformance --time-limit 5", "--time-limit is for real devices"),
        ("conformance --deviations /dev/zero", "over 1048576 bytes"),
    ] {
        refuses(&mut muslin(arguments), words);
    }
}

#[test]
fn an_unwritable_report_is_found_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing/report.json")] {
        refuses(muslin("conformance --json").arg(path), "cannot write the report to");
    }
}

#[test]
fn two_arguments_may_not_name_one_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("same"), "earlier").unwrap();
    for flag in ["--html", "--save-profile"] {
        let mut command = muslin(&format!("conformance --json same {flag} ./same"));
        refuses(command.current_dir(&folder), "another argument names the same file");
        assert_eq!(fs::read_to_string(folder.path().join("same")).unwrap(), "earlier");
    }
}

#[test]
fn the_profile_in_use_is_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let profile = "version = 1 # edited by hand";
    fs::write(folder.path().join("nic.toml"), profile).unwrap();
    for flag in ["--json", "--save-profile"] {
        let mut command = muslin(&format!("conformance --profile nic.toml {flag} ./nic.toml"));
        refuses(command.current_dir(&folder), "another argument names the same file");
        assert_eq!(fs::read_to_string(folder.path().join("nic.toml")).unwrap(), profile);
    }
}

#[test]
fn an_address_needs_a_port() {
    for flag in ["--listen", "--connect"] {
        refuses(&mut muslin(&format!("conformance {flag} 127.0.0.1")), "a host and a port");
    }
}

#[test]
fn a_run_that_cannot_start_leaves_an_earlier_report_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "earlier").unwrap();
    refuses(muslin("conformance --device mlx5_9 --json").arg(file.path()), "No such device");
    assert_eq!(fs::read_to_string(file).unwrap(), "earlier");
}

#[test]
#[cfg(not(feature = "verbs"))]
fn a_binary_without_verbs_says_how_to_build_one() {
    for command in ["devices", "conformance"] {
        refuses(muslin(command).args(["--backend", "verbs"]), "--features verbs");
    }
}

/// The listing fails on a machine with no driver, and the opening on any other.
#[test]
#[cfg(feature = "verbs")]
fn a_missing_real_device_is_explained() {
    refuses(&mut muslin("conformance --backend verbs --device no_such_device"), "error: ibv_");
}
