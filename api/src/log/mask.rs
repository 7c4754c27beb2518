//! Hides what differs between runs and back ends, for snapshots.

use std::sync::LazyLock;

use regex_lite::Regex;

static RULES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"(?m)^\[\d+\.\d{6}\] \[.*?:\d+ *:\w+\]", "[TIME] [HOST:PID:THREAD]"),
        (r"\bdevice=[^\s,)]*", "device=DEVICE"),
        (r"\b((?:dest_)?qp)=0x[0-9a-f]+", "$1=QP"),
        (r"\b([lr]key)=0x[0-9a-f]+", "$1=KEY"),
    ]
    .map(|(pattern, mask)| (Regex::new(pattern).expect("the patterns are valid"), mask))
});

/// Replaces time, host, pid, thread, device names, queue-pair numbers and keys with fixed words,
/// so that one snapshot holds on every back end.
///
/// Your own lines are masked too where they write `device=`, `qp=`, `lkey=` or `rkey=`. A log
/// from the simulator alone needs no mask.
///
/// ```
/// let line = "[1700000000.000042] [node1:4711 :0] a.rs:8 UCX  INFO  device=rxe0 qp=0x11 up";
/// assert_eq!(
///     muslin::log::mask(line),
///     "[TIME] [HOST:PID:THREAD] a.rs:8 UCX  INFO  device=DEVICE qp=QP up",
/// );
/// ```
pub fn mask(text: &str) -> String {
    RULES.iter().fold(text.to_owned(), |text, (pattern, mask)| {
        pattern.replace_all(&text, *mask).into_owned()
    })
}
