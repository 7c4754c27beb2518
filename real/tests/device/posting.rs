//! Chains longer than a batch, what providers must not see, and the cost of posting.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use memmap2::MmapOptions;
use muslin::backend::{Inspect, ReceivedRequest};
use muslin::prelude::*;
use muslin::{
    Completion, ErrorKind, Payload, QueuePairAttributes, QueuePairOptions, QueuePairState,
    QueuePairType, ReceiveRequest, SendRequest,
};
use muslin_protocols::{ConnectOptions, activate};

use crate::{Loopback, SIZES};

fn writes(all: &Loopback, count: u64) -> Vec<SendRequest<'static>> {
    let write = SendRequest::write(all.region.entry(0, 8), all.region.remote(8)).signaled();
    (0..count).map(|id| write.id(id)).collect()
}

#[test]
fn a_long_inline_chain_runs_in_order_with_each_requests_own_bytes() {
    let all = Loopback::new();
    let bytes: Vec<u8> = (1..=50).collect();
    let chain: Vec<_> = (0..50)
        .map(|at| {
            let write = SendRequest::write(Payload::Inline(&bytes[at..=at]), all.region.remote(at));
            write.id(at as u64).signaled()
        })
        .collect();
    all.queue_pair.post_send_chain(&chain).unwrap();
    (0..50).for_each(|id| assert_eq!(all.next_completion().result().unwrap().id(), id));
    assert_eq!(all.region.read_to_vec(0, 50).unwrap(), bytes);
}

#[test]
fn a_chain_stops_exactly_at_the_refused_request() {
    let all = Loopback::new();
    for refused in [0, 1, 15, 16, 17, 39] {
        let mut chain = writes(&all, 40);
        chain[refused] = SendRequest::read(Payload::Inline(b"read"), all.region.remote(0));
        let error = all.queue_pair.post_send_chain(&chain).unwrap_err();
        assert_eq!((error.index(), error.kind()), (refused, ErrorKind::InvalidArgument));
        all.queue_pair.post_send(&writes(&all, 1)[0].id(99)).unwrap();
        for id in (0..refused as u64).chain([99]) {
            assert_eq!(all.next_completion().result().unwrap().id(), id);
        }
    }
}

#[test]
fn a_chain_of_datagrams_stops_at_the_one_with_no_destination() {
    let all = Loopback::new();
    let options = QueuePairOptions::new(&all.completions, &all.completions).capabilities(SIZES);
    let options = options.queue_pair_type(QueuePairType::UnreliableDatagram);
    let queue_pair = all.domain.create_queue_pair(&options).unwrap();
    let end = activate(&all.host, &all.context, &queue_pair, &ConnectOptions::default()).unwrap();
    let peer = end.plan(&end.to_bytes()).unwrap().peer;
    let handle = all.domain.create_address_handle(&peer.path).unwrap();
    let send = SendRequest::send(all.region.entry(0, 8))
        .to(handle.destination(peer.queue_pair, peer.qkey))
        .signaled();
    for refused in [0, 1, 15, 16, 17] {
        let mut chain: Vec<_> = (0..20).map(|id| send.id(id)).collect();
        chain[refused].destination = None;
        let error = queue_pair.post_send_chain(&chain).unwrap_err();
        assert_eq!((error.index(), error.kind()), (refused, ErrorKind::InvalidArgument));
        queue_pair.post_send(&send.id(99)).unwrap();
        for id in (0..refused as u64).chain([99]) {
            assert_eq!(all.next_completion().result().unwrap().id(), id);
        }
    }
}

#[test]
fn a_chain_of_receives_stops_at_the_one_with_too_many_entries() {
    for refused in [0, 1, 15, 16, 17] {
        let all = Loopback::new();
        let entry = all.region.entry(0, 8);
        let too_many = vec![entry; all.queue_pair.capabilities().max_recv_sge as usize + 1];
        let mut chain: Vec<_> = (0..20).map(|id| ReceiveRequest::new(entry).id(id)).collect();
        chain[refused] = ReceiveRequest::scatter(&too_many);
        let error = all.queue_pair.post_receive_chain(&chain).unwrap_err();
        assert_eq!((error.index(), error.kind()), (refused, ErrorKind::InvalidArgument));
        all.queue_pair.post_receive(&ReceiveRequest::new(entry).id(99)).unwrap();
        for id in (0..refused as u64).chain([99]) {
            all.queue_pair.post_send(&SendRequest::send(all.region.entry(8, 8))).unwrap();
            assert_eq!(all.next_completion().result().unwrap().id(), id);
        }
    }
}

#[test]
fn the_providers_refusal_is_placed_in_the_whole_chain() {
    let all = Loopback::new();
    let slots = all.queue_pair.capabilities().max_recv_wr as usize;
    let chain = vec![ReceiveRequest::new(all.region.entry(0, 8)); slots + 20];
    let error = all.queue_pair.post_receive_chain(&chain).unwrap_err();
    assert_eq!((error.index(), error.kind()), (slots, ErrorKind::QueueFull));
}

#[test]
fn a_send_in_the_wrong_state_is_refused_at_its_first_request() {
    let all = Loopback::new();
    all.queue_pair.modify(&QueuePairAttributes::to(QueuePairState::Reset)).unwrap();
    let error = all.queue_pair.post_send_chain(&writes(&all, 3)).unwrap_err();
    assert_eq!((error.index(), error.kind()), (0, ErrorKind::WrongState));
}

#[test]
fn inline_lengths_that_would_wrap_are_refused() {
    let all = Loopback::new();
    let huge = MmapOptions::new().len((1 << 32) + 1).no_reserve_swap().map_anon().unwrap();
    for length in [1 << 31, huge.len()] {
        let write = SendRequest::write(Payload::Inline(&huge[..length]), all.region.remote(0));
        let error = all.queue_pair.post_send(&write).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn inspection_shows_what_was_posted() {
    let all = Loopback::new();
    let (old, word) = (all.region.entry(0, 8), all.region.remote(8));
    let mut chain = writes(&all, 20);
    chain.push(SendRequest::compare_swap(old, word, 0, 5).id(20).fenced().signaled());
    let received = all.queue_pair.post_and_inspect(&chain).unwrap();
    let expected = ReceivedRequest {
        wr_id: 20,
        opcode: 5,
        send_flags: 3,
        entries: vec![old],
        remote_addr: word.address,
        rkey: word.key.0,
        swap: 5,
        ..ReceivedRequest::default()
    };
    assert_eq!(received[20..], [expected]);
    (0..=20).for_each(|id| assert_eq!(all.next_completion().result().unwrap().id(), id));
    assert_eq!(all.region.load_acquire(8), Ok(5));
}

#[test]
fn posting_polling_and_being_refused_allocate_nothing() {
    let all = Loopback::new();
    let sends = writes(&all, 40);
    let receives = vec![ReceiveRequest::new(all.region.entry(0, 8)); 1000];
    let before = ALLOCATIONS.get();
    all.queue_pair.post_send_chain(&sends).unwrap();
    all.queue_pair.post_receive_chain(&receives).unwrap_err();
    all.next_completion();
    all.completions.poll(&mut [Completion::default(); 16]).unwrap();
    assert!(before > 0);
    assert_eq!(ALLOCATIONS.get(), before);
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: Every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: The caller makes the same promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The caller makes the same promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
