//! The other machine, which says what the fuzzer gives it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

const ENDED: &[u8] = br#"{"Ended""#;

pub(crate) struct Peer(BufReader<TcpStream>);

impl Peer {
    pub(crate) fn new(stream: TcpStream) -> Self {
        // Connections that lingered would soon take every port.
        set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        Self(BufReader::new(stream))
    }

    /// The other end may have hung up.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        let _ = self.0.get_ref().write_all(bytes);
    }

    /// Empty if no line comes.
    pub(crate) fn hear(&mut self) -> Vec<u8> {
        let mut line = Vec::new();
        let _ = self.0.read_until(b'\n', &mut line);
        line
    }

    /// Keeps in step as an honest peer does, and ends with a line that is no message.
    pub(crate) fn say(&mut self, lines: &[u8]) {
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            self.write(line);
            if line.starts_with(ENDED) && line.ends_with(b"\n") {
                std::iter::repeat_with(|| self.hear())
                    .find(|heard| heard.is_empty() || heard.starts_with(ENDED));
            }
        }
        self.write(b"\n\n");
    }
}
