//! Shows a run as it goes: a bar on a terminal, and otherwise a line for each case.

use std::io::{self, IsTerminal};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use muslin_conformance::{CaseReport, Verdict};

use crate::output::print;

pub(super) struct Progress(ProgressBar);

impl Progress {
    pub(super) fn new(cases: usize) -> Self {
        if !io::stdout().is_terminal() {
            return Self(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")
            .expect("the template is valid");
        Self(ProgressBar::new(cases as u64).with_style(style))
    }

    pub(super) fn starts(&self, case: &'static str) {
        self.0.set_message(case);
    }

    pub(super) fn ended(&self, case: &CaseReport) -> Result<()> {
        self.0.inc(1);
        if self.0.is_hidden() || case.result == Verdict::Fail {
            self.0.suspend(|| print(format_args!("{:<9} {}\n", case.result, case.name)))?;
        }
        Ok(())
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
