//! The `muslin` command: arguments in, calls out.

mod arguments;
mod conformance;
mod cuda;
mod devices;
mod output;
mod progress;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use muslin_cli::SimStage;
use muslin_conformance::{Stage, Subject};
use muslin_protocols::collective::CliqueId;
use muslin_real::RealHost;

use arguments::{Arguments, BackendName, Command};

/// clap exits with the same status for bad arguments.
const COULD_NOT_RUN: u8 = 2;

fn main() -> ExitCode {
    run(&Arguments::parse().command).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn run(command: &Command) -> Result<ExitCode> {
    muslin::log::check_environment()?;
    muslin::backend::print_directly();
    if let Command::CliqueId { address } = command {
        let id = CliqueId::served_by_rank_0(&RealHost::new(), address)?;
        return output::print(format_args!("{id}\n")).map(|()| ExitCode::SUCCESS);
    }
    match command.backend()? {
        BackendName::Sim => {
            let (profile, seeds) = command.simulation()?;
            run_on(SimStage::new(profile, seeds), command)
        }
        BackendName::Cuda => cuda::run(command),
        #[cfg(feature = "verbs")]
        BackendName::Verbs => run_on(muslin_cli::RealStage::default(), command),
        #[cfg(not(feature = "verbs"))]
        BackendName::Verbs => anyhow::bail!(
            "this muslin was built without the verbs back end, so it can reach no RDMA device; \
             install libibverbs-dev, librdmacm-dev and libclang-dev, then build it with \
             `cargo build --release -p muslin-cli --features verbs`"
        ),
    }
}

fn run_on(stage: impl Stage<Host: Subject>, command: &Command) -> Result<ExitCode> {
    match command {
        Command::Conformance(arguments) => {
            conformance::run(stage, muslin_conformance::all(), arguments, |_| Ok(()))
        }
        _ => devices::run(&stage).map(|()| ExitCode::SUCCESS),
    }
}
