//! A kernel puts blocks in batches, with one doorbell for each batch, and waits for the last put.
//!
//! **The bug.** It rings with every fourth put. So a last batch that is not full stays behind the
//! doorbell, and waiting does not ring it.
//!
//! **The fix.** Ring with the last put too.

use muslin::prelude::*;
use muslin_protocols::gpu::{Element, Gpu, Part, Post, Request, Transport};
use muslin_sim::World;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{
    FIRST_BLOCK, ONE_MORE, Result, Variant, blocks_of, dial, ending, inbox, part, receive_buffer,
    with_progress,
};

const BATCH: usize = 4;

fn producer<B: Backend>(host: &B, variant: Variant, lengths: Vec<usize>) -> Result<()> {
    let (peer, gpu) = (dial(host, "consumer")?, Gpu::open(host)?);
    let endpoint = gpu.connect(Transport::Rc, &peer)?;
    let remote = receive_buffer(&peer)?;
    let outbox = gpu.allocate(remote.length())?;
    outbox.write(FIRST_BLOCK, &blocks_of(&lengths).concat())?;
    let list = endpoint.create_list(&[outbox.element(&remote), Element::counter(&remote, 0)])?;
    let kernel = gpu.launch(1, 1, move |thread| {
        let (mut offset, mut request) = (FIRST_BLOCK, Request::new());
        for (number, &length) in (1_usize..).zip(&lengths) {
            let rings = match variant {
                Variant::Buggy => number.is_multiple_of(BATCH),
                Variant::Fixed => number.is_multiple_of(BATCH) || number == lengths.len(),
            };
            let post = if rings { Post::no_delay() } else { Post::lazy() }.request(&mut request);
            let block = Part { index: 0, local_offset: offset, remote_offset: offset, length };
            list.put_multi_partial(thread, &[block], ONE_MORE, post).accepted()?;
            offset += length;
        }
        request.wait(thread)
    })?;
    kernel.join()?.swap_remove(0)?;
    part(&peer)
}

/// The length of each block.
pub(crate) fn inputs() -> impl Strategy<Value = Vec<usize>> {
    vec(1..=5000_usize, 1..=8)
}

/// The consumer gets every block.
pub(crate) fn property(world: &mut World, variant: Variant, lengths: Vec<usize>) -> TestCaseResult {
    let (expected, blocks) = (lengths.clone(), blocks_of(&lengths));
    let producer = world.host("producer", move |host| producer(&host, variant, lengths));
    let consumer = world.host("consumer", move |host| {
        with_progress(|arrived| inbox(&host, Transport::Rc, expected, arrived))
    });
    world.run()?;

    let (arrived, consumer) = consumer.join()?;
    ending([("producer", producer.join()?), ("consumer", consumer)])?
        .expect_delivery(&arrived, &blocks)
}
