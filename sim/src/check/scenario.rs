//! A failing case as a file that users keep.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use muslin_fabric::{MODEL_VERSION, StoredFault};
use serde::{Deserialize, Serialize};

use super::Input;
use super::trial::Case;
use crate::Schedule;
use crate::fault::HostRef;
use crate::runtime::Noise;

const VERSION: u32 = 1;
const BYTES_MAX: u64 = 16 << 20;
const PREAMBLE: &str =
    "# A case that once failed. muslin tries it first, so keep it with the code.\n";

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    model: u32,
    /// For people alone.
    #[serde(default)]
    failure: String,
    /// In RON, which unlike TOML can hold any value.
    input: String,
    #[serde(default, rename = "fault", skip_serializing_if = "Vec::is_empty")]
    faults: Vec<StoredFault>,
    /// Last, so that a file that is cut short is not taken for one with fewer faults.
    schedule: StoredSchedule,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredSchedule {
    seed: u64,
    noise: u8,
}

pub(super) struct Loaded<I> {
    pub(super) case: Case<I>,
    pub(super) warning: Option<String>,
}

/// The scenarios in a test's folder, in order of name.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let paths = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = match paths {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        paths => paths.map_err(|error| format!("cannot list {}: {error}", folder.display()))?,
    };
    // Editors and archivers leave hidden files with the same ending.
    let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
    paths.retain(|path| {
        path.extension().is_some_and(|end| end == "toml")
            && !path.file_name().is_some_and(is_hidden)
    });
    paths.sort();
    Ok(paths)
}

pub(super) fn load<I: Input>(path: &Path) -> Result<Loaded<I>, String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(BYTES_MAX + 1).read_to_string(&mut text))
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|_| parse(&text))
        .map(|(case, model)| {
            let warning = (model != MODEL_VERSION).then(|| {
                format!(
                    "the scenario {} is from version {model} of the model, and this is \
                     {MODEL_VERSION}: it has the same input and faults, but may run differently",
                    path.display()
                )
            });
            Loaded { case, warning }
        })
        .map_err(|why| format!("the scenario {} {why}", path.display()))
}

fn parse<I: Input>(text: &str) -> Result<(Case<I>, u32), String> {
    if text.len() as u64 > BYTES_MAX {
        return Err(format!("is over the limit of {} MiB", BYTES_MAX >> 20));
    }
    let damaged = |error: toml::de::Error| format!("is damaged: {error}");
    match toml::from_str::<Versioned>(text).map_err(damaged)?.version {
        VERSION => {}
        0 => return Err("is damaged: there is no version 0".into()),
        newer => {
            return Err(format!(
                "has version {newer}, and this muslin reads up to {VERSION}: upgrade it"
            ));
        }
    }
    let Stored { model, input, faults, schedule, .. } = toml::from_str(text).map_err(damaged)?;
    if schedule.noise > Noise::MAX.0 {
        return Err(format!("is damaged: `noise` is over {}", Noise::MAX.0));
    }
    let input = ron::from_str(&input).map_err(|error| {
        let wanted = std::any::type_name::<I>();
        format!("has an input that is not a `{wanted}`: {error}. Edit the file, or delete it")
    })?;
    let faults = faults.iter().map(|StoredFault(fault)| {
        let Ok(fault) = fault.rename(|name| Ok::<_, Infallible>(HostRef::Name(name.clone())));
        fault
    });
    let schedule = Schedule { seed: schedule.seed, noise: Noise(schedule.noise) };
    Ok((Case { input, faults: faults.collect(), schedule }, model))
}

/// Never replaces a file: an earlier failure of the same seed may have been another bug.
pub(super) fn save<I: Input>(
    folder: &Path,
    seed: u64,
    case: &Case<I>,
    failure: &str,
) -> Result<PathBuf, String> {
    let text = print(case, failure)?;
    // A file that cannot be read back would fail every later run.
    parse::<I>(&text).map_err(|why| format!("it {why}"))?;
    let unwritable = |error: io::Error| format!("{}: {error}", folder.display());
    fs::create_dir_all(folder).map_err(unwritable)?;
    let mut path = folder.join(format!("seed-{seed}.toml"));
    for copy in 2.. {
        match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            written => return written.map(|()| path).map_err(unwritable),
        }
        path.set_file_name(format!("seed-{seed}-{copy}.toml"));
    }
    Err(unwritable(ErrorKind::AlreadyExists.into()))
}

fn print<I: Input>(case: &Case<I>, failure: &str) -> Result<String, String> {
    let faults = case.faults.iter().map(|fault| {
        let Ok(fault) = fault.rename(|host| Ok::<_, Infallible>(host.to_string()));
        StoredFault(fault)
    });
    let stored = Stored {
        version: VERSION,
        model: MODEL_VERSION,
        failure: failure.to_owned(),
        input: ron::to_string(&case.input).map_err(|error| format!("its input: {error}"))?,
        faults: faults.collect(),
        schedule: StoredSchedule { seed: case.schedule.seed, noise: case.schedule.noise.0 },
    };
    Ok(PREAMBLE.to_owned() + &toml::to_string(&stored).map_err(|error| error.to_string())?)
}
