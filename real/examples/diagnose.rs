//! Says whether this process can use RDMA, and if not, why.

use std::process::ExitCode;

use muslin::log::Level;
use muslin::prelude::*;
use muslin::{Access, ErrorKind};
use muslin_real::RealHost;

const MEBIBYTE: usize = 1 << 20;

fn main() -> ExitCode {
    let host = RealHost::new();
    // The log would only repeat the error.
    let _quiet = host.log().capture(Level::Error);
    match register_a_mebibyte(&host) {
        Ok(device) => {
            println!("Ready: registered 1 MiB on {device}");
            ExitCode::SUCCESS
        }
        Err((kind, message)) => {
            println!("{kind:?}: {message}");
            ExitCode::FAILURE
        }
    }
}

fn register_a_mebibyte(host: &RealHost) -> Result<String, (ErrorKind, String)> {
    let context = host.open_default_device().map_err(|e| (e.kind(), e.to_string()))?;
    let domain = context.create_protection_domain().map_err(|e| (e.kind(), e.to_string()))?;
    domain.register(MEBIBYTE, Access::LOCAL_WRITE).map_err(|e| (e.kind(), e.to_string()))?;
    Ok(context.name().to_owned())
}
