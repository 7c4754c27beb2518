//! The arguments of `muslin report`.

use std::path::PathBuf;

use clap::Args;

const EPILOGUE: &str = "\
Exit status with one report: that of its run.
With two: 0 no case changed; 1 one did; 2 a file cannot be used.";

#[derive(Args)]
#[command(after_help = EPILOGUE)]
pub(crate) struct Reports {
    /// What `muslin conformance --json` wrote
    #[arg(value_name = "REPORT.json")]
    pub(crate) first: PathBuf,
    /// A later report, or another device's
    #[arg(value_name = "OTHER.json")]
    pub(crate) second: Option<PathBuf>,
    /// Also write it to FILE as one web page
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}
