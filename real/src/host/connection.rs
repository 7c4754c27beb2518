//! Whole messages over a TCP stream: each is a big-endian `u32` length and then its bytes.

use std::io::{self, ErrorKind, Write};
use std::mem;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use muslin::Connection;
use muslin::backend::{check_message_length, connection_closed, timed_out};
use rustix::net::{RecvFlags, recv};

use super::lock;
use crate::wait::until_ready;

#[derive(Debug)]
pub struct RealConnection {
    stream: TcpStream,
    /// Keeps the messages of two senders apart.
    sending: Mutex<()>,
    /// Never held while waiting, so that each receiver keeps its own timeout.
    arriving: Mutex<PartialMessage>,
}

impl RealConnection {
    pub(super) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, sending: Mutex::default(), arriving: Mutex::default() })
    }

    /// For the `muslin` command, which relays a role's messages and so needs no port for them.
    #[doc(hidden)]
    pub fn over(stream: UnixStream) -> Self {
        // Only `send` and `recv` are called from here on, which any stream socket has.
        let stream = OwnedFd::from(stream).into();
        Self { stream, sending: Mutex::default(), arriving: Mutex::default() }
    }
}

impl Connection for RealConnection {
    fn send(&self, message: &[u8]) -> io::Result<()> {
        check_message_length(message.len())?;
        let frame = [&(message.len() as u32).to_be_bytes(), message].concat();
        let _turn = lock(&self.sending);
        (&self.stream).write_all(&frame)
    }

    fn receive_timeout(&self, timeout: Duration) -> io::Result<Vec<u8>> {
        until_ready(self.stream.as_fd(), timeout, || lock(&self.arriving).complete(&self.stream))?
            .ok_or_else(|| timed_out("a message"))
    }
}

/// What has arrived of the next message. It outlasts a timeout.
#[derive(Debug, Default)]
struct PartialMessage {
    header: [u8; 4],
    header_filled: usize,
    body: Vec<u8>,
    body_filled: usize,
}

impl PartialMessage {
    /// Never reads past this message: the next must stay in the socket to wake other receivers.
    fn complete(&mut self, stream: &TcpStream) -> io::Result<Vec<u8>> {
        fill(stream, &mut self.header, &mut self.header_filled)?;
        let length = u32::from_be_bytes(self.header) as usize;
        // The header stays, so every later call fails too: the stream has lost its framing.
        check_message_length(length).map_err(|error| {
            io::Error::new(ErrorKind::InvalidData, format!("the peer is not muslin: {error}"))
        })?;
        self.body.resize(length, 0);
        fill(stream, &mut self.body, &mut self.body_filled)?;
        Ok(mem::take(self).body)
    }
}

fn fill(stream: &TcpStream, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
    while *filled < buffer.len() {
        match recv(stream, &mut buffer[*filled..], RecvFlags::DONTWAIT) {
            // A peer that closes with unread messages resets the connection.
            Ok((0, _)) | Err(rustix::io::Errno::CONNRESET) => return Err(connection_closed()),
            Ok((count, _)) => *filled += count,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
