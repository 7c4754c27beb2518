//! A zoo of sixteen RDMA and GPU programs, each with one bug and a twin that has the fix.
//!
//! The property-test runner must find each bug with no hint, and pass each twin. To learn how such
//! a test is written, read any file of `programs/`.
//!
//! ```sh
//! cargo run --release --example zoo -- --out DIR
//! ```

mod catalog;
mod programs;
mod score;
mod support;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use clap::Parser;

use catalog::Program;
use score::{RUNS_MAX, Score};
use support::{Result, Variant};

/// With fewer, a kind of fault may well never fire.
const TWIN_RUNS_MIN: u64 = 100;

/// Finds the bug in each of sixteen RDMA and GPU programs, and checks each one's correct twin.
///
/// Exit status: 0 all well; 1 a program fell short; 2 there is no verdict.
#[derive(Parser)]
struct Arguments {
    /// The folder for zoo.json, and for each failure's report and traces.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How many runs each twin must pass.
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(TWIN_RUNS_MIN..))]
    twin_runs: u64,
    /// Only the programs whose name contains this.
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether every program met the bar.
fn run(Arguments { out, twin_runs, filter }: &Arguments) -> Result<bool> {
    let filter = filter.as_deref().unwrap_or_default();
    let mut programs = catalog::programs();
    programs.retain(|program| program.name.contains(filter));
    if programs.is_empty() {
        return Err(format!("no program has {filter:?} in its name").into());
    }
    fs::create_dir_all(out).map_err(|why| format!("cannot create {}: {why}", out.display()))?;
    if let Some(variable) = steering_variable() {
        replay(&programs, out);
        return Err(format!("{variable} chose the runs, so there is no verdict").into());
    }

    println!("{:18}{:>6}{:>6}{:>8}{:>11}  twin", "program", "found", "runs", "faults", "twin runs");
    let mut scores = Vec::new();
    for program in &programs {
        let score = Score::of(program, *twin_runs, out)?;
        let Score { name, runs, faults, twin_runs, .. } = score;
        let found = if score.found { "yes" } else { "NO" };
        let twin = if score.twin_clean { "clean" } else { "NOT CLEAN" };
        println!("{name:18}{found:>6}{runs:>6}{faults:>8}{twin_runs:>11}  {twin}");
        scores.push(score);
    }
    fs::write(out.join("zoo.json"), serde_json::to_string_pretty(&scores)? + "\n")?;
    println!("\nThe reports, the traces and zoo.json are in {}", out.display());

    for Score { name, shortfalls, .. } in &scores {
        shortfalls.iter().for_each(|shortfall| eprintln!("\n{name}: {shortfall}"));
    }
    Ok(scores.iter().all(|score| score.shortfalls.is_empty()))
}

/// A variable that is set, and that overrides how many runs are made.
fn steering_variable() -> Option<&'static str> {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    ["MUSLIN_SEEDS", "MUSLIN_BUDGET"].into_iter().find(is_set)
}

/// Prints the failures under the environment's seeds, as a report's replay command asks.
fn replay(programs: &[Program], out: &Path) {
    for program in programs {
        for variant in [Variant::Buggy, Variant::Fixed] {
            if let Err(error) = program.check(variant, 0..RUNS_MAX, out) {
                println!("{error}");
            }
        }
    }
}
