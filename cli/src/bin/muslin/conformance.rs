//! `muslin conformance`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use muslin_cli::SimStage;
use muslin_conformance::{
    Case, CaseReport, Deviations, DeviceChoice, Report, Runner, Stage, Subject, Verdict,
};

use crate::arguments::{BackendName, Conformance};
use crate::output::print;
use crate::progress::Progress;
use crate::save_profile::ProfileFile;
use crate::summary::{heading, summary};
use crate::{cuda, verbs};

pub(crate) fn run(arguments: &Conformance) -> Result<ExitCode> {
    match arguments.backend()? {
        BackendName::Sim => {
            let (profile, seeds) = arguments.simulation()?;
            run_on(SimStage::new(profile, seeds), muslin_conformance::all(), arguments, |_| Ok(()))
        }
        BackendName::Verbs => {
            run_on(verbs::stage()?, muslin_conformance::all(), arguments, |_| Ok(()))
        }
        BackendName::Cuda => cuda::conformance(arguments),
    }
}

/// `prepare` is called if cases are to run, and may add to what the report says they ran on.
pub(crate) fn run_on<S: Stage<Host: Subject>>(
    stage: S,
    mut cases: Vec<Case<S::Host>>,
    arguments: &Conformance,
    prepare: impl FnOnce(&mut Report) -> Result<()>,
) -> Result<ExitCode> {
    let names: Vec<_> = muslin_conformance::all::<S::Host>().iter().map(|case| case.name).collect();
    let deviations = arguments.deviations.as_deref().map(|path| read(path, &names)).transpose()?;
    let filter = arguments.filter.as_deref().unwrap_or_default();
    cases.retain(|case| case.name.contains(filter));
    ensure!(
        !cases.is_empty(),
        "no case has {filter:?} in its name; `muslin conformance --list` names them all"
    );
    if arguments.list {
        cases.iter().try_for_each(|case| print(format_args!("{}\n", case.name)))?;
        return Ok(ExitCode::SUCCESS);
    }

    let choice = DeviceChoice { name: arguments.device.clone(), gid_index: arguments.gid_index };
    let runner = Runner::new(stage, choice, deviations)?;
    let mut report = runner.empty_report();
    prepare(&mut report)?;
    let profile = arguments
        .save_profile
        .as_deref()
        .map(|path| ProfileFile::begin(path, &runner))
        .transpose()?;
    // Last of the checks, so that a run that cannot start leaves an earlier report alone.
    let json = arguments.json.as_deref().map(JsonFile::create).transpose()?;

    print(heading(&report, cases.len()))?;
    let progress = Progress::new(cases.len());
    for case in &cases {
        progress.starts(case.name);
        let ended = runner.run(case);
        progress.ended(&ended)?;
        report.cases.push(ended);
    }
    progress.finish();

    let saved = json.map_or(Ok(()), |file| file.write(&report));
    print(summary(&report, |case| replay(arguments, &report, case)))?;
    saved?;
    profile.map_or(Ok(()), |file| file.write(&report))?;
    let failed = report.cases.iter().any(|case| case.result == Verdict::Fail);
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn read(path: &Path, cases: &[&str]) -> Result<Deviations> {
    let parsed = || anyhow::Ok(Deviations::parse(&fs::read_to_string(path)?, cases)?);
    parsed().with_context(|| format!("cannot read the deviations in {}", path.display()))
}

struct JsonFile<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> JsonFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        Ok(Self { path, file: File::create(path).with_context(|| cannot_write(path))? })
    }

    fn write(mut self, report: &Report) -> Result<()> {
        let json = serde_json::to_string_pretty(report)? + "\n";
        self.file.write_all(json.as_bytes()).with_context(|| cannot_write(self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to {}", path.display())
}

fn replay(arguments: &Conformance, report: &Report, case: &CaseReport) -> String {
    let flags = [
        ("--backend", Some(report.backend.to_owned())),
        ("--device", arguments.device.clone()),
        ("--gid-index", arguments.gid_index.map(|index| index.to_string())),
        ("--deviations", arguments.deviations.as_ref().map(|path| path.display().to_string())),
        ("--kernels", arguments.kernels.as_ref().map(|path| path.display().to_string())),
        ("--profile", report.profile.clone()),
        ("--seed", case.seed.map(|seed| seed.to_string())),
        ("--filter", Some(case.name.to_owned())),
    ];
    let words = flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?]));
    format!("muslin conformance {}", shell_words::join(words.flatten()))
}
