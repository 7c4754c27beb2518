//! Starting under mpirun, Slurm or torchrun.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use muslin::Host;

use super::{CliqueId, CollectiveErrorKind as Kind, Communicator, Context, Library, Result};

/// The variables for the rank, the count and the rank on its machine. The innermost launcher comes
/// first: torchrun and mpirun are often started under Slurm, whose variables they pass on.
const LAUNCHERS: [[&str; 3]; 4] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"],
];
const ID: &str = "MUSLIN_CLIQUE_ID";
const FILE: &str = "MUSLIN_CLIQUE_FILE";
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Far more than an id with any white space.
const FILE_LENGTH_MAX: u64 = 4096;

/// This process's place in a job, and the way that its clique id travels.
///
/// | Variable | The id |
/// |---|---|
/// | `MUSLIN_CLIQUE_ID` | Is its value |
/// | `MUSLIN_CLIQUE_FILE` | Is made by rank 0, and written to this path, which all ranks share |
#[derive(Clone, Debug)]
pub struct Launch {
    rank: usize,
    count: usize,
    local_rank: Option<usize>,
    channel: Channel,
}

#[derive(Clone, Debug)]
enum Channel {
    Given(Box<CliqueId>),
    File(PathBuf),
    /// There is one rank.
    Needless,
}

impl Launch {
    /// Reads what torchrun, Open MPI's or MPICH's mpirun, or Slurm's srun has set.
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(|name| env::var_os(name))
    }

    #[doc(hidden)]
    pub fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let number = |name: &str| {
            let parse = |value: OsString| {
                let why = format_args!("{name} is {value:?}, which is not a number");
                value.to_string_lossy().trim().parse().map_err(|_| Kind::Launcher.because(why))
            };
            variable(name).map(parse).transpose()
        };
        let is_set = |[rank, count, _]: &[&str; 3]| variable(rank).and(variable(count)).is_some();
        let Some([rank_name, count_name, local_name]) = LAUNCHERS.into_iter().find(is_set) else {
            return Err(Kind::Launcher.because(
                "no launcher has given this process a rank: start it with mpirun, srun or \
                 torchrun, or set RANK and WORLD_SIZE",
            ));
        };
        let (rank, count) = (number(rank_name)?.unwrap_or(0), number(count_name)?.unwrap_or(0));
        if rank >= count {
            let why = format_args!("{rank_name} is {rank}, but {count_name} is {count}");
            return Err(Kind::Launcher.because(why));
        }
        let channel = match (variable(ID), variable(FILE)) {
            (Some(_), Some(_)) => {
                return Err(Kind::Launcher.because(format_args!("set {ID} or {FILE}, not both")));
            }
            (Some(id), None) => {
                let id = id.to_string_lossy().parse::<CliqueId>();
                Channel::Given(Box::new(id.map_err(|error| error.within(ID))?))
            }
            (None, Some(path)) => Channel::File(path.into()),
            (None, None) if count == 1 => Channel::Needless,
            (None, None) => {
                return Err(Kind::Launcher.because(format_args!(
                    "the ranks need a clique id: set {FILE} to a path that all of them can reach, \
                     or set {ID}"
                )));
            }
        };
        Ok(Self { rank, count, local_rank: number(local_name)?, channel })
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Its number among the ranks on its machine, for picking a device, if the launcher gives one.
    pub fn local_rank(&self) -> Option<usize> {
        self.local_rank
    }

    /// Passes the clique id on or waits up to `timeout` for it, and creates the communicator.
    ///
    /// Rank 0 makes the file readable by its user alone, and removes it afterwards. If a rank reads
    /// one that an earlier job has left, it tries again with the next.
    #[track_caller]
    pub fn join<L: Library>(
        &self,
        host: &impl Host,
        context: &Context<L>,
        timeout: Duration,
    ) -> Result<Communicator<L>> {
        let Self { rank, count, .. } = *self;
        let path = match &self.channel {
            Channel::Given(id) => return context.create_communicator(id, count, rank),
            Channel::Needless => {
                return context.create_communicator(&context.generate_clique_id()?, count, rank);
            }
            Channel::File(path) => path,
        };
        if rank == 0 {
            let id = context.generate_clique_id()?;
            let _file = context.noted("join", publish(path, &id).map_err(unusable(path)))?;
            return context.create_communicator(&id, count, rank);
        }
        let (start, mut tried) = (host.now(), None);
        loop {
            let expired = host.now() - start >= timeout;
            let found = fetch(path).map_err(unusable(path));
            let found = context.noted("join", found)?.map(|text| text.parse::<CliqueId>());
            match (found, tried.take()) {
                (Some(Ok(id)), last) if last.as_ref().is_none_or(|(last, _)| *last != id) => {
                    match context.create_communicator(&id, count, rank) {
                        // NCCL has no error of its own for a stale id.
                        Err(error) if error.kind() == Kind::CliqueId || is_replaced(path, &id) => {
                            tried = Some((id, error));
                        }
                        result => return result,
                    }
                }
                (_, Some((_, error))) if expired => return Err(error),
                (Some(Err(error)), _) if expired => {
                    return context.noted("join", Err(error.within(path.display())));
                }
                (_, None) if expired => {
                    let why =
                        format_args!("rank 0 did not write {} in {timeout:?}", path.display());
                    return context.noted("join", Err(Kind::TimedOut.because(why)));
                }
                (_, last) => tried = last,
            }
            host.sleep(LOOK_INTERVAL);
        }
    }
}

/// The file appears whole, and goes when the result is dropped.
fn publish(path: &Path, id: &CliqueId) -> io::Result<tempfile::TempPath> {
    // It replaces only a leftover of its own kind, in case the variable names something of value.
    if fetch(path)?.is_some_and(|old| !old.trim().is_empty() && old.parse::<CliqueId>().is_err()) {
        return Err(io::Error::other("it holds something else than a clique id"));
    }
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    writeln!(file, "{id}")?;
    file.persist(&path)?;
    tempfile::TempPath::try_from_path(path)
}

fn fetch(path: &Path) -> io::Result<Option<String>> {
    // Opening a pipe would hang, and a device must not be replaced.
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => io::read_to_string(file?.take(FILE_LENGTH_MAX)).map(Some),
    }
}

fn is_replaced(path: &Path, id: &CliqueId) -> bool {
    matches!(fetch(path), Ok(Some(text)) if text.parse().is_ok_and(|new: CliqueId| new != *id))
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> super::CollectiveError {
    move |why| Kind::Launcher.because(format_args!("{FILE} is {}: {why}", path.display()))
}
