//! Reading a file that the user names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};

/// Its text, without a byte order mark.
pub(crate) fn read(path: &Path, length_max: u64) -> Result<String> {
    let check = |length| {
        ensure!(length <= length_max, "it is over {length_max} bytes long");
        Ok(())
    };
    let file = File::open(path)?;
    check(file.metadata()?.len())?;
    // A pipe tells no length beforehand.
    let text = io::read_to_string(file.take(length_max + 1))?;
    check(text.len() as u64)?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
