//! UCX's log levels.

use std::fmt;
use std::str::FromStr;

macro_rules! levels {
    ($($level:ident, $name:literal, $meaning:literal;)+) => {
        /// How severe a line is. A level sorts before those that are less severe.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Level {
            $(#[doc = concat!("`", $name, "`: ", $meaning, ".")] $level,)+
        }

        impl Level {
            /// Every level, most severe first.
            pub const ALL: &'static [Self] = &[$(Self::$level),+];

            /// The name that a line shows.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$level => $name,)+
                }
            }
        }
    };
}

levels! {
    Fatal, "FATAL", "the program cannot go on";
    Error, "ERROR", "a call failed";
    Warn, "WARN", "something looks wrong";
    Diag, "DIAG", "something was handled, but may explain a later problem";
    Info, "INFO", "information";
    Debug, "DEBUG", "control calls";
    Trace, "TRACE", "finer detail";
    Request, "REQ", "single requests";
    Data, "DATA", "data sent and received";
    Async, "ASYNC", "asynchronous progress";
    Function, "FUNC", "function calls";
    Poll, "POLL", "polling";
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes a level's name in any case.
impl FromStr for Level {
    type Err = ParseLevelError;

    fn from_str(text: &str) -> Result<Self, ParseLevelError> {
        let named = |level: &Self| level.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.iter().copied().find(named).ok_or_else(|| ParseLevelError(text.to_owned()))
    }
}

/// The text names no log level.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a log level; use one of {names}", names = level_names())]
pub struct ParseLevelError(String);

fn level_names() -> String {
    let names: Vec<_> = Level::ALL.iter().map(|level| level.name().to_lowercase()).collect();
    names.join(", ")
}
