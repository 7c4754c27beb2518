//! The arguments of `muslin conformance`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use muslin_sim::Profile;

use super::BackendName;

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

#[derive(Args)]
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

impl Conformance {
    /// Refuses a flag that the back end would ignore.
    pub(crate) fn backend(&self) -> Result<BackendName> {
        ensure!(
            self.kernels.is_none() || self.backend == BackendName::Cuda,
            "--kernels needs `--backend cuda`"
        );
        let Simulator { seed, seeds, profile } = &self.simulator;
        let flags = [
            ("--seed", seed.is_some()),
            ("--seeds", seeds.is_some()),
            ("--profile", profile.is_some()),
        ];
        match flags.into_iter().find(|(_, given)| *given && self.backend != BackendName::Sim) {
            Some((flag, _)) => bail!("{flag} is for the simulator; it needs `--backend sim`"),
            None => Ok(self.backend),
        }
    }

    pub(crate) fn simulation(&self) -> Result<(Profile, RangeInclusive<u64>)> {
        let Simulator { seed, seeds, profile } = &self.simulator;
        let (first, count) = (seed.unwrap_or(0), seeds.unwrap_or(1));
        let last = first.checked_add(count - 1).with_context(|| {
            format!("--seed {first} with --seeds {count} goes past the last seed, {}", u64::MAX)
        })?;
        Ok((profile.clone().unwrap_or_default(), first..=last))
    }
}
