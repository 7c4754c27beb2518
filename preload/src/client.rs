//! The connection to one process: its socket and its ring. Nothing that comes from it is trusted.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, recv, sendmsg};

use crate::shared::calls::{Call, Message, Reply};
use crate::shared::memory::{Mapping, stamp};
use crate::shared::plain::Plain;
use crate::shared::records::Record;
use crate::shared::submissions::{self, Consumer, Corrupt};

/// Why a connection ends.
#[derive(Debug)]
pub(crate) enum End {
    Left,
    /// It sent what the shim never would, perhaps because a wild store hit its ring.
    Broke(&'static str),
}

pub(crate) struct Client {
    pub(crate) socket: UnixStream,
    pub(crate) ring: Consumer<Mapping>,
    /// Until it has been handed over.
    pub(crate) ring_file: Option<OwnedFd>,
    /// The call that it waits on.
    pub(crate) call: Option<(Call, Message)>,
    last_stamp: u64,
}

/// Memory to share with a process, which cannot then shrink it under this one.
pub(crate) fn shared_memory(words: usize) -> io::Result<(Mapping, OwnedFd)> {
    let file = memfd_create("muslin-ring", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    ftruncate(&file, words as u64 * 8)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok((Mapping::new(file.as_fd(), words, 0)?, file))
}

impl Client {
    pub(crate) fn new(socket: UnixStream) -> io::Result<Self> {
        let (words, file) = shared_memory(submissions::HEADER + submissions::CAPACITY)?;
        Ok(Self {
            socket,
            ring: Consumer::new(words),
            ring_file: Some(file),
            call: None,
            last_stamp: 0,
        })
    }

    /// Gives each new record to `take`. Their stamps are made to rise, and not to pass `latest`.
    pub(crate) fn take_records(
        &mut self,
        latest: Option<u64>,
        bytes: &mut Vec<u8>,
        mut take: impl FnMut(Record, &[u8]),
    ) -> Result<(), End> {
        bytes.clear();
        self.ring.take(bytes).map_err(|Corrupt| End::Broke("its ring is corrupt"))?;
        if bytes.is_empty() {
            return Ok(());
        }
        let latest = latest.unwrap_or_else(stamp);
        for_each_record(bytes, |mut record, payload| {
            record.stamp = record.stamp.min(latest).max(self.last_stamp);
            self.last_stamp = record.stamp;
            take(record, payload);
        })
    }

    /// Reads doorbells, and a call if there is one.
    pub(crate) fn listen(&mut self) -> Result<(), End> {
        let mut messages = [Message::zeroed(); 4];
        let length = match recv(&self.socket, messages.bytes_mut(), RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return Ok(()),
            Ok((0, _)) | Err(_) => return Err(End::Left),
            Ok((length, _)) if length.is_multiple_of(size_of::<Message>()) => length,
            Ok(_) => return Err(End::Broke("it sent part of a message")),
        };
        for message in &messages[..length / size_of::<Message>()] {
            match Call::of(message).ok_or(End::Broke("it made an unknown call"))? {
                Call::Doorbell => {}
                _ if self.call.is_some() => return Err(End::Broke("it made two calls at once")),
                call => self.call = Some((call, *message)),
            }
        }
        Ok(())
    }

    /// It never waits: an honest process has read its last reply.
    pub(crate) fn reply(&self, reply: &Reply, file: Option<OwnedFd>) -> Result<(), End> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let file = file.as_ref().map(AsFd::as_fd);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match sendmsg(&self.socket, &[IoSlice::new(reply.bytes())], &mut control, flags) {
            Ok(length) if length == size_of::<Reply>() => Ok(()),
            _ => Err(End::Left),
        }
    }
}

fn for_each_record(mut bytes: &[u8], mut take: impl FnMut(Record, &[u8])) -> Result<(), End> {
    const CUT_SHORT: End = End::Broke("a record in its ring is cut short");
    while !bytes.is_empty() {
        let (head, rest) = bytes.split_at_checked(size_of::<Record>()).ok_or(CUT_SHORT)?;
        let record = Record::from_bytes(head);
        let length = record.length as usize;
        let (payload, rest) = rest.split_at_checked(length.next_multiple_of(8)).ok_or(CUT_SHORT)?;
        take(record, &payload[..length]);
        bytes = rest;
    }
    Ok(())
}
