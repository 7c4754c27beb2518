//! The layout of a line: UCX's long host format, from its `src/ucs/debug/log.c`.

use std::fmt::Write;
use std::time::Duration;

use super::Level;

/// Kept as in UCX, so that tools written for its logs read these too.
const COMPONENT: &str = "UCX";

/// When and by whom a line was written.
#[derive(Clone, Copy, Debug)]
pub struct Stamp<'a> {
    /// Since the Unix epoch.
    pub time: Duration,
    /// The host's name.
    pub host: &'a str,
    /// The process.
    pub pid: u32,
    /// Counts from 0 in the order in which a host's threads first log.
    pub thread: u32,
}

/// Lays out `message`, with the prefix on each of its lines.
pub(super) fn format(
    stamp: Stamp<'_>,
    file: &str,
    line: u32,
    level: Level,
    message: &str,
) -> String {
    let Stamp { time, host, pid, thread } = stamp;
    let (seconds, micros) = (time.as_secs(), time.subsec_micros());
    let host = host.split('.').next().unwrap_or(host);
    let file = file.rsplit(['/', '\\']).next().unwrap_or(file);
    let mut text = String::new();
    for part in message.lines().chain(message.is_empty().then_some("")) {
        // Writing to a string cannot fail.
        let _ = writeln!(
            text,
            "[{seconds}.{micros:06}] [{host}:{pid:<5}:{thread}] {file:>17}:{line:<4} \
             {COMPONENT:<4} {level:<5} {part}"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp<'static> = Stamp {
        time: Duration::new(1_700_000_000, 42_999),
        host: "node1.example.org",
        pid: 4711,
        thread: 0,
    };

    // The expected lines are what printf makes of UCX's format string.
    #[test]
    fn a_line_has_the_layout_of_ucx() {
        assert_eq!(
            format(STAMP, "src/ucp/ucp_device.c", 88, Level::Error, "example text"),
            "[1700000000.000042] [node1:4711 :0]      ucp_device.c:88   UCX  ERROR example text\n"
        );
    }

    #[test]
    fn long_fields_shift_the_rest_and_are_not_cut() {
        let stamp = Stamp { pid: 1_234_567, ..STAMP };
        assert_eq!(
            format(stamp, "a_very_long_file_name.rs", 12345, Level::Warn, "x"),
            "[1700000000.000042] [node1:1234567:0] a_very_long_file_name.rs:12345 UCX  WARN  x\n"
        );
    }

    #[test]
    fn an_empty_message_is_still_a_line() {
        assert_eq!(format(STAMP, "a.rs", 1, Level::Info, "").lines().count(), 1);
    }
}
