//! The rules on queues and connections, and what polling teaches.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use muslin::{CompletionQueueId, CompletionStatus, Operation, QueuePairState, RemoteAddress, Sge};

use super::knowledge::{Facts, Position};
use super::request::{Request, Running, Tag};
use super::shadow::{Claim, overlap};
use super::{Checker, Finding, Rule};
use crate::observe::Pair;
use crate::queue_pair::SendWork;
use crate::{Caller, QueueId, QueuePairId, Span};

/// The checker's view of a queue pair.
pub(super) struct Connection {
    pub(super) pair: Pair,
    pub(super) serial: u32,
    pub(super) state: QueuePairState,
    /// Replaced when the queue pair stops, so that it speaks of one connection only.
    pub(super) running: Running,
    pub(super) peer: Option<QueuePairId>,
    pub(super) mtu: u32,
    /// The call that gave it its peer, and how many such calls there have been.
    pub(super) aimed_by: Option<Caller>,
    pub(super) readied: u32,
    /// The first queue pair to be aimed at it since its reset: its serial number and `readied`.
    pub(super) answered: Option<(u32, u32)>,
    pub(super) has_posted: bool,
    /// A region that went under one of its requests. It is a mistake only if the program goes on.
    pub(super) suspicion: Option<Finding>,
    send_completions: QueueId,
    signal_all: bool,
    posted: u64,
    /// Requests that hold a slot, oldest first.
    pub(super) unreaped: VecDeque<Rc<Request>>,
    /// Reads and atomics since the last fence.
    unfenced: VecDeque<Fetch>,
}

struct Fetch {
    request: Rc<Request>,
    local: Vec<Sge>,
    remote: Range<u64>,
}

/// The checker's view of a completion queue.
pub(super) struct Queue {
    pub(super) name: CompletionQueueId,
    pub(super) capacity: u32,
    pub(super) created_by: Option<Caller>,
    /// Signalled sends that have not been polled. All of them may complete at once.
    pub(super) promised: u32,
}

impl Connection {
    pub(super) fn new(
        pair: Pair,
        serial: u32,
        send_completions: QueueId,
        signal_all: bool,
    ) -> Self {
        Self {
            pair,
            serial,
            state: QueuePairState::Reset,
            running: Rc::new(Cell::new(true)),
            peer: None,
            mtu: 0,
            aimed_by: None,
            readied: 0,
            answered: None,
            has_posted: false,
            suspicion: None,
            send_completions,
            signal_all,
            posted: 0,
            unreaped: VecDeque::new(),
            unfenced: VecDeque::new(),
        }
    }

    fn missing_fence(&mut self, request: &Request, work: &SendWork) -> Option<Finding> {
        if work.fenced {
            self.unfenced.clear();
        }
        while self.unfenced.pop_front_if(|fetch| fetch.request.reaped.get()).is_some() {}
        let target = remote_range(work).filter(|_| !matches!(work.operation, Operation::Read(_)));
        let sources = if work.operation.fetches() { &[] } else { work.entries() };
        self.unfenced.iter().filter(|fetch| !fetch.request.acquired.get()).find_map(|fetch| {
            let (kind, earlier) = (request.kind(), fetch.request.kind());
            let both_atomic = request.is_atomic() && fetch.request.is_atomic();
            let fills = |source: &Sge| fetch.local.iter().any(|into| overlap(&range_of(into), &range_of(source)));
            let message = if sources.iter().any(fills) {
                format!("a {kind} may gather its bytes before the {earlier} ahead of it has filled them")
            } else if !both_atomic && target.as_ref().is_some_and(|(_, range)| overlap(range, &fetch.remote)) {
                format!("a {kind} may change the peer's bytes before the {earlier} ahead of it has fetched them")
            } else {
                return None;
            };
            let finding = Finding::new(Rule::MissingFence, message).at(request.caller, request.role());
            Some(finding.at(fetch.request.caller, fetch.request.role()))
        })
    }
}

impl Checker {
    /// Makes the note that travels with a request which is about to be queued.
    pub(crate) fn tag(&mut self, caller: Option<Caller>, id: QueuePairId, work: &SendWork) -> Tag {
        let Some(connection) = self.connections.get_mut(id) else { return Tag::default() };
        connection.posted += 1;
        Tag(Some(Rc::new(Request {
            pair: connection.serial,
            sequence: connection.posted,
            queue_pair: id,
            number: connection.pair.number,
            operation: work.operation,
            length: work.length,
            signaled: work.signaled || connection.signal_all,
            caller,
            carried: RefCell::new(self.knowledge.clone()),
            fetched: RefCell::default(),
            outcome: Cell::new(None),
            reaped: Cell::new(false),
            placed: Cell::new(0),
            acquired: Cell::new(false),
            target_deregistered: Cell::new(None),
        })))
    }

    pub(super) fn on_posted(&mut self, id: QueuePairId, work: &SendWork, request: &Rc<Request>) {
        let connection = &mut self.connections[id];
        connection.unreaped.push_back(Rc::clone(request));
        let (queue, is_live) =
            (connection.send_completions, connection.state != QueuePairState::Error);
        if request.signaled {
            self.promise_completion(queue, request);
        }
        if !is_live {
            return;
        }
        self.claim_memory(id, work, request);
        self.check_peer_is_ready(id, request);

        let connection = &mut self.connections[id];
        let (suspicion, missing_fence) =
            (connection.suspicion.take(), connection.missing_fence(request, work));
        if let Some((_, remote)) = remote_range(work).filter(|_| work.operation.fetches()) {
            let local = work.entries().to_vec();
            connection.unfenced.push_back(Fetch { request: Rc::clone(request), local, remote });
        }
        self.report_if(suspicion);
        self.report_if(missing_fence);
    }

