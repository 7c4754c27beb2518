//! A kernel sends two blocks over two endpoints, and its consumer starts on the first as it comes.
//!
//! **The bug.** Both puts add to one counter, and the consumer takes 1 to mean the first block. But
//! nothing orders two endpoints, so the 1 may be the second's.
//!
//! **The fix.** Give each endpoint a counter of its own.

use muslin::Status;
use muslin::prelude::*;
use muslin_protocols::gpu::{Element, Gpu, Post, Request, Transport};
use muslin_sim::World;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{
    Result, Variant, accept, await_counter, blocks_of, dial, ending, part, receive_buffer, silence,
    with_progress,
};

const BLOCK_MAX: usize = 16_384;
const COUNTERS: usize = 2 * BLOCK_MAX;

/// The counter that a block adds to, and the value that is taken to announce the block.
fn signal(variant: Variant, block: usize) -> (usize, u64) {
    match variant {
        Variant::Buggy => (COUNTERS, block as u64 + 1),
        Variant::Fixed => (COUNTERS + 8 * block, 1),
    }
}

fn producer<B: Backend>(host: &B, variant: Variant, blocks: &[Vec<u8>]) -> Result<()> {
    let (peer, gpu) = (dial(host, "consumer")?, Gpu::open(host)?);
    let endpoints = [gpu.connect(Transport::Rc, &peer)?, gpu.connect(Transport::Rc, &peer)?];
    let (outbox, remote, mut lists) = (gpu.allocate(COUNTERS)?, receive_buffer(&peer)?, Vec::new());
    for (index, (endpoint, block)) in endpoints.iter().zip(blocks).enumerate() {
        let offset = index * BLOCK_MAX;
        outbox.write(offset, block)?;
        let data = outbox.element(&remote).local_offset(offset).remote_offset(offset);
        let counter = Element::counter(&remote, signal(variant, index).0);
        lists.push(endpoint.create_list(&[data.length(block.len()), counter])?);
    }
    let kernel = gpu.launch(1, 1, move |thread| {
        let mut requests = [Request::new(), Request::new()];
        for (list, request) in lists.iter().zip(&mut requests) {
            list.put_multi(thread, 1, Post::no_delay().request(request)).accepted()?;
        }
        let [first, second] = requests.map(|mut request| request.wait(thread));
        first.and(second)
    })?;
    kernel.join()?.into_iter().collect::<std::result::Result<(), Status>>()?;
    part(&peer)
}

fn consumer<B: Backend>(
    host: &B,
    variant: Variant,
    lengths: [usize; 2],
    arrived: &mut Vec<Vec<u8>>,
) -> Result<()> {
    let (peer, gpu) = (accept(host)?, Gpu::open(host)?);
    let buffer = gpu.allocate(COUNTERS + 16)?;
    let _endpoints = [gpu.connect(Transport::Rc, &peer)?, gpu.connect(Transport::Rc, &peer)?];
    peer.send(&buffer.share().to_bytes())?;
    let inbox = buffer.clone();
    let kernel = gpu.launch(1, 1, move |thread| {
        let take = |block: usize| {
            let (counter, value) = signal(variant, block);
            await_counter(thread, &inbox, counter, value).ok()?;
            inbox.read_to_vec(block * BLOCK_MAX, lengths[block]).ok()
        };
        Vec::from_iter((0..2).map_while(take))
    })?;
    *arrived = kernel.join()?.swap_remove(0);
    if arrived.len() < 2 { Err(silence()) } else { part(&peer) }
}

/// The length of each block.
pub(crate) fn inputs() -> impl Strategy<Value = [usize; 2]> {
    [1..=BLOCK_MAX, 1..=BLOCK_MAX]
}

/// The consumer gets both blocks as they were sent.
pub(crate) fn property(world: &mut World, variant: Variant, lengths: [usize; 2]) -> TestCaseResult {
    let producer =
        world.host("producer", move |host| producer(&host, variant, &blocks_of(&lengths)));
    let consumer = world.host("consumer", move |host| {
        with_progress(|arrived| consumer(&host, variant, lengths, arrived))
    });
    world.run()?;

    let (arrived, consumer) = consumer.join()?;
    ending([("producer", producer.join()?), ("consumer", consumer)])?
        .expect_delivery(&arrived, &blocks_of(&lengths))
}
