//! `muslin devices`.

use anyhow::{Result, anyhow, ensure};
use muslin::prelude::*;
use muslin_conformance::{DeviceSummary, Stage};

use crate::output::print;

/// Shows every device that opens, and then fails if one did not.
pub(crate) fn run(stage: &impl Stage<Host: Backend>) -> Result<()> {
    let mut errors = Vec::new();
    for device in stage.visit(survey).map_err(|breakdown| anyhow!(breakdown))?? {
        match device {
            Ok(device) => print(device)?,
            Err(error) => errors.push(error.to_string()),
        }
    }
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

fn survey<B: Backend>(host: &B) -> Result<Vec<Result<DeviceSummary>>> {
    let devices = host.devices()?;
    if devices.is_empty() {
        // Its error says why there may be none, and what to do.
        host.open_default_device()?;
    }
    Ok(devices.iter().map(|device| Ok(DeviceSummary::query::<B>(&device.open()?)?)).collect())
}
