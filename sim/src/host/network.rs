//! The out-of-band network: ports, and reliable streams of messages that take a seeded time.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};

use muslin_fabric::{Knowledge, NicId, Rng, Stream, What};
use slab::Slab;

use crate::runtime::{Alarm, State, WaitList};

/// About as fast as the fabric, so that either may win a race between the two.
const LATENCY_NS: u64 = 1000;
const JITTER_NS: u32 = 2048;
const FIRST_FREE_PORT: u16 = 32768;

#[derive(Default)]
pub(crate) struct Network {
    pub(super) ports: BTreeMap<(NicId, u16), Port>,
    pub(super) ends: Slab<End>,
    /// Threads that dial a port which is not open yet.
    pub(super) dialers: WaitList,
    messages_sent: u64,
}

pub(super) struct Port {
    pub(super) address: IpAddr,
    pub(super) backlog: VecDeque<usize>,
    /// What its host knew when it opened, which a dialer learns by getting through.
    knowledge: Knowledge,
    pub(super) waiters: WaitList,
}

/// One end of a connection. It stays until both ends have closed and nothing is on the way.
pub(super) struct End {
    host: NicId,
    pub(super) peer_host: NicId,
    /// `None` once it has been told that the peer has closed.
    pub(super) peer: Option<usize>,
    rng: Rng,
    in_flight: VecDeque<Message>,
    pub(super) inbox: VecDeque<(Vec<u8>, Knowledge)>,
    /// What the peer knew when it dialled or listened, and then when it closed.
    pub(super) news: Knowledge,
    pub(super) waiters: WaitList,
    /// Whether it has told the peer that it will send no more.
    hung_up: bool,
    /// Whether its handle has been dropped.
    closed: bool,
}

struct Message {
    serial: u64,
    /// `None` says that the peer has closed.
    bytes: Option<Vec<u8>>,
    knowledge: Knowledge,
}

