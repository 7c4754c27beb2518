//! The results of a run. Serialized, they are the JSON report.

use std::fmt;

use serde::Serialize;

use super::DeviceSummary;
use crate::{Failure, Observed, Role};

pub(super) const VERSION: u32 = 1;

/// What a run found, and on what.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub(super) version: u32,
    /// The back end's name.
    pub backend: &'static str,
    /// The device that the cases ran on.
    pub device: DeviceSummary,
    /// The GPU that ran the kernels, on the `cuda` back end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    /// Whether the device is `real` or `simulated`, on the `cuda` back end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nic: Option<&'static str>,
    /// The simulator's profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The simulator's first seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seed: Option<u64>,
    /// The simulator's last seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seed: Option<u64>,
    /// The device whose known deviations were applied, in their file's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviations: Option<String>,
    /// The cases, in the order that they ran in.
    pub cases: Vec<CaseReport>,
}

/// What a case found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseReport {
    /// `group/behaviour`.
    pub name: &'static str,
    /// The verdict.
    pub result: Verdict,
    /// Why it is no pass. Empty if it is one.
    pub reason: String,
    /// Where the rule comes from.
    pub source: &'static str,
    /// The checks that did not hold: at most one for each role.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<RoleFailure>,
    /// What the device did where the case allows several outcomes.
    #[serde(skip_serializing_if = "Observed::is_empty")]
    pub observed: Observed,
    /// On the simulator, the seed that gave a verdict other than a pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// On the simulator, a digest of the traces of all seeds that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The log of a case that failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
}

/// A check that did not hold, and who made it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RoleFailure {
    /// `None` in a case with one role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The check.
    #[serde(flatten)]
    pub failure: Failure,
}

/// What a case's outcome means for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    // The order is that of weight: over several seeds, the greatest stands.
    /// Every check held.
    Pass,
    /// The device failed in the way that it is known to.
    Deviation,
    /// A real device did not follow a rule that is unverified.
    Differs,
    /// The device lacks something that the case needs.
    Skip,
    /// Anything else, and a pass of a case that is listed as a deviation.
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Deviation => "deviation",
            Self::Differs => "differs",
            Self::Skip => "skip",
            Self::Fail => "fail",
        })
    }
}

impl CaseReport {
    /// The part of the name before the slash.
    pub fn group(&self) -> &'static str {
        self.name.split_once('/').map_or(self.name, |(group, _)| group)
    }
}

/// All that is known of the verdict, in indented lines.
impl fmt::Display for CaseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        field(f, "reason", &self.reason)?;
        for RoleFailure { role, failure } in &self.failures {
            let role = role.map(|role| format!("{role:?}: ").to_lowercase()).unwrap_or_default();
            field(f, "check", &format!("{role}{} ({})", failure.check, failure.location))?;
            field(f, "expected", &failure.expected)?;
            field(f, "actual", &failure.actual)?;
        }
        field(f, "source", self.source)?;
        field(f, "seed", &self.seed.map(|seed| seed.to_string()).unwrap_or_default())?;
        field(f, "log", &self.log)
    }
}

fn field(f: &mut fmt::Formatter<'_>, mut label: &str, text: &str) -> fmt::Result {
    text.lines().try_for_each(|line| writeln!(f, "  {:<9} {line}", std::mem::take(&mut label)))
}
