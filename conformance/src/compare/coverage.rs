//! Which opcodes and which errors the programs reached, judged from what the device did.

use std::collections::BTreeSet;
use std::fmt;

use muslin::CompletionStatus::{
    Flushed, LocalLength, LocalProtection, RemoteAccess, RemoteInvalidRequest, RetryExceeded,
    RnrRetryExceeded, Success,
};
use muslin::QueuePairState::{ReadyToReceive, ReadyToSend};
use muslin::QueuePairType::{ReliableConnection, UnreliableConnection, UnreliableDatagram};
use muslin::{Access, CompletionStatus, DATAGRAM_HEADER_LENGTH, QueuePairState};

use super::Trace;
use super::program::{
    Address, Buffer, End, Id, Memory, Program, Request, Setup, Shape, Step, Verb,
};
use super::trace::{Answer, Seen};

/// A row is reached when a request had its cause, and the device reacted to it.
type Row = (&'static str, fn(&Scene<'_>) -> bool);

const ROWS: [Row; 26] = [
    ("bad source", |s| {
        s.fails() && !s.request.verb.fetches() && s.has_bad_entry() && !s.peer_fails()
    }),
    ("bad landing place", |s| s.request.verb.fetches() && s.status == Some(LocalProtection)),
    ("bad target", |s| {
        s.status == Some(RemoteAccess) && s.request.verb.aims() && !s.request.verb.takes_receive()
    }),
    ("bad target, with an immediate", |s| {
        s.status == Some(RemoteAccess) && s.request.verb == Verb::WriteWithImmediate
    }),
    ("operation not enabled", |s| s.status == Some(RemoteInvalidRequest) && s.is_forbidden()),
    ("receive too small", |s| {
        s.setup.is_reliable() && s.fails() && s.peer_fails() && s.receive_is_short(0)
    }),
    ("bad receive", |s| {
        let is_bad = s.receive.is_some_and(|receive| is_bad(receive.memory));
        s.fails() && s.peer_fails() && is_bad && !s.request.verb.aims() && !s.receive_is_short(0)
    }),
    ("no receive, retries run out", |s| s.status == Some(RnrRetryExceeded)),
    ("no receive, endless retries", |s| {
        let waits = s.setup.is_reliable() && s.status.is_none() && !s.refused;
        let lacks_receive = s.request.verb.takes_receive() && s.receive.is_none();
        waits && lacks_receive && s.peer_listens && s.setup.rnr_retry == 7
    }),
    ("peer gone", |s| s.status == Some(RetryExceeded) && !s.peer_listens),
    ("PSN ahead", |s| s.status == Some(RetryExceeded) && s.peer_listens && s.psn_skew() > 0),
    ("PSN behind", |s| {
        s.setup.is_reliable() && s.psn_skew() < 0 && s.receive.is_some() && s.is_dropped()
    }),
    ("misaligned atomic", |s| {
        s.request.is_misaligned()
            && (s.is_refused_whole() || s.status == Some(RemoteInvalidRequest))
    }),
    ("atomic of a wrong length", |s| {
        s.request.has_wrong_length() && (s.is_refused_whole() || s.status == Some(LocalLength))
    }),
    ("more reads than max_rd_atomic", |s| {
        s.status == Some(Success)
            && s.request.verb.fetches()
            && s.earlier_fetches >= s.setup.read_depth.into()
    }),
    ("more reads than max_dest_rd_atomic", |s| {
        let unserved = s.end == End::A && !s.setup.b_serves_reads && s.request.verb.fetches();
        unserved && s.status == Some(RemoteInvalidRequest)
    }),
    ("zero length, with a bad key", |s| {
        s.setup.is_reliable()
            && s.status == Some(Success)
            && s.request.verb.aims()
            && s.request.local.length == 0
            && is_bad(s.request.remote)
    }),
    ("invalidation of a bad key", |s| {
        s.request.verb == Verb::SendWithInvalidate
            && s.peer_fails()
            && !s.receive_is_short(0)
            && s.receive.is_some_and(|receive| receive.memory == Memory::Main)
    }),
    ("UD: wrong Q_Key", |s| s.drops_datagram_to(Address::WrongKey) && s.receive_is_fit()),
    ("UD: wrong queue pair", |s| s.drops_datagram_to(Address::WrongNumber) && s.receive_is_fit()),
    ("UD: no receive", |s| s.drops_datagram_to(Address::Right) && s.receive.is_none()),
    ("UD: longer than the MTU", |s| {
        s.request.local.shape == Shape::PastMtu && (s.fails() || s.is_dropped())
    }),
    ("UD: read, write or atomic", |s| {
        s.setup.is_datagram() && s.request.verb.aims() && (s.fails() || s.is_refused_whole())
    }),
    ("UD: receive too small", |s| {
        s.drops_datagram_to(Address::Right) && s.receive_is_short(DATAGRAM_HEADER_LENGTH)
    }),
    ("UC: no receive", |s| {
        s.setup.service == UnreliableConnection && s.is_dropped() && s.receive.is_none()
    }),
    ("UC: bad target", |s| {
        let is_bad =
            s.request.verb.writes() && s.request.local.length > 0 && is_bad(s.request.remote);
        s.setup.service == UnreliableConnection && is_bad && s.is_dropped() && s.receive.is_some()
    }),
];

