//! The server of the programs whose bug is in the client.

use muslin::prelude::*;

use super::{Link, Result, accept, part, word};

const DEPTH: usize = 16;

/// Sends each of `count` words back.
pub(crate) fn echo_server<B: Backend>(host: &B, count: usize) -> Result<()> {
    let link = Link::open(host, accept(host)?, DEPTH)?;
    link.expect_words(DEPTH)?;
    link.connect()?;
    for _ in 0..count {
        link.run(word(link.receive_word()?))?;
    }
    part(&link.peer)
}
