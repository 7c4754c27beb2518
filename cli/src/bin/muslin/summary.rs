//! A report as text: what ran, each case that was no pass, and the counts by group.

use std::fmt::{self, Display, Formatter};

use muslin_conformance::{CaseReport, Report, Verdict};

const COLUMNS: [Verdict; 5] =
    [Verdict::Pass, Verdict::Fail, Verdict::Skip, Verdict::Deviation, Verdict::Differs];

pub(crate) fn heading(report: &Report, cases: usize) -> impl Display {
    fmt::from_fn(move |f| {
        let noun = if cases == 1 { "case" } else { "cases" };
        write!(f, "Running {cases} {noun} on {} ({})", report.device.name, report.backend)?;
        if let Some((gpu, nic)) = report.gpu.as_ref().zip(report.nic) {
            write!(f, ", a {nic} NIC, with kernels on {gpu}")?;
        }
        if let Some(profile) = &report.profile {
            write!(f, ", profile {profile}")?;
        }
        match report.first_seed.zip(report.last_seed) {
            Some((first, last)) if first == last => write!(f, ", seed {first}")?,
            Some((first, last)) => write!(f, ", seeds {first} to {last}")?,
            None => {}
        }
        if let Some(device) = &report.deviations {
            write!(f, ", with the known deviations of {device}")?;
        }
        writeln!(f)
    })
}

/// `replay` gives the command that runs a case again.
pub(crate) fn summary(report: &Report, replay: impl Fn(&CaseReport) -> String) -> impl Display {
    let judged = |verdict| report.cases.iter().filter(move |case| case.result == verdict);
    fmt::from_fn(move |f| {
        for (verdict, title) in [
            (Verdict::Skip, "Skipped"),
            (Verdict::Deviation, "Known deviations"),
            (Verdict::Differs, "Differences from unverified rules"),
        ] {
            if judged(verdict).next().is_some() {
                writeln!(f, "\n{title}:")?;
            }
            for case in judged(verdict) {
                writeln!(f, "  {}\n      {}", case.name, case.reason)?;
            }
        }
        for case in judged(Verdict::Fail) {
            writeln!(f, "\nFAILED {}\n{case}  replay    {}", case.name, replay(case))?;
        }
        table(f, &report.cases)?;
        let verdict = if judged(Verdict::Fail).next().is_some() { "FAILED" } else { "OK" };
        let (passed, total) = (judged(Verdict::Pass).count(), report.cases.len());
        writeln!(f, "\n{verdict}: {passed} of {total} passed")
    })
}

fn table(f: &mut Formatter<'_>, cases: &[CaseReport]) -> fmt::Result {
    write!(f, "\n{:<12}", "group")?;
    COLUMNS.iter().try_for_each(|verdict| write!(f, "{verdict:>10}"))?;
    let groups =
        cases.chunk_by(|a, b| a.group() == b.group()).map(|group| (group[0].group(), group));
    for (name, cases) in groups.chain([("total", cases)]) {
        write!(f, "\n{name:<12}")?;
        for verdict in COLUMNS {
            write!(f, "{:>10}", cases.iter().filter(|case| case.result == verdict).count())?;
        }
    }
    writeln!(f)
}
