//! A sender streams words to a receiver. When the link fails, both reset their queue pairs and
//! connect again, and the sender resumes from what the receiver has.
//!
//! **The bug.** The receiver posts its receives once, at the start, and a reset discards them.
//! With the usual `rnr_retry` of 7, the sender's NIC then tries for ever, and nothing fails.
//!
//! **The fix.** Post the receives again after every reset.

use std::io::ErrorKind;
use std::time::Duration;

use muslin::prelude::*;
use muslin_sim::World;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{Link, Result, Variant, accept, dial, ending, with_progress, word};

const DEPTH: usize = 8;
const RECONNECTS_MAX: usize = 3;
const RECONNECT: &[u8] = b"reconnect";
const DONE: &[u8] = b"done";

fn sender<B: Backend>(host: &B, words: &[u32]) -> Result<()> {
    let link = Link::open(host, dial(host, "receiver")?, DEPTH)?;
    link.connect()?;
    let (mut next, mut reconnects) = (0, 0);
    while let Some(&value) = words.get(next) {
        match link.run(word(value)) {
            Ok(()) => next += 1,
            Err(error) if reconnects == RECONNECTS_MAX => return Err(error),
            Err(_) => {
                reconnects += 1;
                link.peer.send(RECONNECT)?;
                link.reset()?;
                link.connect()?;
                // The word that failed may have arrived, so only the receiver knows where to go on.
                next = usize::from_be_bytes(link.peer.receive()?.as_slice().try_into()?);
            }
        }
    }
    Ok(link.peer.send(DONE)?)
}

fn receiver<B: Backend>(host: &B, variant: Variant, words: &mut Vec<u32>) -> Result<()> {
    let link = Link::open(host, accept(host)?, DEPTH)?;
    link.expect_words(DEPTH)?;
    link.connect()?;
    loop {
        let command = link.peer.receive_timeout(Duration::ZERO);
        while let Some(completion) = link.receives.poll_one()? {
            words.extend(completion.result()?.immediate());
            link.expect_words(1)?;
        }
        match command {
            Ok(command) if command == RECONNECT => {
                link.reset()?;
                if variant == Variant::Fixed {
                    link.expect_words(DEPTH)?;
                }
                link.connect()?;
                link.peer.send(&words.len().to_be_bytes())?;
            }
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            Err(error) => return Err(error.into()),
        }
    }
}

pub(crate) fn inputs() -> impl Strategy<Value = Vec<u32>> {
    vec(any::<u32>(), 1..=16)
}

/// Each word arrives once, in order.
pub(crate) fn property(world: &mut World, variant: Variant, words: Vec<u32>) -> TestCaseResult {
    let sent = words.clone();
    let sender = world.host("sender", move |host| sender(&host, &words));
    let receiver =
        world.host("receiver", move |host| with_progress(|words| receiver(&host, variant, words)));
    world.run()?;

    let (arrived, receiver) = receiver.join()?;
    ending([("sender", sender.join()?), ("receiver", receiver)])?.expect_delivery(&arrived, &sent)
}
