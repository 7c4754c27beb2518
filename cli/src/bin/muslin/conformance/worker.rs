//! This binary as its own worker: how it is started, and what it then does.

use std::env;
use std::fs::File;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result};
use muslin::Backend;
use muslin_cli::isolation::{self, Partner, Supervisor};
use muslin_cli::remote::Token;
use muslin_conformance::{Case, DeviceChoice, Outcome, Take};

use crate::arguments::Conformance;

const LOG_FILE: &str = "MUSLIN_LOG_FILE";

/// A worker gets this long past the time limit to start, and to send the log of a case that hangs.
const GRACE: Duration = Duration::from_secs(10);

pub(super) fn kill_after(arguments: &Conformance) -> Duration {
    arguments.time_limit() + GRACE
}

/// It starts no process until it is given a case.
pub(super) fn supervisor(
    arguments: &Conformance,
    device: &str,
    interrupted: Arc<AtomicBool>,
) -> Result<Supervisor> {
    let program = env::current_exe().context("cannot find this program's file")?;
    let flag = format!("--worker={device}");
    let launch = move || {
        let mut command = Command::new(&program);
        command
            .args(["conformance", &flag])
            .args(env::args_os().skip(2))
            .env_remove(Token::VARIABLE);
        if let Some(log) = shared_log() {
            command.env(LOG_FILE, "stdout").stdout(log);
        }
        command
    };
    Ok(Supervisor::new(launch, kill_after(arguments), interrupted))
}

/// Each worker that opened the log file by itself would truncate it.
fn shared_log() -> Option<File> {
    let path = env::var(LOG_FILE).ok().filter(|path| path != "stdout" && path != "stderr")?;
    File::options().append(true).open(path.strip_prefix("file:").unwrap_or(&path)).ok()
}

pub(crate) fn run<B: Backend>(
    cases: Vec<Case<B>>,
    arguments: &Conformance,
    play: impl Fn(&Case<B>, &DeviceChoice, Option<Partner>) -> Take<Outcome> + Send + Sync + 'static,
) -> Result<ExitCode> {
    let device = arguments.device_choice();
    let error =
        isolation::work(move |name, partner| match cases.iter().find(|case| case.name == name) {
            Some(case) => play(case, &device, partner),
            None => Take::broken(format!("the worker has no case {name}")),
        });
    Err(error).context("the worker cannot reach its supervisor")
}

#[cfg(feature = "verbs")]
pub(super) fn run_on_verbs(arguments: &Conformance) -> Result<ExitCode> {
    use muslin_conformance::Stage;

    let stage = muslin_cli::RealStage::new(arguments.time_limit());
    run(muslin_conformance::all(), arguments, move |case, device, partner| {
        let Some((role, peer)) = partner else { return stage.play(0, case.script(device)) };
        let (case, device) = (case.clone(), device.clone());
        stage.play_role(role, Box::new(move |host| case.run_role(role, host, &device, peer)))
    })
}
