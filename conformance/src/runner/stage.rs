//! What the runner needs of a back end: fresh hosts to play a case's roles on.

use std::ops::RangeInclusive;

use muslin::Host;
use serde::{Deserialize, Serialize};

/// The code of a case with one role.
pub type Solo<H, T> = Box<dyn FnOnce(&H) -> T + Send>;
/// The code of one of two roles, which is handed its connection to the other.
pub type Part<H, T> = Box<dyn FnOnce(&H, <H as Host>::Connection) -> T + Send>;

/// What a stage is asked to play.
pub enum Script<H: Host, T> {
    /// One role on one host.
    Alone(Solo<H, T>),
    /// The requester and then the responder, at the same time, on a host each.
    Pair([Part<H, T>; 2]),
}

/// How a script went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Take<T> {
    /// What each role returned, in the script's order. `None` if it never did.
    pub ends: Vec<Option<T>>,
    /// What cut the script short: a panic, a deadlock or a time limit.
    pub breakdown: Option<String>,
    /// The hosts' log, down to the debug level.
    pub log: String,
    /// The digest of the trace, on a back end that has one.
    pub digest: Option<u64>,
}

impl<T> Take<T> {
    /// A role of which nothing is known but why it never returned.
    pub fn broken(why: String) -> Self {
        Self { ends: vec![None], breakdown: Some(why), log: String::new(), digest: None }
    }
}

/// Plays scripts on one back end.
pub trait Stage {
    /// The back end.
    type Host: Host;

    /// What reports call the back end.
    const BACKEND: &'static str;

    /// What a simulator is set to, or `None` for a real device.
    fn simulation(&self) -> Option<Simulation>;

    /// Plays `script` on new hosts. A real device ignores the seed.
    ///
    /// It returns whatever the roles do, so that a panic or a hang costs one case alone.
    fn play<T: Send + 'static>(&self, seed: u64, script: Script<Self::Host, T>) -> Take<T>;

    /// Runs `body` on one new host, with its log held back.
    fn visit<T: Send + 'static>(
        &self,
        body: impl FnOnce(&Self::Host) -> T + Send + 'static,
    ) -> Result<T, String> {
        let mut take = self.play(0, Script::Alone(Box::new(body)));
        take.ends.pop().flatten().ok_or_else(|| take.breakdown.unwrap_or_default())
    }
}

/// The worlds that each case is played in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Simulation {
    /// The name of the NIC's profile.
    pub profile: String,
    /// One world for each. There must be at least one.
    pub seeds: RangeInclusive<u64>,
}
