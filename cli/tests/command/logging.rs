//! `MUSLIN_LOG_LEVEL` and `MUSLIN_LOG_FILE`, which a process reads once.

use std::fs;
use std::process::{Command, Stdio};

use crate::{exits, muslin, refuses};

/// A case that opens a device, at DEBUG, and then fails a call, at ERROR.
fn failing_call() -> Command {
    muslin("conformance --filter log/failed_queries_say_why")
}

fn levels(log: &str) -> [bool; 2] {
    ["UCX  ERROR ibv_query_port", "UCX  DEBUG ibv_open_device"].map(|words| log.contains(words))
}

#[test]
fn the_level_chooses_the_lines_on_standard_output() {
    for (level, shown) in [
        ("", [false, false]),
        ("fatal", [false, false]),
        ("Warn", [true, false]),
        ("DEBUG", [true, true]),
    ] {
        let ended = exits(0, failing_call().env("MUSLIN_LOG_LEVEL", level));
        assert_eq!(levels(&ended.stdout), shown, "{level}");
    }
}

#[test]
fn the_log_can_go_to_standard_error() {
    let ended = exits(0, failing_call().env("MUSLIN_LOG_FILE", "stderr"));
    assert_eq!((levels(&ended.stdout), levels(&ended.stderr)), ([false; 2], [true, false]));
}

#[test]
fn the_name_of_a_log_file_is_expanded() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = failing_call();
    command.env("MUSLIN_LOG_FILE", "file:%e-%p-100%%.log").env("MUSLIN_LOG_LEVEL", "debug");
    let child = command.current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
    let path = folder.path().join(format!("muslin-{}-100%.log", child.id()));
    let stdout = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(
        (levels(&stdout), levels(&fs::read_to_string(path).unwrap())),
        ([false; 2], [true; 2])
    );
}

#[test]
fn a_log_file_is_truncated() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "stale\n".repeat(1000)).unwrap();
    exits(0, failing_call().env("MUSLIN_LOG_FILE", file.path()));
    let log = fs::read_to_string(file).unwrap();
    assert!(levels(&log)[0] && !log.contains("stale"), "{log}");
}

#[test]
fn a_bad_value_stops_the_run() {
    for (variable, value, words) in [
        ("MUSLIN_LOG_LEVEL", "loud", "MUSLIN_LOG_LEVEL: \"loud\" is not a log level"),
        ("MUSLIN_LOG_FILE", "no/such/folder/log", "MUSLIN_LOG_FILE: cannot create no/such/folder"),
        ("MUSLIN_LOG_FILE", "log.%q", "% must be followed by"),
    ] {
        refuses(failing_call().env(variable, value), words);
    }
}
