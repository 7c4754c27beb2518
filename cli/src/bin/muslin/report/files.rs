//! The files that a run was asked for.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muslin_conformance::Report;

use super::{html, json, junit};
use crate::arguments::Conformance;

type Format = fn(&Report) -> Result<String>;

pub(crate) struct Files<'a>(Vec<(&'a PathBuf, Format)>);

impl<'a> Files<'a> {
    /// Checks that all are writable, and leaves what they hold.
    pub(crate) fn open(arguments: &'a Conformance) -> Result<Self> {
        let formats: [(_, Format); 3] = [
            (&arguments.json, json::render),
            (&arguments.junit, junit::render),
            (&arguments.html, |report| Ok(html::report(report))),
        ];
        let wanted =
            formats.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format)));
        let files = Vec::from_iter(wanted);
        let inputs = [&arguments.deviations, &arguments.kernels, &arguments.profile_file()];
        let inputs = || inputs.into_iter().flatten();
        if let Some(path) = &arguments.save_profile {
            ensure_distinct(path, inputs())?;
        }
        for (index, (path, _)) in files.iter().enumerate() {
            let opened = File::options().append(true).create(true).open(path);
            opened.with_context(|| cannot_write(path))?;
            let others = files[..index].iter().map(|&(other, _)| other);
            ensure_distinct(path, others.chain(inputs()).chain(&arguments.save_profile))?;
        }
        Ok(Self(files))
    }

    /// So that an earlier report cannot be taken for this run's.
    pub(crate) fn empty(&self) -> Result<()> {
        self.0.iter().try_for_each(|(path, _)| write(path, ""))
    }

    /// One that cannot be written does not cost the others.
    pub(crate) fn write(self, report: &Report) -> Result<()> {
        let written = self.0.iter().map(|(path, format)| write(path, &format(report)?));
        Vec::from_iter(written).into_iter().collect()
    }
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| cannot_write(path))
}

pub(crate) fn ensure_distinct<'a>(
    output: &Path,
    others: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let file = output.canonicalize().ok().filter(|path| path.is_file());
    ensure!(
        file.is_none() || others.into_iter().all(|other| other.canonicalize().ok() != file),
        "cannot write to {}: another argument names the same file",
        output.display()
    );
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to {}", path.display())
}
