//! One host: it posts what it is told to, notes what it polls, and checks its guard bytes.

use std::cell::RefCell;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{
    Access, Completion, Mtu, Operation, Payload, QueuePairCapabilities, QueuePairOptions,
    ReceiveRequest, RemoteAddress, SendRequest, Sge,
};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::SimHost;

use crate::cluster::Board;
use crate::reference::{first_contents, message};
use crate::script::{
    Flaw, INLINE_MAX, MESSAGE_MAX, REGION_LENGTH, Request, STEPS_MAX, Setup, Step, TIMEOUT_CODE,
    Verb,
};

type Region = <SimHost as Backend>::MemoryRegion;

/// What a buffer holds until something is put there.
pub(crate) const BLANK: u8 = 0xff;
const GUARD: [u8; 16] = [0xfe; 16];
/// Room for every step, and for those that close the case.
const DEPTH: usize = 2 * STEPS_MAX;
/// Set in the id of a receive, because the opcode of a failed completion is undefined.
const RECEIVE: u64 = 1 << 32;

pub(crate) struct Node {
    host: SimHost,
    side: usize,
    completions: <SimHost as Backend>::CompletionQueue,
    pairs: Vec<Pair>,
    /// Holds every buffer.
    arena: Region,
    used: usize,
    /// Regions that the peer must not change, in the order of [`Self::target`].
    forbidden: Vec<Region>,
    /// The peer's, and then one that it has deregistered.
    peer_forbidden: Vec<RemoteAddress>,
}

struct Pair {
    queue_pair: <SimHost as Backend>::QueuePair,
    region: Region,
    remote: RemoteAddress,
    sends: Vec<Buffer>,
    receives: Vec<Buffer>,
}

/// Two entries, with guard bytes before, between and after them.
#[derive(Clone, Copy)]
struct Buffer {
    start: usize,
    lengths: [usize; 2],
}

impl Node {
    pub(crate) fn connect(host: SimHost, side: usize, setup: &Setup) -> Self {
        let peer = match side {
            0 => host.dial("b:1", Duration::from_secs(1)).unwrap(),
            _ => host.listen("b:1").unwrap().accept().unwrap(),
        };
        let context = host.open_default_device().unwrap();
        let [domain, other_domain] = [(); 2].map(|()| context.create_protection_domain().unwrap());
        let completions = context.create_completion_queue(8 * DEPTH as u32).unwrap();
        let ordering = if setup.relaxed { Access::RELAXED_ORDERING } else { Access::empty() };
        let share = |domain: &<SimHost as Backend>::ProtectionDomain, access| {
            let region = domain.register(REGION_LENGTH, access | ordering).unwrap();
            region.write(0, &first_contents()).unwrap();
            peer.send(&region.remote(0).to_bytes()).unwrap();
            (region, RemoteAddress::from_bytes(&peer.receive().unwrap()).unwrap())
        };
        let (mut forbidden, peer_forbidden): (Vec<_>, _) = [
            share(&domain, Access::FULL - Access::REMOTE_WRITE),
            share(&domain, Access::FULL - Access::REMOTE_READ),
            share(&domain, Access::FULL - Access::REMOTE_ATOMIC),
            share(&other_domain, Access::FULL),
            share(&domain, Access::FULL),
        ]
        .into_iter()
        .unzip();
        forbidden.pop();

        let sizes = QueuePairCapabilities {
            max_send_wr: DEPTH as u32,
            max_recv_wr: DEPTH as u32,
            max_send_sge: 2,
            max_recv_sge: 2,
            max_inline_data: INLINE_MAX as u32,
        };
        let shape = QueuePairOptions::new(&completions, &completions).capabilities(sizes);
        let options = ConnectOptions::default()
            .mtu(Mtu::Bytes256)
            .psn(setup.first_psn)
            .timeout(TIMEOUT_CODE)
            .retry_count(setup.retry_count)
            .rnr_retry(setup.rnr_retry)
            .min_rnr_timer(5)
            .read_depth(setup.read_depth);
        let pairs = (0..setup.lanes / 2).map(|_| {
            let queue_pair = domain.create_queue_pair(&shape).unwrap();
            connect(&host, &context, &queue_pair, &peer, &options).unwrap();
            let (region, remote) = share(&domain, Access::FULL);
            Pair { queue_pair, region, remote, sends: Vec::new(), receives: Vec::new() }
        });
        let pairs = pairs.collect();
        let arena = domain.register(2 * DEPTH * MESSAGE_MAX, Access::LOCAL_WRITE).unwrap();
        Self { host, side, completions, pairs, arena, used: 0, forbidden, peer_forbidden }
    }

    /// The board is never borrowed across a call, where another thread may run.
    pub(crate) fn serve(mut self, board: &RefCell<Board>) {
        board.borrow_mut().hosts_up += 1;
        while !board.borrow().closing {
            let now = self.host.now();
            let order = board.borrow_mut().orders[self.side].pop_front();
            match order {
                Some(Step::Post { lane, request }) => self.post(lane / 2, request),
                Some(Step::Receive { lane, capacity }) => self.post_receive(lane / 2, capacity),
                _ => {
                    let rest = board.borrow().until.saturating_sub(now);
                    if let Some(next) = self.completions.poll_timeout(&self.host, rest).unwrap() {
                        self.note(next, board);
                    }
                }
            }
        }
        self.hand_in(board);
        board.borrow_mut().hosts_up -= 1;
    }

