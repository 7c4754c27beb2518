//! A writer puts blocks into a reader's memory on a data queue pair, and announces each on a
//! control queue pair. The reader's region has relaxed ordering, for speed.
//!
//! **The bug.** The writer announces a block as soon as its write has completed. That only means
//! that the reader's NIC has it. With relaxed ordering the notice can reach memory first, and the
//! reader gets stale bytes.
//!
//! **The fix.** Read a byte back on the data queue pair first, which flushes the writes before it.

use muslin::prelude::*;
use muslin::{Access, SendRequest};
use muslin_sim::World;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{
    Link, Result, Variant, accept, blocks_of, dial, ending, part, with_progress, word,
};

const BLOCK_MAX: usize = 16 << 10;
const BLOCKS_MAX: usize = 6;

fn writer<B: Backend>(host: &B, variant: Variant, blocks: &[Vec<u8>]) -> Result<()> {
    let data = Link::open(host, dial(host, "reader")?, 1)?;
    data.connect()?;
    let control = Link::open(host, dial(host, "reader")?, 1)?;
    control.connect()?;
    let staging = data.domain.register(BLOCK_MAX, Access::LOCAL_WRITE)?;
    let slots = data.shared_region()?;
    for (index, block) in blocks.iter().enumerate() {
        let slot = slots.offset(index * BLOCK_MAX);
        staging.write(0, block)?;
        data.run(SendRequest::write(staging.entry(0, block.len()), slot))?;
        if variant == Variant::Fixed {
            data.run(SendRequest::read(staging.entry(0, 1), slot))?;
        }
        control.run(word(block.len().try_into()?))?;
    }
    part(&control.peer)
}

fn reader<B: Backend>(host: &B, count: usize, blocks: &mut Vec<Vec<u8>>) -> Result<()> {
    let data = Link::open(host, accept(host)?, 1)?;
    data.connect()?;
    let control = Link::open(host, accept(host)?, BLOCKS_MAX)?;
    control.expect_words(BLOCKS_MAX)?;
    control.connect()?;
    let access = Access::FULL | Access::RELAXED_ORDERING;
    let slots = data.domain.register(BLOCKS_MAX * BLOCK_MAX, access)?;
    data.share(&slots)?;
    for index in 0..count {
        let length = control.receive_word()?;
        blocks.push(slots.read_to_vec(index * BLOCK_MAX, length as usize)?);
    }
    part(&control.peer)
}

/// The lengths of the blocks.
pub(crate) fn inputs() -> impl Strategy<Value = Vec<usize>> {
    vec(1..=BLOCK_MAX, 1..=BLOCKS_MAX)
}

/// The reader gets each block as it was written.
pub(crate) fn property(world: &mut World, variant: Variant, lengths: Vec<usize>) -> TestCaseResult {
    let (blocks, count) = (blocks_of(&lengths), lengths.len());
    let writer = world.host("writer", move |host| writer(&host, variant, &blocks));
    let reader = world.host("reader", move |host| with_progress(|read| reader(&host, count, read)));
    world.run()?;

    let (read, reader) = reader.join()?;
    let ending = ending([("writer", writer.join()?), ("reader", reader)])?;
    ending.expect_delivery(&read, &blocks_of(&lengths))
}
