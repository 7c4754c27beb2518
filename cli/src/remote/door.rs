//! Letting in the one peer that has the token, and being let in.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::token::{KNOCK_MAX, Token};
use super::{Link, PATIENCE};
use crate::wire;

/// Beyond this many silent callers, the oldest is dropped.
const CALLERS_MAX: usize = 256;
/// Few enough that a caller is heard in many rounds before a crowd can push it out.
const ARRIVALS_PER_ROUND: usize = 8;
const ROUND: Duration = Duration::from_millis(20);

/// The listener's socket, until a peer has been let in.
#[derive(Debug)]
pub struct Door(TcpListener);

struct Caller {
    stream: TcpStream,
    knock: [u8; KNOCK_MAX],
    filled: usize,
}

impl Door {
    /// Binds `address`, and nothing else.
    pub fn open(address: &str) -> Result<Self> {
        let socket =
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    /// The address, with the port that was chosen if that was 0.
    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.0.local_addr()?)
    }

    /// Waits for a caller with `token`, and then stops listening. It never waits for any one caller.
    pub fn admit(self, token: &Token) -> Result<Link> {
        let mut callers = VecDeque::new();
        loop {
            // An error here is one caller's, or a lack of descriptors that dropping callers cures.
            for arrival in self.0.incoming().take(ARRIVALS_PER_ROUND) {
                match arrival.and_then(|stream| stream.set_nonblocking(true).map(|()| stream)) {
                    Ok(stream) => {
                        callers.push_back(Caller { stream, knock: [0; KNOCK_MAX], filled: 0 });
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(_) => drop(callers.pop_front()),
                }
            }
            callers.drain(..callers.len().saturating_sub(CALLERS_MAX));
            for mut caller in std::mem::take(&mut callers) {
                if !caller.has_finished() {
                    callers.push_back(caller);
                    continue;
                }
                let welcome = token.is_in(&caller.knock);
                if wire::send(&caller.stream, &welcome).is_ok() && welcome {
                    return Ok(Link::new(caller.stream)?);
                }
            }
            thread::sleep(ROUND);
        }
    }
}

impl Caller {
    /// Reads what has come, and says whether that is all that will be read.
    fn has_finished(&mut self) -> bool {
        match self.stream.read(&mut self.knock[self.filled..]) {
            Ok(length @ 1..) => {
                self.filled += length;
                self.filled == KNOCK_MAX || self.knock.contains(&b'\n')
            }
            Ok(0) => true,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        }
    }
}

/// Presents `token` to the listener at `address`, which gets a while to start.
pub fn connect(address: &str, token: &Token) -> Result<Link> {
    let mut stream = dial(address).with_context(|| format!("cannot connect to {address}"))?;
    stream.write_all(token.knock())?;
    let mut link = Link::new(stream)?;
    let welcome: bool =
        link.receive().with_context(|| format!("{address} is no `muslin conformance --listen`"))?;
    ensure!(welcome, "{address} refused the token; {} must be the same there", Token::VARIABLE);
    Ok(link)
}

fn dial(address: &str) -> Result<TcpStream> {
    let candidates: Vec<_> = address.to_socket_addrs()?.collect();
    let start = Instant::now();
    let mut failure = None;
    for candidate in candidates.iter().cycle() {
        match TcpStream::connect_timeout(candidate, PATIENCE / 3) {
            // Retries at a closed local port can draw that very port as their source.
            Ok(stream) if stream.local_addr()? == *candidate => {}
            Ok(stream) => return Ok(stream),
            Err(error) => failure = Some(error),
        }
        if start.elapsed() > PATIENCE {
            break;
        }
        thread::sleep(ROUND * 5);
    }
    Err(failure.context("the name has no address")?.into())
}