fn is_bad(memory: Memory) -> bool {
    matches!(memory, Memory::BadKey | Memory::PastEnd | Memory::Foreign)
}

/// A request that was posted in RTS, with nothing held or failed before it, and what followed.
struct Scene<'a> {
    setup: &'a Setup,
    end: End,
    request: &'a Request,
    refused: bool,
    /// `None` if it has not ended.
    status: Option<CompletionStatus>,
    earlier_fetches: usize,
    peer_listens: bool,
    /// The receive that was next in line at the peer.
    receive: Option<&'a Buffer>,
    seen: &'a Seen,
}

impl Scene<'_> {
    fn fails(&self) -> bool {
        self.status.is_some_and(|status| status != Success)
    }

    fn peer_fails(&self) -> bool {
        self.peer_listens && self.seen.states[self.end.peer() as usize] == QueuePairState::Error
    }

    /// Refused, and not for the shape of its buffer.
    fn is_refused_whole(&self) -> bool {
        self.refused && self.request.local.shape == Shape::Entries(1)
    }

    fn is_dropped(&self) -> bool {
        let arrived = self.seen.completions.iter().any(|done| done.is_receive && !done.failed());
        self.status == Some(Success)
            && self.request.verb.takes_receive()
            && self.peer_listens
            && !arrived
    }

    fn drops_datagram_to(&self, address: Address) -> bool {
        let was_sent = self.request.local.shape != Shape::PastMtu;
        self.setup.is_datagram() && self.request.address == address && was_sent && self.is_dropped()
    }

    /// Whether a receive was there that could have taken the datagram.
    fn receive_is_fit(&self) -> bool {
        self.receive.is_some_and(|receive| receive.memory == Memory::Main)
            && !self.receive_is_short(DATAGRAM_HEADER_LENGTH)
    }

    fn has_bad_entry(&self) -> bool {
        is_bad(self.request.local.memory) && matches!(self.status, Some(LocalProtection | Flushed))
    }

    fn receive_is_short(&self, header: usize) -> bool {
        let needed = self.request.local.length + header;
        !self.request.verb.aims() && self.receive.is_some_and(|receive| receive.length < needed)
    }

    fn is_forbidden(&self) -> bool {
        let needs = match self.request.verb {
            Verb::Read => Access::REMOTE_READ,
            verb if verb.is_atomic() => Access::REMOTE_ATOMIC,
            _ => Access::REMOTE_WRITE,
        };
        self.end == End::A && self.request.verb.aims() && self.setup.b_forbids.contains(needs)
    }

    fn psn_skew(&self) -> i32 {
        if self.end == End::A { self.setup.psn_skew } else { 0 }
    }
}

/// What the programs so far have reached.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    reached: BTreeSet<String>,
}

fn opcodes() -> Vec<String> {
    let mut names = Vec::new();
    for service in [ReliableConnection, UnreliableConnection, UnreliableDatagram] {
        let setup = Setup { service, ..Setup::PLAIN };
        let verbs = Verb::ALL.into_iter().filter(|verb| setup.offers(*verb));
        names.extend(verbs.map(|verb| format!("{service} {verb}")));
        names.extend((!setup.is_datagram()).then(|| format!("{service} BIND_MW")));
        names.push(format!("{service} RECV"));
        names.extend((service != UnreliableConnection).then(|| format!("{service} SRQ_RECV")));
    }
    names
}

