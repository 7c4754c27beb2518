//! Draws a program from a seed.

use fastrand::Rng;
use muslin::QueuePairState::{Error, Init, ReadyToReceive, ReadyToSend, Reset, SendQueueDrain};
use muslin::QueuePairType::{ReliableConnection, UnreliableConnection, UnreliableDatagram};
use muslin::{Access, DATAGRAM_HEADER_LENGTH, Mtu, WindowType};

use super::Features;
use super::program::{
    Address, Buffer, CHAIN_MAX, End, INLINE_MAX, Memory, Program, Request, STEPS_MAX, Setup, Shape,
    Step, TARGET_LENGTH, Verb,
};

const BAD_MEMORY: [Memory; 5] =
    [Memory::BadKey, Memory::PastEnd, Memory::Foreign, Memory::Bare, Memory::Spare];

pub(super) fn program(seed: u64, features: Features) -> Program {
    let mut draw = Draw {
        rng: Rng::with_seed(seed),
        features,
        setup: Setup::PLAIN,
        steps: Vec::new(),
        bound: [false; 2],
    };
    draw.setup();
    let length = draw.rng.usize(2..=STEPS_MAX - 2);
    while draw.steps.len() < length {
        draw.step();
    }
    draw.steps.truncate(STEPS_MAX - 2);
    // The flush shows what is still queued, so a request that one side alone has taken stands out.
    draw.steps.extend(End::BOTH.map(|end| Step::Move(end, Error)));
    Program { setup: draw.setup, steps: draw.steps }
}

struct Draw {
    rng: Rng,
    features: Features,
    setup: Setup,
    steps: Vec<Step>,
    bound: [bool; 2],
}

