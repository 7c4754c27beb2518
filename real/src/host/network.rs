//! Making out-of-band connections over TCP.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use muslin::Listener;
use muslin::backend::timed_out;

use super::connection::RealConnection;
use crate::wait::{Countdown, until_ready};

/// The pause after a refusal, and the least time that an attempt gets.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct RealListener {
    socket: TcpListener,
    address: SocketAddr,
}

impl RealListener {
    pub(super) fn bind(address: &str) -> io::Result<Self> {
        let socket = TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }
}

impl Listener for RealListener {
    type Connection = RealConnection;

    fn address(&self) -> String {
        self.address.to_string()
    }

    fn accept_timeout(&self, timeout: Duration) -> io::Result<RealConnection> {
        let accepted = until_ready(self.socket.as_fd(), timeout, || match self.socket.accept() {
            // A peer that gave up while it was queued is no fault of the listener's.
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {
                Err(ErrorKind::WouldBlock.into())
            }
            outcome => outcome,
        })?;
        let (stream, _) = accepted.ok_or_else(|| timed_out("a connection"))?;
        RealConnection::new(stream)
    }
}

pub(super) fn dial(address: &str, timeout: Duration) -> io::Result<RealConnection> {
    let countdown = Countdown::start(timeout);
    let candidates: Vec<_> = address.to_socket_addrs()?.collect();
    loop {
        let remaining = countdown.remaining();
        match connect_to_any(&candidates, remaining) {
            Err(error) if is_refusal(&error) && !remaining.is_zero() => {
                thread::sleep(RETRY_INTERVAL.min(remaining));
            }
            outcome => return RealConnection::new(outcome?),
        }
    }
}

/// A refusal outranks other errors, because that address may yet start to listen.
fn connect_to_any(candidates: &[SocketAddr], timeout: Duration) -> io::Result<TcpStream> {
    let mut failure = io::Error::new(ErrorKind::NotFound, "the name has no address");
    for candidate in candidates {
        let share = timeout / candidates.len() as u32;
        match connect(candidate, share.max(RETRY_INTERVAL)) {
            Ok(stream) => return Ok(stream),
            Err(_) if is_refusal(&failure) => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn connect(address: &SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
    let refused = || io::Error::from(ErrorKind::ConnectionRefused);
    match TcpStream::connect_timeout(address, timeout) {
        // Retries at a closed local port can draw that very port as their source, and TCP then
        // connects the socket to itself.
        Ok(stream) if stream.local_addr()? == *address => Err(refused()),
        Err(error) if is_refusal(&error) => Err(refused()),
        outcome => outcome,
    }
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ConnectionRefused
}
