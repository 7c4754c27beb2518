//! A kernel that takes blocks as one counter announces them.

use muslin::prelude::*;
use muslin_protocols::gpu::{Gpu, Increment, Transport};

use super::{Result, accept, await_counter, part, silence};

/// Announces a block, in a list whose second element is the inbox's counter.
pub(crate) const ONE_MORE: Increment = Increment { index: 1, remote_offset: 0, value: 1 };
/// The inbox starts with its counter, and the blocks follow with no gaps.
pub(crate) const FIRST_BLOCK: usize = size_of::<u64>();

pub(crate) fn inbox<B: Backend>(
    host: &B,
    transport: Transport,
    lengths: Vec<usize>,
    arrived: &mut Vec<Vec<u8>>,
) -> Result<()> {
    let (peer, gpu, count) = (accept(host)?, Gpu::open(host)?, lengths.len());
    let _endpoint = gpu.connect(transport, &peer)?;
    let buffer = gpu.allocate(FIRST_BLOCK + lengths.iter().sum::<usize>())?;
    peer.send(&buffer.share().to_bytes())?;
    let inbox = buffer.clone();
    let kernel = gpu.launch(1, count as u32, move |thread| {
        let (index, before) = (thread.index(), &lengths[..thread.index()]);
        await_counter(thread, &inbox, 0, index as u64 + 1).ok()?;
        inbox.read_to_vec(FIRST_BLOCK + before.iter().sum::<usize>(), lengths[index]).ok()
    })?;
    arrived.extend(kernel.join()?.into_iter().map_while(|block| block));
    if arrived.len() < count { Err(silence()) } else { part(&peer) }
}
