//! A program on which the two sides differ, and how that is shown.

use std::fmt;

use super::Trace;
use super::program::Program;
use super::trace::Contents;

/// A program, with what each side did.
#[derive(Clone, Debug)]
pub struct Difference {
    pub(super) program: Program,
    pub(super) expected: Trace,
    pub(super) seen: Trace,
}

impl Difference {
    /// How many steps it takes to show.
    pub fn steps(&self) -> usize {
        self.seen.steps.len()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  With {}:", self.program.setup)?;
        let results = self.expected.steps.iter().zip(&self.seen.steps);
        for (index, (step, (expected, seen))) in self.program.steps.iter().zip(results).enumerate()
        {
            writeln!(f, "  {}. {step}", index + 1)?;
            if expected == seen {
                writeln!(f, "       both:      {seen}")?;
            } else {
                writeln!(f, "       simulator: {expected}\n       device:    {seen}")?;
            }
        }
        self.expected
            .memory
            .iter()
            .zip(&self.seen.memory)
            .try_for_each(|(expected, seen)| memory(f, expected, seen))
    }
}

fn memory(f: &mut fmt::Formatter<'_>, expected: &Contents, seen: &Contents) -> fmt::Result {
    let mut unlike =
        (0..seen.bytes.len()).filter(|at| expected.bytes.get(*at) != seen.bytes.get(*at));
    let Some(first) = unlike.next() else { return Ok(()) };
    let count = 1 + unlike.count();
    writeln!(
        f,
        "  Then {count} bytes differ in {:?}'s {}, from byte {first}:",
        seen.end, seen.memory
    )?;
    for (side, contents) in [("simulator:", expected), ("device:", seen)] {
        let start: Vec<_> = contents.bytes.iter().skip(first).take(count.min(8)).collect();
        writeln!(f, "       {side:<10} {start:02x?}")?;
    }
    Ok(())
}
