//! Tells why a post was refused. Providers give the same errno for several causes.

use crate::error::Refusal;
use crate::{
    Errno, ErrorKind, Payload, PostError, QueuePairCapabilities, QueuePairState, ReceiveRequest,
    SendRequest,
};

const TOO_MANY_ENTRIES: &str = "it has more scatter entries than the queue pair was created for";

/// False for an inline read or atomic, which providers do not all refuse. Back ends give EINVAL.
#[inline]
pub fn send_is_expressible(request: &SendRequest<'_>) -> bool {
    !(request.operation.fetches() && matches!(request.payload(), Payload::Inline(_)))
}

#[cold]
pub fn send_refused(
    errno: Errno,
    index: usize,
    request: &SendRequest<'_>,
    capabilities: QueuePairCapabilities,
    state: QueuePairState,
) -> PostError {
    use QueuePairState::{Init, ReadyToReceive, Reset};
    let (kind, why) = match request.payload() {
        _ if !send_is_expressible(request) => {
            (ErrorKind::InvalidArgument, "a read or an atomic cannot be inline")
        }
        Payload::Entries(entries) if entries.len() > capabilities.max_send_sge as usize => {
            (ErrorKind::InvalidArgument, TOO_MANY_ENTRIES)
        }
        Payload::Inline(bytes) if bytes.len() > capabilities.max_inline_data as usize => {
            (ErrorKind::InvalidArgument, "its inline data is longer than max_inline_data")
        }
        _ if matches!(state, Reset | Init | ReadyToReceive) => {
            (ErrorKind::WrongState, "the queue pair is not ready to send yet")
        }
        _ if errno == Errno::ENOMEM => (
            ErrorKind::QueueFull,
            "the send queue is full; a slot is freed by polling its completion or a later one",
        ),
        _ => unexplained(errno),
    };
    PostError { failure: Refusal { call: "ibv_post_send", errno, kind, why }, index }
}

#[cold]
pub fn receive_refused(
    errno: Errno,
    index: usize,
    request: &ReceiveRequest<'_>,
    capabilities: QueuePairCapabilities,
    state: QueuePairState,
) -> PostError {
    let (kind, why) = if request.entries().len() > capabilities.max_recv_sge as usize {
        (ErrorKind::InvalidArgument, TOO_MANY_ENTRIES)
    } else if state == QueuePairState::Reset {
        (ErrorKind::WrongState, "the queue pair is in RESET; move it to INIT first")
    } else if errno == Errno::ENOMEM {
        (
            ErrorKind::QueueFull,
            "the receive queue is full; a slot is freed by polling its completion",
        )
    } else {
        unexplained(errno)
    };
    PostError { failure: Refusal { call: "ibv_post_recv", errno, kind, why }, index }
}

fn unexplained(errno: Errno) -> (ErrorKind, &'static str) {
    (super::reporter::kind_of(errno), "the device does not accept it")
}
