//! The bridge to the `log` crate, in both directions.

use std::fmt;

use super::{Level, Log};

const TARGET: &str = "muslin";

/// Marks a forwarded record, so that it does not come round again when both directions are on.
const FORWARDED_FROM: &str = module_path!();

pub(super) fn forward(level: Level, file: &str, line: u32, message: fmt::Arguments<'_>) {
    let level = match level {
        Level::Fatal | Level::Error => log::Level::Error,
        Level::Warn => log::Level::Warn,
        Level::Diag | Level::Info => log::Level::Info,
        Level::Debug => log::Level::Debug,
        _ => log::Level::Trace,
    };
    if level <= log::max_level() {
        log::logger().log(
            &log::Record::builder()
                .level(level)
                .target(TARGET)
                .module_path_static(Some(FORWARDED_FROM))
                .file(Some(file))
                .line(Some(line))
                .args(message)
                .build(),
        );
    }
}

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        if record.module_path() == Some(FORWARDED_FROM) {
            return;
        }
        let level = match record.level() {
            log::Level::Error => Level::Error,
            log::Level::Warn => Level::Warn,
            log::Level::Info => Level::Info,
            log::Level::Debug => Level::Debug,
            log::Level::Trace => Level::Trace,
        };
        let file = record.file().unwrap_or(record.target());
        self.deliver(None, level, file, record.line().unwrap_or(0), *record.args());
    }

    fn flush(&self) {}
}
