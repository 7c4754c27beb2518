//! The one format that is read again.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muslin_conformance::Report;
use serde::Deserialize;

use crate::input;

/// Enough for a run in which every case fails with a long log.
const LENGTH_MAX: u64 = 1 << 30;
const DAMAGED: &str = "it is damaged, or was not written by `muslin conformance --json`";

/// Read first and alone, because a newer report may have another shape.
#[derive(Deserialize)]
#[serde(expecting = "a report")]
struct Header {
    version: u32,
}

pub(super) fn render(report: &Report) -> Result<String> {
    Ok(serde_json::to_string_pretty(report)? + "\n")
}

pub(super) fn read(path: &Path) -> Result<Report> {
    let parsed = input::read(path, LENGTH_MAX).and_then(|text| parse(&text));
    parsed.with_context(|| format!("cannot read the report in {}", path.display()))
}

fn parse(text: &str) -> Result<Report> {
    ensure!(!text.is_empty(), "it is empty; its run is still going, or was killed");
    let Header { version } = serde_json::from_str(text).context(DAMAGED)?;
    ensure!(
        version == Report::VERSION,
        "it has version {version}, but this muslin reads version {}; use the one that wrote it",
        Report::VERSION
    );
    let report: Report = serde_json::from_str(text).context(DAMAGED)?;
    ensure!(!report.cases.is_empty() || report.incomplete.is_some(), "{DAMAGED}: it has no case");
    let mut names = BTreeSet::new();
    for case in &report.cases {
        ensure!(names.insert(&case.name), "{DAMAGED}: it has {:?} twice", case.name);
    }
    Ok(report)
}
