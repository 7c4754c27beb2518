//! The bridge to the `log` crate. A process has one logger, so all tests here share it.

use std::cell::RefCell;
use std::sync::Once;
use std::time::Duration;

use muslin::backend::{Origin, Stamp};
use muslin::log::{Level, Log};

/// What the logger does with the records of this thread's test.
#[derive(Default)]
struct Listener {
    records: Vec<String>,
    pass_to: Option<Log>,
}

thread_local!(static LISTENER: RefCell<Listener> = RefCell::default());

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let place = format!("{}:{}", record.file().unwrap(), record.line().unwrap());
        let text = format!("{} {} {place} {}", record.level(), record.target(), record.args());
        LISTENER.with_borrow_mut(|listener| {
            listener.records.push(text);
            listener.pass_to.iter().for_each(|log| log.log(record));
        });
    }

    fn flush(&self) {}
}

struct Fixed;

impl Origin for Fixed {
    fn stamp(&self) -> Stamp<'_> {
        Stamp { time: Duration::from_secs(7), host: "node1", pid: 4711, thread: 0 }
    }
}

fn new_log() -> Log {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
    });
    LISTENER.take();
    Log::new(Fixed, None)
}

fn receive_records(log: &Log) {
    LISTENER.with_borrow_mut(|listener| listener.pass_to = Some(log.clone()));
}

#[test]
fn a_record_becomes_a_line_at_its_own_place_and_level() {
    let log = new_log();
    receive_records(&log);
    let capture = log.capture(Level::Info);
    let line = line!() + 1;
    log::warn!("{} retries", 3);
    log::debug!("too fine to show");
    let expected =
        format!("[7.000000] [node1:4711 :0]     log_bridge.rs:{line:<4} UCX  WARN  3 retries\n");
    assert_eq!(capture.text(), expected);
}

#[test]
fn each_level_of_the_log_crate_keeps_its_name() {
    let log = new_log();
    receive_records(&log);
    for level in log::Level::iter() {
        let capture = log.capture(Level::Poll);
        log::log!(level, "text");
        assert!(capture.text().ends_with(&format!("UCX  {level:<5} text\n")), "{}", capture.text());
    }
}

#[test]
fn a_line_becomes_a_record_only_once_it_is_forwarded() {
    let log = new_log();
    log.write(Level::Info, format_args!("before"));
    log.forward_to_log_crate();
    let line = line!() + 1;
    log.write(Level::Info, format_args!("after"));
    assert_eq!(LISTENER.take().records, [format!("INFO muslin {}:{line} after", file!())]);
}

#[test]
fn twelve_levels_fold_into_five() {
    let log = new_log();
    log.forward_to_log_crate();
    Level::ALL.iter().for_each(|&level| log.write(level, format_args!("")));
    let records = LISTENER.take().records;
    let levels: Vec<_> = records.iter().map(|record| record.split(' ').next().unwrap()).collect();
    assert_eq!(levels[..6], ["ERROR", "ERROR", "WARN", "INFO", "INFO", "DEBUG"]);
    assert_eq!(levels[6..], ["TRACE"; 6]);
}

#[test]
fn with_both_directions_on_nothing_comes_round_again() {
    let log = new_log();
    receive_records(&log);
    log.forward_to_log_crate();
    let capture = log.capture(Level::Info);
    log.write(Level::Info, format_args!("a line"));
    log::info!("a record");
    assert_eq!((capture.text().lines().count(), LISTENER.take().records.len()), (2, 2));
}