fn rows() -> Vec<String> {
    ROWS.iter().map(|(name, _)| (*name).to_owned()).collect()
}

impl Coverage {
    pub(super) fn add(&mut self, program: &Program, trace: &Trace) {
        let setup = &program.setup;
        let mut states = [ReadyToSend, setup.b_state];
        let (mut receives, mut last_sent): ([Vec<Id>; 2], [Option<Id>; 2]) = Default::default();
        for (index, (step, seen)) in program.steps.iter().zip(&trace.steps).enumerate() {
            match step {
                Step::Receive(end, chain) => {
                    let taken = 0..seen.answer.taken(chain.len());
                    receives[*end as usize].extend(taken.map(|at| Id::new(index, at)));
                }
                Step::Post(end, chain) if seen.answer != Answer::LeftOut => {
                    let (own, peer) = (*end as usize, end.peer() as usize);
                    if states[own] == ReadyToSend && last_sent[own].is_none() {
                        self.add_chain(program, index, seen, states[peer], &receives[peer]);
                    }
                    let last = seen.answer.taken(chain.len()).checked_sub(1);
                    last_sent[own] = last.map(|at| Id::new(index, at)).or(last_sent[own]);
                }
                _ => {}
            }
            for done in &seen.completions {
                receives.iter_mut().for_each(|queue| queue.retain(|id| *id != done.id));
                last_sent = last_sent.map(|last| last.filter(|id| *id != done.id));
                let opcode = match program.request(done.id) {
                    Some(request) => request.verb.to_string(),
                    None if !done.is_receive => "BIND_MW".to_owned(),
                    None => if setup.shared_receives { "SRQ_RECV" } else { "RECV" }.to_owned(),
                };
                self.reached
                    .extend((!done.failed()).then(|| format!("{} {opcode}", setup.service)));
            }
            states = seen.states;
            for (queue, state) in receives.iter_mut().zip(states) {
                let reconnects = *step == Step::Reconnect && seen.answer == Answer::Accepted;
                if (reconnects || state == QueuePairState::Reset) && !setup.shared_receives {
                    queue.clear();
                }
            }
        }
    }

    fn add_chain(
        &mut self,
        program: &Program,
        index: usize,
        seen: &Seen,
        peer: QueuePairState,
        receives: &[Id],
    ) {
        let Step::Post(end, chain) = &program.steps[index] else { return };
        let status_at = |at| {
            seen.completions
                .iter()
                .find(|done| done.id == Id::new(index, at))
                .map(|done| done.status)
        };
        for (at, request) in chain.iter().enumerate() {
            let earlier = |counts: fn(Verb) -> bool| {
                chain[..at].iter().filter(|request| counts(request.verb)).count()
            };
            let scene = Scene {
                setup: &program.setup,
                end: *end,
                request,
                refused: seen.answer == Answer::Refused(at),
                status: status_at(at).or((at..chain.len()).find_map(status_at).map(|_| Success)),
                earlier_fetches: earlier(Verb::fetches),
                peer_listens: matches!(peer, ReadyToReceive | ReadyToSend),
                receive: receives
                    .get(earlier(Verb::takes_receive))
                    .and_then(|id| program.receive(*id)),
                seen,
            };
            let rows = ROWS.iter().filter(|(_, is_reached)| is_reached(&scene));
            self.reached.extend(rows.map(|(name, _)| (*name).to_owned()));
            if scene.status != Some(Success) {
                return;
            }
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, names) in
            [("Opcodes that succeeded", opcodes()), ("Rows of the error table reached", rows())]
        {
            let total = names.len();
            let (reached, missed): (Vec<_>, Vec<_>) =
                names.into_iter().partition(|name| self.reached.contains(name));
            writeln!(f, "{title}: {} of {total}", reached.len())?;
            for (label, names) in [("yes", reached), ("no", missed)] {
                for line in names.chunks(3) {
                    writeln!(f, "  {label:<4}{}", line.join("; "))?;
                }
            }
        }
        Ok(())
    }
}