impl State {
    /// The host and address that `name` means to a program on `local`.
    pub(super) fn resolve(&mut self, local: NicId, name: &str) -> io::Result<(NicId, IpAddr)> {
        if self.has_crashed() {
            return Err(ErrorKind::NetworkDown.into());
        }
        let name = name.trim_start_matches('[').trim_end_matches(']');
        let found = match name.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address.is_unspecified() => {
                Some((local, address))
            }
            Ok(IpAddr::V4(address)) => NicId::of_ipv4(address)
                .filter(|nic| nic.index() < self.hosts.len())
                .map(|nic| (nic, address.into())),
            Ok(IpAddr::V6(_)) => None,
            Err(_) if name == "localhost" => Some((local, Ipv4Addr::LOCALHOST.into())),
            Err(_) => self.host_names.get(name).map(|nic| (*nic, nic.ipv4().into())),
        };
        found.ok_or_else(|| io::Error::new(ErrorKind::NotFound, "the world has no such host"))
    }

    /// Gives the port, which is a free one if `port` is 0.
    pub(super) fn open_port(&mut self, host: NicId, address: IpAddr, port: u16) -> io::Result<u16> {
        let ports = &mut self.network.ports;
        let mut candidates = if port == 0 { FIRST_FREE_PORT..=u16::MAX } else { port..=port };
        let port = candidates
            .find(|port| !ports.contains_key(&(host, *port)))
            .ok_or(ErrorKind::AddrInUse)?;
        let knowledge = self.fabric.knowledge();
        ports.insert(
            (host, port),
            Port { address, backlog: VecDeque::new(), knowledge, waiters: WaitList::default() },
        );
        std::mem::take(&mut self.network.dialers).wake_all(self);
        Ok(port)
    }

    pub(super) fn close_port(&mut self, host: NicId, port: u16) {
        for end in
            self.network.ports.remove(&(host, port)).into_iter().flat_map(|port| port.backlog)
        {
            self.close(end);
        }
    }

    /// Gives the dialer's end, if a port is open at that address.
    pub(super) fn connect(
        &mut self,
        from: NicId,
        to: NicId,
        address: IpAddr,
        port: u16,
    ) -> Option<usize> {
        let bound = self.network.ports.get(&(to, port))?.address;
        let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
        if !bound.is_unspecified() && is_local(bound) != is_local(address) {
            return None;
        }
        let [near, far] = [(from, to), (to, from)].map(|(host, peer_host)| {
            let stream = Stream::Network { host: host.0, connection: self.serial() };
            self.network.ends.insert(End {
                host,
                peer_host,
                peer: None,
                rng: Rng::new(self.seed, stream),
                in_flight: VecDeque::new(),
                inbox: VecDeque::new(),
                waiters: WaitList::default(),
                news: self.fabric.knowledge(),
                hung_up: false,
                closed: false,
            })
        });
        self.network.ends[near].peer = Some(far);
        self.network.ends[far].peer = Some(near);
        let port = self.network.ports.get_mut(&(to, port))?;
        self.network.ends[near].news.clone_from(&port.knowledge);
        port.backlog.push_back(far);
        std::mem::take(&mut port.waiters).wake_all(self);
        self.changed(to);
        Some(near)
    }

    /// Sends a message, or with `None` the close. False if this end has already sent that.
    pub(super) fn transmit(&mut self, from: usize, bytes: Option<Vec<u8>>) -> bool {
        let end = &mut self.network.ends[from];
        let Some(peer) = end.peer.filter(|_| !end.hung_up) else { return false };
        end.hung_up = bytes.is_none();
        let arrival = self.fabric.now() + LATENCY_NS + self.noise.delay(&mut end.rng, JITTER_NS);
        let (host, to) = (end.host, end.peer_host);
        self.network.messages_sent += 1;
        let serial = self.network.messages_sent;
        if let Some(length) = bytes.as_ref().map(Vec::len) {
            let caller = self.caller();
            self.fabric.record(host, caller, || What::MessageSent { serial, to, length });
        }
        let message = Message { serial, bytes, knowledge: self.fabric.knowledge() };
        // Each alarm delivers the oldest message, so they stay in order whatever their delays.
        self.network.ends[peer].in_flight.push_back(message);
        self.set_alarm(arrival, Alarm::Deliver(peer));
        true
    }

    pub(super) fn close(&mut self, id: usize) {
        self.network.ends[id].closed = true;
        self.transmit(id, None);
        if self.network.ends[id].peer.is_none() {
            self.network.ends.remove(id);
        }
    }

    /// Closes a host's ports and hangs up its connections, whoever still holds their handles.
    pub(crate) fn disconnect(&mut self, host: NicId) {
        let ports = self.network.ports.range((host, 0)..=(host, u16::MAX));
        for port in ports.map(|(key, _)| key.1).collect::<Vec<_>>() {
            self.close_port(host, port);
        }
        let ends = self.network.ends.iter().filter(|(_, end)| end.host == host);
        for id in ends.map(|(id, _)| id).collect::<Vec<_>>() {
            self.transmit(id, None);
        }
    }

    pub(crate) fn deliver(&mut self, id: usize) {
        let end = &mut self.network.ends[id];
        let (host, mut waiters) = (end.host, std::mem::take(&mut end.waiters));
        let Message { serial, bytes, knowledge } =
            end.in_flight.pop_front().expect("each alarm has a message");
        match bytes {
            Some(bytes) if !end.closed => {
                end.inbox.push_back((bytes, knowledge));
                self.fabric.record(host, None, || What::MessageArrived { serial });
            }
            Some(_) => {}
            None => {
                end.news = knowledge;
                self.on_peer_closed(id);
            }
        }
        waiters.wake_all(self);
        self.changed(host);
    }

    fn on_peer_closed(&mut self, id: usize) {
        if self.network.ends[id].closed {
            self.network.ends.remove(id);
        } else {
            // The answer lets the peer's end go, as TCP's last segment does.
            self.transmit(id, None);
            self.network.ends[id].peer = None;
        }
    }
}
