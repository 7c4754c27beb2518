//! Which NIC an IP address is, and who has which port. These ports are not the machine's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use muslin::Errno;
use muslin_fabric::NicId;

use super::abi::{EventKind, ResolveIp};
use super::{Id, Manager, Outcome, State};

const EPHEMERAL_PORTS: std::ops::Range<u16> = 32768..61000;

impl Id {
    /// Whether its address stands for `ip`.
    fn covers(&self, ip: IpAddr) -> bool {
        self.source.is_some_and(|source| match source.ip() {
            own if !own.is_unspecified() => own.to_canonical() == ip.to_canonical(),
            IpAddr::V4(_) => ip.to_canonical().is_ipv4(),
            IpAddr::V6(_) => ip.is_ipv6() || !self.options.is_one_family,
        })
    }

    fn clashes_with(&self, other: &Self) -> bool {
        let Some((own, theirs)) = self.source.zip(other.source) else { return false };
        let shares = |id: &Self| id.options.reuses_address && id.state != State::Listening;
        (self.space, own.port()) == (other.space, theirs.port())
            && other.holds_port
            && (self.covers(theirs.ip()) || other.covers(own.ip()))
            && !(shares(self) && shares(other))
    }
}

impl Manager {
    /// Each NIC has the address of its GID. The first also has all of the machine's own.
    fn nic_at(&self, ip: IpAddr) -> Option<NicId> {
        let ip = ip.to_canonical();
        let own = match ip {
            IpAddr::V4(ip) => NicId::of_ipv4(ip).filter(|nic| nic.index() < self.nic_count),
            IpAddr::V6(_) => None,
        };
        // Binding sends nothing, and works only for an address of this machine.
        let is_local =
            || ip.is_loopback() || (!ip.is_multicast() && UdpSocket::bind((ip, 0)).is_ok());
        own.or_else(|| is_local().then_some(NicId(0)))
    }

    fn is_free(&self, number: u32, wanted: &Id) -> bool {
        self.ids.iter().all(|(other, id)| *other == number || !wanted.clashes_with(id))
    }

    pub(super) fn bind(&mut self, number: u32, address: SocketAddr) -> Outcome {
        let ip = address.ip();
        let nic = match ip.is_unspecified() {
            true => None,
            false => Some(self.nic_at(ip).ok_or(Errno::from_code(libc::EADDRNOTAVAIL))?),
        };
        let id = *self.id_in(number, State::Idle)?;
        let at = |port| Id {
            state: State::Bound,
            nic,
            source: Some((ip, port).into()),
            holds_port: true,
            ..id
        };
        let bound = match address.port() {
            0 => {
                let after = EPHEMERAL_PORTS.filter(|port| *port > self.last_port);
                let port =
                    after.chain(EPHEMERAL_PORTS).find(|port| self.is_free(number, &at(*port)));
                self.last_port = port.ok_or(Errno::from_code(libc::EADDRNOTAVAIL))?;
                at(self.last_port)
            }
            port if self.is_free(number, &at(port)) => at(port),
            _ => return Err(Errno::from_code(libc::EADDRINUSE)),
        };
        self.id(number).map(|id| *id = bound)
    }

    pub(super) fn listen(&mut self, number: u32) -> Outcome {
        if self.id(number)?.state == State::Idle {
            self.bind(number, (Ipv4Addr::UNSPECIFIED, 0).into())?;
        }
        let listening = Id { state: State::Listening, ..*self.id_in(number, State::Bound)? };
        if !self.is_free(number, &listening) {
            return Err(Errno::from_code(libc::EADDRINUSE));
        }
        self.id(number).map(|id| *id = listening)
    }

    pub(super) fn listener_for(&self, space: u16, address: SocketAddr) -> Option<u32> {
        let listens = |id: &Id| {
            let port = id.source.map(|source| source.port());
            (id.state, id.space, port) == (State::Listening, space, Some(address.port()))
                && id.covers(address.ip())
        };
        self.ids.iter().find(|(_, id)| listens(id)).map(|(number, _)| *number)
    }

    pub(super) fn resolve_address(&mut self, wanted: ResolveIp) -> Outcome {
        let (number, mut destination) = (wanted.id, wanted.dst_addr.parse().ok_or(Errno::EINVAL)?);
        let (anywhere, loopback): (IpAddr, IpAddr) = match destination {
            SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::LOCALHOST.into()),
        };
        if self.id(number)?.state == State::Idle {
            self.bind(number, wanted.src_addr.parse().unwrap_or((anywhere, 0).into()))?;
        }
        if destination.ip().is_unspecified() {
            destination.set_ip(loopback);
        }
        let theirs = self.nic_at(destination.ip());
        let id = self.id_in(number, State::Bound)?;
        let source = id
            .source
            .as_mut()
            .filter(|it| it.is_ipv4() == destination.is_ipv4())
            .ok_or(Errno::EINVAL)?;
        let Some(theirs) = theirs else {
            self.raise(number, EventKind::AddressError, -libc::EHOSTUNREACH, &[]);
            return Ok(());
        };
        if id.nic.is_none() {
            source.set_ip(destination.ip());
            id.nic = Some(theirs);
        }
        (id.destination, id.state) = (Some((destination, theirs)), State::AddressResolved);
        self.raise(number, EventKind::AddressResolved, 0, &[]);
        Ok(())
    }

    pub(super) fn resolve_route(&mut self, number: u32) -> Outcome {
        self.id_in(number, State::AddressResolved)?.state = State::RouteResolved;
        self.raise(number, EventKind::RouteResolved, 0, &[]);
        Ok(())
    }
}
