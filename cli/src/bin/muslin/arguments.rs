//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use muslin_sim::Profile;

const EPILOGUE: &str = "\
Exit status: 0 all is well; 1 a case failed; 2 it could not run.
MUSLIN_LOG_LEVEL and MUSLIN_LOG_FILE say which log lines are written, and where.";

/// Tests RDMA and GPU communication, on a simulated fabric or on a real device.
#[derive(Parser)]
#[command(name = "muslin", version, after_help = EPILOGUE)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the devices, with their ports and GIDs
    Devices {
        /// Whose devices to list
        #[arg(long, value_enum, default_value_t)]
        backend: BackendName,
    },
    /// Run the conformance suite
    #[command(after_help = EPILOGUE)]
    Conformance(Conformance),
    /// Print a new id for MUSLIN_CLIQUE_ID, with which the ranks of one job find each other
    CliqueId {
        /// Where rank 0 is to listen
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// Tools for CUDA kernels
    #[command(subcommand)]
    Cuda(CudaCommand),
}

#[derive(Subcommand)]
pub(crate) enum CudaCommand {
    /// Write the headers that kernels include, for `nvcc -I FOLDER`
    Headers {
        /// Where to write them
        folder: PathBuf,
    },
    /// Compile muslin's own kernels for `--kernels`, which needs no GPU
    Compile {
        /// `sm_90` gives a cubin for that GPU, and `compute_80` PTX for it and later ones
        #[arg(long, value_name = "NAME")]
        architecture: String,
        /// Where to write them
        file: PathBuf,
        /// For NVRTC
        #[arg(last = true)]
        options: Vec<String>,
    },
    /// Put into a second process's GPU memory, and compare the rate with CUDA's own copy
    #[command(after_help = EPILOGUE)]
    Ipc(Ipc),
}

#[derive(Args)]
pub(crate) struct Ipc {
    /// How many bytes to put
    #[arg(long, value_name = "N", default_value_t = 64 << 20,
        value_parser = value_parser!(u64).range(1..=1 << 32))]
    pub(crate) length: u64,
    /// How many puts to time in a row
    #[arg(long, value_name = "N", default_value_t = 100,
        value_parser = value_parser!(u32).range(1..))]
    pub(crate) rounds: u32,
    /// What `muslin cuda compile` made [default: compile with NVRTC]
    #[arg(long, value_name = "FILE")]
    pub(crate) kernels: Option<PathBuf>,
    /// Be the second process, for the first at this address
    #[arg(long, hide = true)]
    pub(crate) target: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum BackendName {
    /// The simulator
    #[default]
    Sim,
    /// This machine's devices, through libibverbs
    Verbs,
    /// This machine's NVIDIA GPU, with a real NIC if there is one and else a simulated one
    Cuda,
}

#[derive(Args)]
pub(crate) struct Conformance {
    /// What to run the cases on
    #[arg(long, value_enum, default_value_t)]
    backend: BackendName,
    /// The device [default: the first with an active port]
    #[arg(long, value_name = "NAME")]
    pub(crate) device: Option<String>,
    /// The GID to connect from [default: the one most likely to work]
    #[arg(long, value_name = "N")]
    pub(crate) gid_index: Option<u8>,
    /// Only the cases whose names contain TEXT, such as `rc/`
    #[arg(long, value_name = "TEXT")]
    pub(crate) filter: Option<String>,
    /// Print the names of the cases, and run none
    #[arg(long, conflicts_with = "json")]
    pub(crate) list: bool,
    /// Write the report to FILE as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// The device's known deviations, in place of those that are built in
    #[arg(long, value_name = "FILE")]
    pub(crate) deviations: Option<PathBuf>,
    /// What `muslin cuda compile` made [default: compile with NVRTC]
    #[arg(long, value_name = "FILE")]
    pub(crate) kernels: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Simulator")]
    simulator: Simulator,
}

#[derive(Args, Default)]
struct Simulator {
    /// The first seed [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run each case under N seeds in a row [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=u64::MAX))]
    seeds: Option<u64>,
    /// How the NIC behaves where it has a choice [default: strict]
    #[arg(long, value_name = "NAME", value_parser = profile_parser())]
    profile: Option<Profile>,
}

fn profile_parser() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new(Profile::NAMES)
        .map(|name| Profile::named(&name).expect("every listed name has a profile"))
}

impl Command {
    /// Refuses a flag that the back end would ignore.
    pub(crate) fn backend(&self) -> Result<BackendName> {
        let (backend, Simulator { seed, seeds, profile }) = match self {
            Self::Devices { backend } => return Ok(*backend),
            Self::Cuda(_) => return Ok(BackendName::Cuda),
            Self::CliqueId { .. } => return Ok(BackendName::default()),
            Self::Conformance(Conformance { kernels: Some(_), backend, .. })
                if *backend != BackendName::Cuda =>
            {
                bail!("--kernels needs `--backend cuda`")
            }
            Self::Conformance(arguments) => (arguments.backend, &arguments.simulator),
        };
        let flags = [
            ("--seed", seed.is_some()),
            ("--seeds", seeds.is_some()),
            ("--profile", profile.is_some()),
        ];
        match flags.into_iter().find(|(_, given)| *given && backend != BackendName::Sim) {
            Some((flag, _)) => bail!("{flag} is for the simulator; it needs `--backend sim`"),
            None => Ok(backend),
        }
    }

    pub(crate) fn simulation(&self) -> Result<(Profile, RangeInclusive<u64>)> {
        let Simulator { seed, seeds, profile } = match self {
            Self::Conformance(arguments) => &arguments.simulator,
            _ => &Simulator::default(),
        };
        let (first, count) = (seed.unwrap_or(0), seeds.unwrap_or(1));
        let last = first.checked_add(count - 1).with_context(|| {
            format!("--seed {first} with --seeds {count} goes past the last seed, {}", u64::MAX)
        })?;
        Ok((profile.clone().unwrap_or_default(), first..=last))
    }
}
