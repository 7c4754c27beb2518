//! Out-of-band connections that only holders of the clique id can make.

use std::io::{self, ErrorKind};
use std::time::Duration;

use muslin::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encode;
use super::ticket::Secret;

/// How long a new caller may hold up the door. A slower one is looked at again later.
const KNOCK_WAIT: Duration = Duration::from_millis(10);
/// Callers that have said nothing yet. Past this many the oldest is sent away.
const SILENT_MAX: usize = 256;

pub(super) struct Door<B: Backend> {
    listener: B::Listener,
    secret: Secret,
    silent: Vec<B::Connection>,
}

impl<B: Backend> Door<B> {
    pub(super) fn new(listener: B::Listener, secret: Secret) -> Self {
        Self { listener, secret, silent: Vec::new() }
    }

    /// Waits about `timeout` for a caller that has the secret, and gives what it says of itself.
    /// Strangers are sent away, and cannot keep others out by saying nothing.
    #[track_caller]
    pub(super) fn admit<T: DeserializeOwned>(
        &mut self,
        timeout: Duration,
    ) -> io::Result<Option<(B::Connection, T)>> {
        let timeout = if self.silent.is_empty() { timeout } else { timeout.min(KNOCK_WAIT) };
        match self.listener.accept_timeout(timeout) {
            Ok(caller) => {
                if self.silent.len() == SILENT_MAX {
                    self.silent.remove(0);
                }
                self.silent.push(caller);
                if let Some(admitted) = self.listen_to(self.silent.len() - 1, KNOCK_WAIT) {
                    return Ok(Some(admitted));
                }
            }
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            Err(error) => return Err(error),
        }
        for index in (0..self.silent.len()).rev() {
            if let Some(admitted) = self.listen_to(index, Duration::ZERO) {
                return Ok(Some(admitted));
            }
        }
        Ok(None)
    }

    #[track_caller]
    fn listen_to<T: DeserializeOwned>(
        &mut self,
        index: usize,
        timeout: Duration,
    ) -> Option<(B::Connection, T)> {
        let said = self.silent[index].receive_timeout(timeout);
        if said.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            return None;
        }
        let (caller, said) = (self.silent.remove(index), said.ok()?);
        let introduction = postcard::from_bytes(proven(&said, &self.secret.knock)?).ok()?;
        caller.send(&self.secret.answer).ok()?;
        Some((caller, introduction))
    }
}

/// Calls at a door. Its first message must then pass [`is_answer`].
#[track_caller]
pub(super) fn knock<B: Backend>(
    host: &B,
    address: &str,
    secret: &Secret,
    introduction: &impl Serialize,
    timeout: Duration,
) -> io::Result<B::Connection> {
    let connection = host.dial(address, timeout)?;
    connection.send(&[&secret.knock[..], &encode(introduction)].concat())?;
    Ok(connection)
}

pub(super) fn is_answer(message: &[u8], secret: &Secret) -> bool {
    proven(message, &secret.answer).is_some()
}

/// What follows `proof`. The time that it takes does not tell how much of the proof was right.
fn proven<'a>(message: &'a [u8], proof: &[u8; 16]) -> Option<&'a [u8]> {
    let (shown, rest) = message.split_first_chunk()?;
    (u128::from_ne_bytes(*shown) ^ u128::from_ne_bytes(*proof) == 0).then_some(rest)
}