    fn post(&mut self, pair: usize, request: Request) {
        let (id, Request { verb, length, .. }) = (self.pairs[pair].sends.len(), request);
        let bytes = if verb.fetches() { vec![BLANK; length] } else { message(id, length) };
        let (buffer, mut entries) = self.allocate(&bytes);
        if request.flaw == Some(Flaw::BadLocalKey) {
            entries[1].key.0 ^= 1;
        }
        let (target, immediate) = (self.target(pair, &request), id as u32);
        let operation = match verb {
            Verb::Write => Operation::Write(target),
            Verb::WriteWithImmediate => Operation::WriteWithImmediate(target, immediate),
            Verb::Send => Operation::Send,
            Verb::SendWithImmediate => Operation::SendWithImmediate(immediate),
            Verb::Read => Operation::Read(target),
            Verb::FetchAdd(add) => Operation::FetchAdd { target, add },
            Verb::CompareSwap { compare, swap } => Operation::CompareSwap { target, compare, swap },
        };
        let payload =
            if request.inline { Payload::Inline(&bytes) } else { Payload::Entries(&entries) };
        let mut work = SendRequest::new(operation, payload).id(id as u64);
        (work.signaled, work.fenced) = (!request.unsignaled, request.fenced);
        self.pairs[pair].queue_pair.post_send(&work).unwrap();
        self.pairs[pair].sends.push(buffer);
    }

    fn target(&self, pair: usize, request: &Request) -> RemoteAddress {
        let (granted, forbidden) = (self.pairs[pair].remote, &self.peer_forbidden);
        let unit = if request.verb.is_atomic() { 8 } else { 1 };
        let mut target = match request.flaw {
            Some(Flaw::NotAllowed) if request.verb.writes() => forbidden[0],
            Some(Flaw::NotAllowed) if request.verb == Verb::Read => forbidden[1],
            Some(Flaw::NotAllowed) => forbidden[2],
            Some(Flaw::OtherDomain) => forbidden[3],
            Some(Flaw::StaleKey) => forbidden[4],
            Some(Flaw::PastEnd) => return granted.offset(REGION_LENGTH - request.length + unit),
            Some(Flaw::BeforeStart) => return granted.offset(unit.wrapping_neg()),
            Some(Flaw::Misaligned) => granted.offset(4),
            _ => granted,
        };
        target.key.0 ^= u32::from(request.flaw == Some(Flaw::BadRemoteKey));
        target.offset(request.offset)
    }

    fn post_receive(&mut self, pair: usize, capacity: usize) {
        let (buffer, entries) = self.allocate(&vec![BLANK; capacity]);
        let Pair { queue_pair, receives, .. } = &mut self.pairs[pair];
        let id = RECEIVE | receives.len() as u64;
        queue_pair.post_receive(&ReceiveRequest::scatter(&entries).id(id)).unwrap();
        receives.push(buffer);
    }

    fn allocate(&mut self, bytes: &[u8]) -> (Buffer, [Sge; 2]) {
        let (head, tail) = bytes.split_at(bytes.len() % 1000 / 2);
        let buffer = Buffer { start: self.used, lengths: [head.len(), tail.len()] };
        let laid_out = [&GUARD, head, &GUARD, tail, &GUARD].concat();
        self.arena.write(self.used, &laid_out).unwrap();
        self.used += laid_out.len();
        let first = buffer.start + GUARD.len();
        let second = first + head.len() + GUARD.len();
        (buffer, [self.arena.entry(first, head.len()), self.arena.entry(second, tail.len())])
    }

    fn contents(&self, Buffer { start, lengths: [head, tail] }: Buffer) -> Vec<u8> {
        let all = self.arena.read_to_vec(start, head + tail + 3 * GUARD.len()).unwrap();
        let inner = all.strip_prefix(&GUARD).and_then(|rest| rest.strip_suffix(&GUARD));
        let (head, rest) = inner.expect("the guards round a buffer are whole").split_at(head);
        [head, rest.strip_prefix(&GUARD).expect("the guard between entries is whole")].concat()
    }

    fn note(&self, completion: Completion, board: &RefCell<Board>) {
        let is_its_own = |pair: &Pair| pair.queue_pair.number() == completion.queue_pair();
        let index = self.pairs.iter().position(is_its_own).unwrap();
        let (pair, id) = (&self.pairs[index], completion.id() as u32 as usize);
        if completion.id() & RECEIVE == 0 {
            let noted = (completion, self.contents(pair.sends[id]));
            board.borrow_mut().lanes[2 * index + self.side].sends.completions.push(noted);
        } else {
            let noted = (completion, self.contents(pair.receives[id]));
            board.borrow_mut().lanes[2 * index + 1 - self.side].receives.completions.push(noted);
        }
    }

    fn hand_in(&self, board: &RefCell<Board>) {
        let whole = |region: &Region| region.read_to_vec(0, REGION_LENGTH).unwrap();
        for region in &self.forbidden {
            assert!(whole(region) == first_contents(), "a forbidden region has changed");
        }
        for (index, pair) in self.pairs.iter().enumerate() {
            let [sends, receives] = [&pair.sends, &pair.receives]
                .map(|buffers| buffers.iter().map(|buffer| self.contents(*buffer)).collect());
            let region = whole(&pair.region);
            let lanes = &mut board.borrow_mut().lanes;
            lanes[2 * index + self.side].sends.buffers = sends;
            let inbound = &mut lanes[2 * index + 1 - self.side];
            (inbound.receives.buffers, inbound.region) = (receives, region);
        }
    }
}
