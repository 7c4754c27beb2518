//! What each thread of a block is doing, to tell when a group cannot meet.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::sync::Mutex;

use muslin::backend::{Misuse, Place, ProtocolRule, Suspect};

use super::device::lock;

pub(super) const WARP_SIZE: u32 = 32;
/// A finding lists this many kinds of thread.
const KINDS_MAX: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Warp,
    Block,
}

impl Scope {
    pub(super) fn members(self, thread: u32, block_size: u32) -> Range<u32> {
        let first = thread - thread % WARP_SIZE;
        match self {
            Self::Warp => first..block_size.min(first + WARP_SIZE),
            Self::Block => 0..block_size,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Warp { "warp" } else { "block" })
    }
}

/// What all threads of a group must agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    pub(super) name: &'static str,
    pub(super) scope: Scope,
    pub(super) site: &'static Location<'static>,
    /// A hash.
    pub(super) arguments: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Doing {
    Running,
    Waiting(Call),
    Returned,
}

pub(super) struct Roster {
    block: u32,
    state: Mutex<State>,
}

struct State {
    /// Only the simulator has places.
    threads: Vec<(Doing, Option<Place>)>,
    running: usize,
}

impl Roster {
    pub(super) fn new(block: u32, size: u32) -> Self {
        let threads = vec![(Doing::Running, None); size as usize];
        Self { block, state: Mutex::new(State { running: threads.len(), threads }) }
    }

    /// Notes that a running thread waits or has returned. True if none is left running.
    pub(super) fn stop(&self, thread: u32, doing: Doing, place: Option<Place>) -> bool {
        let mut state = lock(&self.state);
        state.threads[thread as usize] = (doing, place);
        state.running -= 1;
        state.running == 0
    }

    /// Notes that a group has met, so its threads are as good as running.
    pub(super) fn resume(&self, members: Range<u32>) {
        let mut state = lock(&self.state);
        for thread in members {
            let before = std::mem::replace(&mut state.threads[thread as usize].0, Doing::Running);
            state.running += usize::from(before != Doing::Running);
        }
    }
}

impl Suspect for Roster {
    /// Describes the group of the first thread that waits.
    fn misuse(&self) -> Option<Misuse> {
        let threads = &lock(&self.state).threads;
        let (first, call) = (0..).zip(threads).find_map(|(thread, (doing, _))| match doing {
            Doing::Waiting(call) => Some((thread, *call)),
            _ => None,
        })?;
        let members = call.scope.members(first, threads.len() as u32);
        let mut kinds: Vec<(Doing, Option<Place>, Vec<u32>)> = Vec::new();
        for thread in members.clone() {
            let (doing, place) = threads[thread as usize];
            match kinds.iter_mut().find(|(kind, ..)| *kind == doing) {
                Some((.., threads)) => threads.push(thread),
                None => kinds.push((doing, place, vec![thread])),
            }
        }
        kinds.sort_by_key(|(doing, ..)| *doing != Doing::Waiting(call));
        kinds.truncate(KINDS_MAX);

        let others = kinds[1..].iter().map(|(doing, _, threads)| {
            let what = match doing {
                Doing::Running => "never came".to_owned(),
                Doing::Returned => "returned".to_owned(),
                Doing::Waiting(other) if other.site == call.site && other.name == call.name => {
                    let what =
                        if other.scope == call.scope { "other arguments" } else { "another group" };
                    format!("called it with {what}")
                }
                Doing::Waiting(other) => format!("called {} at another place", other.name),
            };
            format!("{} {what}", name(threads))
        });
        let message = format!(
            "in block {}, {} called {} for a {} of {}, but {}",
            self.block,
            name(&kinds[0].2),
            call.name,
            call.scope,
            members.len(),
            others.collect::<Vec<_>>().join(", and "),
        );
        let places = kinds.iter().filter_map(|(doing, place, _)| match doing {
            Doing::Waiting(call) => Some(((*place)?, format!("waits in {}", call.name))),
            _ => None,
        });
        Some(Misuse { rule: ProtocolRule::GroupDiverged, message, places: places.collect() })
    }
}

/// `threads` is sorted, and not empty.
fn name(threads: &[u32]) -> String {
    match *threads {
        [first, .., last] if (last - first) as usize == threads.len() - 1 => {
            format!("threads {first} to {last}")
        }
        [first, _, ..] => format!("thread {first} and {} more", threads.len() - 1),
        _ => format!("thread {}", threads[0]),
    }
}
