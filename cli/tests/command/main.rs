//! The `muslin` binary, from outside.

mod clique_id;
mod compare;
mod cuda;
mod deviations;
mod interruption;
mod logging;
mod refusals;
mod reports;
mod saved_reports;

use std::process::Command;

use serde_json::Value;

/// A case with traffic, whose name is part of no other's.
const WRITE: &str = "status/a_good_write_is_ok";

struct Ended {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// `arguments` are split at blanks.
fn muslin(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muslin"));
    command.args(arguments.split_whitespace());
    command.env_remove("MUSLIN_LOG_LEVEL").env_remove("MUSLIN_LOG_FILE");
    command
}

#[track_caller]
fn exits(status: i32, command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let ended = Ended { status: output.status.code(), stdout, stderr };
    assert_eq!(ended.status, Some(status), "{command:?}\n{}{}", ended.stdout, ended.stderr);
    ended
}

/// Checks that the command runs nothing, exits 2, and says `words` on standard error.
#[track_caller]
fn refuses(command: &mut Command, words: &str) {
    let Ended { stdout, stderr, .. } = exits(2, command);
    assert!(stderr.contains(words), "{command:?}\n{stderr}");
    assert_eq!(stdout, "");
}

#[track_caller]
fn report(status: i32, command: &mut Command) -> (Value, Ended) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let ended = exits(status, command.arg("--json").arg(file.path()));
    (serde_json::from_reader(file).unwrap(), ended)
}