    fn claim_memory(&mut self, id: QueuePairId, work: &SendWork, request: &Rc<Request>) {
        let connection = &self.connections[id];
        let mut claim = |nic, key, range: Range<u64>, responder| {
            let span = Span { nic, key, address: range.start, length: 0 };
            if let Some(shadow) = self.regions.get_mut(&span.region()) {
                shadow.claim(Claim { range, request: Rc::clone(request), responder });
            }
        };
        for entry in work.entries() {
            claim(connection.pair.nic, entry.key.0, range_of(entry), None);
        }
        if let Some((start, range)) = remote_range(work)
            && let Some(peer) = connection.peer.and_then(|peer| self.connections.get(peer))
            && peer.peer == Some(id)
        {
            claim(peer.pair.nic, start.key.0, range, Some(Rc::clone(&peer.running)));
        }
    }

    fn promise_completion(&mut self, id: QueueId, request: &Request) {
        let queue = &mut self.queues[id];
        queue.promised += 1;
        if queue.promised == queue.capacity + 1 {
            let Queue { name, capacity, promised, created_by } = *queue;
            let message = format!(
                "{promised} signalled requests are outstanding on cq={}, which holds {capacity}",
                name.0
            );
            let finding = Finding::new(Rule::CqOverrun, message).at(request.caller, request.role());
            self.report(finding.at(created_by, "creates the queue"));
        }
    }

    pub(super) fn on_overrun(&mut self, id: QueueId) {
        let Queue { name, capacity, created_by, promised } = self.queues[id];
        // With more promised than it holds, it has been reported already.
        if promised <= capacity {
            let message =
                format!("cq={} overran its {capacity} entries, and a completion was lost", name.0);
            self.report(Finding::new(Rule::CqOverrun, message).at(created_by, "creates the queue"));
        }
    }

    pub(super) fn on_send_queue_full(&mut self, caller: Option<Caller>, id: QueuePairId) {
        let connection = &self.connections[id];
        let will_complete = |request: &Rc<Request>| {
            request.signaled
                || request.outcome.get().is_some_and(|status| status != CompletionStatus::Success)
        };
        if let Some(last) = connection.unreaped.back()
            && !connection.unreaped.iter().any(will_complete)
        {
            let (count, number) = (connection.unreaped.len(), connection.pair.number);
            let message = format!(
                "all {count} slots of qp={number} hold unsignalled requests, so none can ever be freed"
            );
            let finding = Finding::new(Rule::SendQueueStuck, message).at(caller, "is refused");
            self.report(finding.at(last.caller, "posts the last of them"));
        }
    }

    /// A send's completion speaks for every request up to it.
    pub(super) fn on_polled_send(&mut self, id: QueuePairId, polled: &Request) {
        let connection = &mut self.connections[id];
        let mut facts = Facts { completed: polled.sequence, ..Facts::default() };
        while let Some(request) =
            connection.unreaped.pop_front_if(|oldest| oldest.sequence <= polled.sequence)
        {
            request.reaped.set(true);
            self.queues[connection.send_completions].promised -= u32::from(request.signaled);
            if request.outcome.get() == Some(CompletionStatus::Success) {
                facts.landed = Position::after(request.sequence);
                if request.operation.fetches() {
                    facts.flushed = request.sequence;
                    self.knowledge.join(&request.fetched.borrow());
                }
            }
        }
        self.knowledge.learn(connection.serial, facts);
        let suspicion = connection.suspicion.take();
        self.report_if(suspicion);
    }

    /// A receive's completion makes its message, and all before it, visible.
    pub(super) fn on_polled_receive(&mut self, message: &Request) {
        self.knowledge.join(&message.carried.borrow());
        self.knowledge.learn(message.pair, Facts { flushed: message.sequence, ..Facts::default() });
    }

    /// A reset or a destroy drops all requests, with no completions.
    pub(super) fn discard_requests(&mut self, id: QueuePairId) {
        let connection = &mut self.connections[id];
        connection.unfenced.clear();
        for request in connection.unreaped.drain(..) {
            request.reaped.set(true);
            request.outcome.set(request.outcome.get().or(Some(CompletionStatus::Flushed)));
            self.queues[connection.send_completions].promised -= u32::from(request.signaled);
        }
    }
}

fn range_of(entry: &Sge) -> Range<u64> {
    entry.address..entry.address.saturating_add(entry.length.into())
}

fn remote_range(work: &SendWork) -> Option<(RemoteAddress, Range<u64>)> {
    let start = match work.operation {
        Operation::Write(start)
        | Operation::WriteWithImmediate(start, _)
        | Operation::Read(start) => start,
        Operation::CompareSwap { target, .. } | Operation::FetchAdd { target, .. } => target,
        _ => return None,
    };
    Some((start, start.address..start.address.saturating_add(work.length)))
}
