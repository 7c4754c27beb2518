//! The kinds of device that a world can have.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

const BYTES_MAX: u64 = 1 << 20;

/// A kind of device: its identity, its limits, its choices where the specification leaves one,
/// and its departures from the rules.
///
/// It parses from, and prints as, the TOML that `docs/profiles.md` describes.
///
/// ```
/// use muslin_sim::{Profile, World};
///
/// let profile: Profile = "version = 1\nbase = 'typical'\nlimits.max_sge = 2".parse()?;
/// let world = World::with_profile(7, profile);
/// # Ok::<(), muslin_sim::ProfileError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile(pub(crate) muslin_fabric::Profile);

impl Profile {
    /// The names that [`Self::named`] knows.
    pub const NAMES: &'static [&'static str] = &muslin_fabric::Profile::NAMES;

    /// The least that is promised, because a friendly NIC hides bugs.
    ///
    /// By seed, sources are read late, the packets of one write land in any order, queue pairs
    /// overtake each other, and a write overtakes an unfenced read. Undefined completion fields
    /// hold junk, a region's two keys differ, and queues are exactly as large as asked.
    pub fn strict() -> Self {
        Self::named("strict").expect("it is built in")
    }

    /// The specification's statuses, with prompt placement in order, and queues rounded up to a
    /// power of two.
    pub fn typical() -> Self {
        Self::named("typical").expect("it is built in")
    }

    /// The built-in profile with this name.
    pub fn named(name: &str) -> Option<Self> {
        muslin_fabric::Profile::built_in(name).cloned().map(Self)
    }

    /// Reads a file of at most 1 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ProfileError> {
        let name = path.as_ref().display().to_string();
        let parsed =
            read(path.as_ref()).and_then(|text| muslin_fabric::Profile::parse(&name, &text));
        parsed
            .map(Self)
            .map_err(|why| ProfileError(format!("cannot use the profile {name}: {why}")))
    }

    /// A built-in profile's name, the path that it was loaded from, or `custom` if it was parsed.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(BYTES_MAX + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 <= BYTES_MAX => Ok(text),
        Ok(_) => Err(format!("it is over the limit of {} MiB", BYTES_MAX >> 20)),
        Err(error) => Err(error.to_string()),
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::strict()
    }
}

impl FromStr for Profile {
    type Err = ProfileError;

    fn from_str(text: &str) -> Result<Self, ProfileError> {
        let parsed = muslin_fabric::Profile::parse("custom", text);
        parsed.map(Self).map_err(|why| ProfileError(format!("cannot use the profile: {why}")))
    }
}

/// A file with every key.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A profile cannot be read, or has a mistake. The message shows the line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProfileError(String);
