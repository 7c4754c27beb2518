//! The arguments of `muslin compare`.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use muslin_sim::Profile;

use super::BackendName;
use super::conformance::find_profile;

#[derive(Args)]
pub(crate) struct Compare {
    /// What to compare the simulator with
    #[arg(long, value_enum)]
    pub(crate) backend: BackendName,
    /// The device [default: the first with an active port]
    #[arg(long, value_name = "NAME")]
    pub(crate) device: Option<String>,
    /// The GID to connect from [default: the one most likely to work]
    #[arg(long, value_name = "N")]
    pub(crate) gid_index: Option<u8>,
    /// How the simulator behaves
    #[arg(long, value_name = "NAME|FILE", value_parser = find_profile, default_value = "typical")]
    pub(crate) profile: Profile,
    /// With `--backend sim`, how the simulator that stands in for the device behaves
    #[arg(long, value_name = "NAME|FILE", value_parser = find_profile,
        required_if_eq("backend", "sim"))]
    pub(crate) device_profile: Option<Profile>,
    /// How many programs to run
    #[arg(long, value_name = "N", default_value_t = 1000,
        value_parser = value_parser!(u64).range(1..=u64::MAX))]
    programs: u64,
    /// The seed of the first program. Each further one has the next
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Stop when N programs have differed
    #[arg(long, value_name = "N", default_value_t = 3,
        value_parser = value_parser!(u64).range(1..=u64::MAX))]
    pub(crate) differences: u64,
}

impl Compare {
    pub(crate) fn seeds(&self) -> Result<RangeInclusive<u64>> {
        let Self { seed, programs, .. } = *self;
        let last = seed.checked_add(programs - 1).with_context(|| {
            format!(
                "--seed {seed} with --programs {programs} goes past the last seed, {}",
                u64::MAX
            )
        })?;
        Ok(seed..=last)
    }
}