impl Draw {
    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.u32(..choices.len() as u32) as usize]
    }

    fn setup(&mut self) {
        let service = match self.rng.u32(..6) {
            0 if self.features.unreliable_connections => UnreliableConnection,
            1 => UnreliableDatagram,
            _ => ReliableConnection,
        };
        let can_share = self.features.shared_receives && service != UnreliableConnection;
        self.setup = Setup {
            service,
            mtu: self.pick(&[Mtu::Bytes256, Mtu::Bytes256, Mtu::Bytes512]),
            signal_all: self.one_in(4),
            shared_receives: can_share && self.one_in(5),
            window: self.pick(&[WindowType::One, WindowType::Two, WindowType::Two]),
            rnr_retry: self.pick(&[0, 2, 7, 7]),
            first_psn: self.pick(&[0, 0x12_3456, 0x7f_fffe, 0xff_fffe]),
            read_depth: self.pick(&[1, 2, 4]),
            ..Setup::PLAIN
        };
        match self.rng.u32(..30) {
            0 => self.setup.psn_skew = 1000,
            1 => (self.setup.psn_skew, self.setup.first_psn) = (-1, 0),
            2 => self.setup.b_serves_reads = false,
            3 | 4 => {
                self.setup.b_forbids =
                    self.pick(&[Access::REMOTE_WRITE, Access::REMOTE_READ, Access::REMOTE_ATOMIC]);
            }
            5 | 6 => self.setup.b_state = self.pick(&[Reset, Init, ReadyToReceive, ReadyToReceive]),
            _ => {}
        }
    }

    fn step(&mut self) {
        let end = self.pick(&[End::A, End::A, End::A, End::B]);
        match self.rng.u32(..32) {
            0 => {
                let state = self.pick(&[Error, Error, Reset, Init, ReadyToReceive, ReadyToSend]);
                let end = self.pick(&End::BOTH);
                self.steps.push(Step::Move(end, state));
            }
            1 => {
                self.steps.push(Step::Move(end, SendQueueDrain));
                self.post(end);
                self.steps.push(Step::Move(end, ReadyToSend));
            }
            2 => {
                let end = self.pick(&End::BOTH);
                self.steps.push(Step::Deregister(end));
            }
            3 => self.steps.push(Step::Reconnect),
            4..=6 => {
                let buffer = self.receive(None);
                self.steps.push(Step::Receive(end.peer(), vec![buffer]));
            }
            7..=10 if self.features.windows && !self.setup.is_datagram() => {
                self.bind(end.peer());
                let user = self.pick(&[end, end, end.peer()]);
                self.post(user);
            }
            _ => self.post(end),
        }
    }

    fn bind(&mut self, end: End) {
        let memory = match self.one_in(6) {
            true => self.pick(&[Memory::Bare, Memory::Foreign, Memory::PastEnd]),
            false => Memory::Main,
        };
        let all = self.features.remote_access();
        let access = self.pick(&[all, all, all, Access::REMOTE_READ, Access::REMOTE_WRITE]);
        let length = self.pick(&[TARGET_LENGTH, TARGET_LENGTH, TARGET_LENGTH, 128, 0]);
        self.bound[end as usize] = true;
        self.steps.push(Step::Bind { end, memory, length, access });
    }

    /// Mostly after the receives that the chain needs, and sometimes before them or without.
    fn post(&mut self, end: End) {
        let mut chain: Vec<Request> = Vec::new();
        for _ in 0..self.pick(&[1, 1, 2, CHAIN_MAX]) {
            let mut request = self.request(end);
            request.fenced |= chain.iter().any(|earlier| earlier.needs_fence_before(&request));
            chain.push(request);
        }
        chain.last_mut().expect("a chain has a request").signaled = true;
        let messages = chain.iter().filter(|request| request.verb.takes_receive());
        let receives: Vec<_> =
            messages.map(|request| self.receive(Some(request.local.length))).collect();
        let receives = (!receives.is_empty()).then(|| Step::Receive(end.peer(), receives));
        let post = Some(Step::Post(end, chain));
        let steps = match self.rng.u32(..10) {
            0 => [post, None],
            1 => [post, receives],
            _ => [receives, post],
        };
        self.steps.extend(steps.into_iter().flatten());
        if !self.setup.is_reliable() && self.one_in(4) {
            // The way out of SQE.
            self.steps.push(Step::Move(end, ReadyToSend));
        }
    }

    fn verb(&mut self, end: End) -> Verb {
        loop {
            let verb = self.pick(&Verb::ALL);
            let owner = if verb == Verb::Invalidate { end } else { end.peer() };
            let exists = (self.features.atomics || !verb.is_atomic())
                && (self.features.windows || !verb.revokes());
            let is_apt = self.setup.offers(verb) && (self.bound[owner as usize] || !verb.revokes());
            if exists && (is_apt || self.one_in(25)) {
                return verb;
            }
        }
    }

    fn request(&mut self, end: End) -> Request {
        let verb = self.verb(end);
        let length = match verb {
            Verb::Invalidate => 0,
            _ if verb.is_atomic() => 8,
            _ => self.length(),
        };
        let mut local = self.buffer(length);
        if verb.is_atomic() {
            local.shape = Shape::Entries(1);
        } else if !verb.fetches()
            && verb != Verb::Invalidate
            && length <= INLINE_MAX
            && self.one_in(2)
        {
            local = Buffer { memory: Memory::Main, length, shape: Shape::Inline };
        }
        let through_window = self.bound[end.peer() as usize] && verb.aims() && self.one_in(2);
        let mut request = Request {
            verb,
            local,
            remote: match verb.aims() {
                _ if verb.revokes() || through_window => Memory::Window,
                true => self.good_memory(),
                false => Memory::Main,
            },
            offset: if verb.is_atomic() {
                self.pick(&[0, 8, 128])
            } else {
                self.pick(&[0, 0, 3, 120, 200])
            },
            address: Address::Right,
            signaled: self.rng.bool(),
            fenced: self.setup.is_reliable() && self.one_in(6),
            solicited: verb.takes_receive() && self.one_in(6),
        };
        if self.one_in(if self.setup.is_reliable() { 7 } else { 4 }) {
            for _ in 0..self.pick(&[1, 1, 2]) {
                self.spoil(&mut request);
            }
        }
        request
    }

    fn spoil(&mut self, request: &mut Request) {
        let (verb, datagram) = (request.verb, self.setup.is_datagram());
        match self.rng.u32(..10) {
            _ if verb == Verb::Invalidate => request.remote = Memory::BadKey,
            0 | 1 if verb.is_atomic() => request.offset += 4,
            2 if verb.is_atomic() => request.local.length = self.pick(&[4, 16]),
            0..=3 if datagram => {
                request.address =
                    self.pick(&[Address::OwnKey, Address::WrongKey, Address::WrongNumber]);
            }
            4 | 5 if datagram && !verb.fetches() => request.local.shape = Shape::PastMtu,
            0..=5 if verb.aims() => request.remote = self.pick(&BAD_MEMORY),
            0..=5 if verb.revokes() => request.remote = Memory::BadKey,
            6 if verb.fetches() => request.local.shape = Shape::TooManyEntries,
            6 => request.local.shape = self.pick(&[Shape::TooManyEntries, Shape::TooMuchInline]),
            _ => {
                request.local.memory = self.pick(&BAD_MEMORY);
                if request.local.shape == Shape::Inline {
                    request.local.shape = Shape::Entries(1);
                }
            }
        }
    }

    fn receive(&mut self, message: Option<usize>) -> Buffer {
        let header = if self.setup.is_datagram() { DATAGRAM_HEADER_LENGTH } else { 0 };
        let needed = header + message.unwrap_or_else(|| self.length());
        let slack = self.pick(&[0, 0, 1, 64]);
        let mut buffer = self.buffer(needed + slack);
        match self.rng.u32(..40) {
            0 | 1 => buffer.length = needed.saturating_sub(self.pick(&[1, 1, 41, 300])),
            2 | 3 => buffer.memory = self.pick(&BAD_MEMORY),
            4 => buffer.shape = Shape::TooManyEntries,
            _ => {}
        }
        buffer
    }

    fn buffer(&mut self, length: usize) -> Buffer {
        let shape = Shape::Entries(self.pick(&[1, 1, 2, CHAIN_MAX]));
        Buffer {
            memory: if length == 0 { Memory::Main } else { self.good_memory() },
            length,
            shape,
        }
    }

    fn good_memory(&mut self) -> Memory {
        if self.one_in(12) { Memory::Spare } else { Memory::Main }
    }

    /// Around the edges of packets.
    fn length(&mut self) -> usize {
        let any = self.rng.u32(1..=800) as usize;
        self.pick(&[0, 1, 8, 13, 32, 100, 255, 256, 257, 512, 513, any])
    }
}
