//! What a process has mapped, which decides what it may register.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

/// Whether all of `range` can be read, and written too if `to_write`. No page is touched.
pub(crate) fn covers(pid: u32, range: Range<u64>, to_write: bool) -> io::Result<bool> {
    let mut next = range.start;
    for line in BufReader::new(File::open(format!("/proc/{pid}/maps"))?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let (mapped, rights) = parse(&line).ok_or(io::ErrorKind::InvalidData)?;
        if mapped.end <= next {
            continue;
        }
        if mapped.start > next || !rights.starts_with(if to_write { "rw" } else { "r" }) {
            return Ok(false);
        }
        next = mapped.end;
        if next >= range.end {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let (range, rights) = line.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, rights))
}
