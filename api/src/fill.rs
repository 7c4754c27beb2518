//! The fill macros, after UCX's `UCT_RC_VERBS_FILL_*` family, and the functions behind them.
//!
//! Each macro is one function call. That is why every argument is evaluated exactly once, in
//! order, and why no name comes from the caller's scope. None touches the id or the flags.

use crate::verbs::{ENTRIES_MAX, Gather};
use crate::{
    Descriptor, MemoryRegion, Operation, Payload, RemoteAddress, SendRequest, Sge, Status,
};

/// `fill_entry!(request, length)` gives a [`SendRequest`] one entry of `length` bytes.
///
/// The first entry keeps its address and key. [`fill_descriptor!`](crate::fill_descriptor) sets
/// those.
#[macro_export]
macro_rules! fill_entry {
    ($request:expr, $length:expr $(,)?) => {
        $crate::fill::entry(&mut $request, $length)
    };
}

/// `fill_inline_put!(request, target, bytes)` makes a [`SendRequest`] an inline write of `bytes`
/// to the [`RemoteAddress`] `target`.
#[macro_export]
macro_rules! fill_inline_put {
    ($request:expr, $target:expr, $bytes:expr $(,)?) => {
        $crate::fill::inline_put(&mut $request, $target, $bytes)
    };
}

/// `fill_send!(request, length)` is [`fill_entry!`], and makes the request a send.
///
/// ```
/// use muslin::prelude::*;
/// use muslin::{Descriptor, PostError, SendRequest, fill_descriptor, fill_send};
///
/// fn send<B: Backend>(
///     queue_pair: &B::QueuePair,
///     message: &Descriptor<B::MemoryRegion>,
///     length: usize,
/// ) -> Result<(), PostError> {
///     let mut request = SendRequest::default().id(message.index() as u64).signaled();
///     fill_send!(request, length);
///     fill_descriptor!(request, message);
///     queue_pair.post_send(&request)
/// }
/// ```
#[macro_export]
macro_rules! fill_send {
    ($request:expr, $length:expr $(,)?) => {
        $crate::fill::send(&mut $request, $length)
    };
}

/// `fill_send_with_header!(request, header_length, entries)` makes a [`SendRequest`] a send of a
/// header and then `entries`.
///
/// The header is the first entry, for [`fill_descriptor!`](crate::fill_descriptor) to point.
/// Empty entries after it are left out. With more than 8 in all, the result is
/// [`Status::InvalidParam`] and the request is unchanged.
#[macro_export]
macro_rules! fill_send_with_header {
    ($request:expr, $header_length:expr, $entries:expr $(,)?) => {
        $crate::fill::send_with_header(&mut $request, $header_length, $entries)
    };
}

/// `fill_rdma!(request, operation, length)` is [`fill_entry!`], and makes the request the given
/// write or read [`Operation`].
#[macro_export]
macro_rules! fill_rdma {
    ($request:expr, $operation:expr, $length:expr $(,)?) => {
        $crate::fill::rdma(&mut $request, $operation, $length)
    };
}

/// `fill_rdma_list!(request, operation, entries)` makes a [`SendRequest`] the given write or read
/// [`Operation`] over `entries`.
///
/// Empty entries are left out. With more than 8 left, the result is [`Status::InvalidParam`] and
/// the request is unchanged.
#[macro_export]
macro_rules! fill_rdma_list {
    ($request:expr, $operation:expr, $entries:expr $(,)?) => {
        $crate::fill::rdma_list(&mut $request, $operation, $entries)
    };
}

/// `fill_atomic!(request, operation)` is [`fill_entry!`] with length 8, and makes the request the
/// given compare-and-swap or fetch-and-add [`Operation`].
#[macro_export]
macro_rules! fill_atomic {
    ($request:expr, $operation:expr $(,)?) => {
        $crate::fill::rdma(&mut $request, $operation, 8)
    };
}

/// `fill_descriptor!(request, descriptor)` points a [`SendRequest`]'s first entry at a
/// [`Descriptor`]: both the address and the key.
///
/// An entry that a fill macro made, or the single entry of a request, keeps its length, and the
/// entries after it stay. Inline data or a borrowed list cannot be edited, and gives way to one
/// empty entry for another macro to size.
#[macro_export]
macro_rules! fill_descriptor {
    ($request:expr, $descriptor:expr $(,)?) => {
        $crate::fill::descriptor(&mut $request, &$descriptor)
    };
}

#[inline]
pub fn entry(request: &mut SendRequest<'_>, length: usize) {
    request.gather = Gather::One(first_entry_with_length(request, length));
}

#[inline]
pub fn inline_put<'a>(request: &mut SendRequest<'a>, target: RemoteAddress, bytes: &'a [u8]) {
    request.operation = Operation::Write(target);
    request.gather = Gather::Borrowed(Payload::Inline(bytes));
}

#[inline]
pub fn send(request: &mut SendRequest<'_>, length: usize) {
    rdma(request, Operation::Send, length);
}

#[inline]
pub fn send_with_header(
    request: &mut SendRequest<'_>,
    header_length: usize,
    entries: &[Sge],
) -> Result<(), Status> {
    let header = first_entry_with_length(request, header_length);
    request.gather = collect([header].into_iter().chain(non_empty(entries)))?;
    request.operation = Operation::Send;
    Ok(())
}

#[inline]
pub fn rdma(request: &mut SendRequest<'_>, operation: Operation, length: usize) {
    entry(request, length);
    request.operation = operation;
}

#[inline]
pub fn rdma_list(
    request: &mut SendRequest<'_>,
    operation: Operation,
    entries: &[Sge],
) -> Result<(), Status> {
    request.gather = collect(non_empty(entries))?;
    request.operation = operation;
    Ok(())
}

#[inline]
pub fn descriptor<R: MemoryRegion>(request: &mut SendRequest<'_>, descriptor: &Descriptor<R>) {
    match &mut request.gather {
        Gather::One(first) | Gather::Filled([first, ..], 1..) => {
            *first = descriptor.entry(first.length as usize);
        }
        _ => request.gather = Gather::One(descriptor.entry(0)),
    }
}

/// Saturates, so that too long a length fails at the NIC and is never cut to a shorter one.
#[inline]
pub(crate) fn entry_length(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}

#[inline]
fn first_entry_with_length(request: &SendRequest<'_>, length: usize) -> Sge {
    let first = match request.payload() {
        Payload::Entries([first, ..]) => *first,
        _ => Sge::default(),
    };
    Sge { length: entry_length(length), ..first }
}

fn non_empty(entries: &[Sge]) -> impl Iterator<Item = Sge> {
    entries.iter().copied().filter(|entry| entry.length > 0)
}

fn collect(entries: impl Iterator<Item = Sge>) -> Result<Gather<'static>, Status> {
    let mut filled = [Sge::default(); ENTRIES_MAX];
    let mut count = 0;
    for entry in entries {
        *filled.get_mut(usize::from(count)).ok_or(Status::InvalidParam)? = entry;
        count += 1;
    }
    Ok(Gather::Filled(filled, count))
}
