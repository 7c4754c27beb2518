//! A run's recorded events, and the forms that people read them in.

mod recorder;

use muslin::{
    AsyncEvent, Completion, Errno, LocalKey, Operation, QueuePairNumber, QueuePairState, RemoteKey,
};

use crate::packet::Packet;
use crate::{Caller, Fault, Finding, NicId, Time};

pub(crate) use recorder::Recorder;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The name of each NIC's host.
    pub hosts: Vec<String>,
    pub records: Vec<Record>,
    /// How many earlier records were let go to bound memory.
    pub omitted: u64,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub time: Time,
    /// `None` for a fault that strikes no one host.
    pub host: Option<NicId>,
    /// The program's call, if this is one and not the NIC's doing.
    pub caller: Option<Caller>,
    pub what: What,
}

#[derive(Clone, Debug)]
pub enum What {
    Registered {
        local: LocalKey,
        remote: RemoteKey,
        length: u64,
    },
    Deregistered(LocalKey),
    Moved {
        queue_pair: QueuePairNumber,
        state: QueuePairState,
    },
    Destroyed(QueuePairNumber),
    PostedSend {
        queue_pair: QueuePairNumber,
        id: u64,
        operation: Operation,
        length: u64,
        signaled: bool,
        fenced: bool,
        inline: bool,
    },
    PostedReceive {
        queue_pair: QueuePairNumber,
        id: u64,
        length: u64,
    },
    SendRefused {
        queue_pair: QueuePairNumber,
        errno: Errno,
    },
    /// A packet leaves the queue pair `from`.
    Sent {
        from: QueuePairNumber,
        packet: Box<Packet>,
    },
    /// A fault takes the packet with this serial number.
    Lost {
        serial: u64,
    },
    /// A packet reaches its NIC: twice, if it was duplicated. Unless a queue pair is there to
    /// take it, it is not `accepted`.
    Arrived {
        serial: u64,
        accepted: bool,
    },
    Completed(Completion),
    Polled(Completion),
    Raised(AsyncEvent),
    /// A fault fires or begins, or an outage ends.
    Fault {
        fault: Fault<NicId>,
        ended: bool,
    },
    Finding(Finding),
    /// An out-of-band message leaves.
    MessageSent {
        serial: u64,
        to: NicId,
        length: usize,
    },
    MessageArrived {
        serial: u64,
    },
    /// Something that the driver says of a host, such as that it panicked. It may quote the user.
    Note(String),
}
