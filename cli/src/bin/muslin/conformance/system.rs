//! What a report says about the machine, from `/proc` and `/sys`.

use std::fs;
use std::path::Path;

use muslin_conformance::System;

pub(super) fn around(device: &str) -> System {
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".into());
    System {
        host: known(line("/proc/sys/kernel/hostname")),
        kernel: known(line("/proc/sys/kernel/osrelease")),
        driver: known(driver(&Path::new("/sys/class/infiniband").join(device))),
        muslin: env!("CARGO_PKG_VERSION").into(),
    }
}

fn driver(device: &Path) -> Option<String> {
    let Ok(driver) = device.join("device/driver").canonicalize() else {
        // A software device sits on no bus, and its driver describes it by its own name.
        return line(device.join("node_desc"));
    };
    let name = driver.file_name()?.display();
    let version = line(driver.join("module/version"));
    Some(version.map_or(name.to_string(), |version| format!("{name} {version}")))
}

fn line(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}
