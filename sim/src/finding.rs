//! What the checker reports.

use std::fmt;
use std::panic::Location;

use crate::Rule;

/// One broken rule. It prints its message, its places and the fix.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    rule: Rule,
    places: Vec<&'static Location<'static>>,
    report: String,
}

impl Finding {
    pub(crate) fn new(finding: &muslin_fabric::Finding, hosts: &[impl AsRef<str>]) -> Self {
        Self {
            rule: finding.rule,
            places: finding.places.iter().map(|place| place.caller.site).collect(),
            report: finding.describe(hosts).to_string(),
        }
    }

    /// The rule that was broken.
    pub fn rule(&self) -> Rule {
        self.rule
    }

    /// The lines of the program that play a part. The call at fault comes first.
    pub fn places(&self) -> &[&'static Location<'static>] {
        &self.places
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report)
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
