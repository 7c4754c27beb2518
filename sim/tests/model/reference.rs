//! What the requests do, one after another, on a perfect wire. It knows nothing of packets.

use std::ops::Range;

use muslin::CompletionStatus;
use proptest::prelude::*;
use proptest_state_machine::ReferenceStateMachine;

use crate::script::{self, Flaw, MESSAGE_MAX, REGION_LENGTH, Request, Setup, Step, Verb};

#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) setup: Setup,
    pub(crate) lanes: Vec<Lane>,
    /// The most retries that all faults so far can cost.
    pub(crate) strain: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lane {
    /// A request's id is its index, and so is a receive's.
    pub(crate) requests: Vec<Request>,
    pub(crate) capacities: Vec<usize>,
}

impl ReferenceStateMachine for Reference {
    type State = Self;
    type Transition = Step;

    fn init_state() -> BoxedStrategy<Self> {
        let start =
            |setup: Setup| Self { lanes: vec![Lane::default(); setup.lanes], setup, strain: 0 };
        script::setup().prop_map(start).boxed()
    }

    fn transitions(state: &Self) -> BoxedStrategy<Step> {
        script::step(state.lanes.len()).boxed()
    }

    fn preconditions(state: &Self, step: &Step) -> bool {
        match step {
            Step::Post { lane, request } => state.lanes.get(*lane).is_some_and(|lane| {
                !(state.setup.relaxed && lane.has_unordered_write_under(request))
            }),
            Step::Receive { lane, .. } => *lane < state.lanes.len(),
            _ => true,
        }
    }

    fn apply(mut state: Self, step: &Step) -> Self {
        state.take(step);
        state
    }
}

impl Reference {
    pub(crate) fn take(&mut self, step: &Step) {
        match *step {
            Step::Post { lane, request } => self.lanes[lane].requests.push(request),
            Step::Receive { lane, capacity } => self.lanes[lane].capacities.push(capacity),
            Step::Inject { strain, .. } => self.strain += strain,
            Step::Heal | Step::Run(_) => {}
        }
    }

    /// A step that some lane needs before it can finish: a receive, or a signalled last request.
    /// One receive is to spare, for a message that runs twice to take.
    pub(crate) fn closing_step(&self) -> Option<Step> {
        self.lanes.iter().enumerate().find_map(|(index, lane)| {
            if lane.capacities.len() <= lane.receives_taken_by(lane.requests.len()) {
                return Some(Step::Receive { lane: index, capacity: MESSAGE_MAX });
            }
            let is_open = lane.requests.last().is_some_and(|last| last.unsignaled);
            is_open.then(|| Step::Post { lane: index, request: Request::default() })
        })
    }
}

impl Lane {
    /// How many receives the first `count` requests take.
    pub(crate) fn receives_taken_by(&self, count: usize) -> usize {
        self.requests[..count].iter().filter(|request| request.verb.takes_receive()).count()
    }

    /// The error that a request ends with if all goes well until then.
    pub(crate) fn error_of(&self, id: usize) -> Option<CompletionStatus> {
        let request = &self.requests[id];
        // The keys and address of an empty message go unchecked.
        match request.flaw.filter(|_| request.length > 0) {
            Some(Flaw::BadLocalKey) => Some(CompletionStatus::LocalProtection),
            Some(Flaw::Misaligned) => Some(CompletionStatus::RemoteInvalidRequest),
            Some(_) => Some(CompletionStatus::RemoteAccess),
            None if request.verb.sends() => {
                let capacity = self.capacities.get(self.receives_taken_by(id))?;
                (request.length > *capacity).then_some(CompletionStatus::RemoteInvalidRequest)
            }
            None => None,
        }
    }

    /// Whether the far end can run it. A bad key for a result is found only afterwards.
    pub(crate) fn can_run(&self, id: usize) -> bool {
        let request = &self.requests[id];
        self.error_of(id).is_none()
            || request.verb.fetches() && request.flaw == Some(Flaw::BadLocalKey)
    }

    /// The far region before each request, up to the first that cannot run, or after the last.
    pub(crate) fn history(&self) -> Vec<Vec<u8>> {
        let mut history = vec![first_contents()];
        for (id, request) in self.requests.iter().enumerate().take_while(|it| self.can_run(it.0)) {
            let mut region = history[id].clone();
            let bytes = &mut region[request.range()];
            let mut update = |new: &dyn Fn(u64) -> u64| {
                let old = u64::from_ne_bytes(bytes[..].try_into().unwrap());
                bytes.copy_from_slice(&new(old).to_ne_bytes());
            };
            match request.verb {
                Verb::FetchAdd(add) => update(&|old| old.wrapping_add(add)),
                Verb::CompareSwap { compare, swap } => {
                    update(&|old| if old == compare { swap } else { old });
                }
                verb if verb.writes() => bytes.copy_from_slice(&message(id, request.length)),
                _ => {}
            }
            history.push(region);
        }
        history
    }

    /// With relaxed ordering, only a receive, a read or an atomic puts earlier writes in memory.
    /// Two writes to one byte with none between them have no single outcome.
    fn has_unordered_write_under(&self, next: &Request) -> bool {
        let mut unordered = self.requests.iter().rev().take_while(|it| it.verb == Verb::Write);
        let Range { start, end } = next.range();
        next.verb.writes() && unordered.any(|it| it.offset < end && start < it.range().end)
    }
}

impl Request {
    pub(crate) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.length
    }
}

/// The bytes that a request carries. They differ by request, and by packet.
pub(crate) fn message(id: usize, length: usize) -> Vec<u8> {
    (0..length).map(|at| ((at + 37 * id + 100) % 251) as u8).collect()
}

/// The words that atomics use start at 0, and the rest shows a read from the wrong place.
pub(crate) fn first_contents() -> Vec<u8> {
    static CONTENTS: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        (0..REGION_LENGTH).map(|at| if at < 24 { 0 } else { (at % 241) as u8 }).collect()
    });
    CONTENTS.clone()
}
