//! A client keeps a window of calls open to a server. Its send queue is as deep as the window.
//!
//! **The bug.** It takes a reply as proof that the call's send slot is free. But only the send's
//! own completion frees the slot, and if an ACK is lost or late, the reply comes first. The next
//! post then fails with ENOMEM.
//!
//! **The fix.** Take the credit back on the send's completion.

use muslin::prelude::*;
use muslin_sim::World;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{Link, Result, Variant, dial, echo_server, ending, part, with_progress, word};

fn client<B: Backend>(
    host: &B,
    variant: Variant,
    window: usize,
    calls: &[u32],
    replies: &mut Vec<u32>,
) -> Result<()> {
    let link = Link::open(host, dial(host, "server")?, window)?;
    link.expect_words(window)?;
    link.connect()?;
    for (index, &call) in calls.iter().enumerate() {
        if index >= window {
            replies.push(link.receive_word()?);
            match variant {
                Variant::Buggy => {
                    while let Some(completion) = link.sends.poll_one()? {
                        completion.result()?;
                    }
                }
                Variant::Fixed => link.wait_for_send()?,
            }
        }
        link.queue_pair.post_send(&word(call).signaled())?;
    }
    while replies.len() < calls.len() {
        replies.push(link.receive_word()?);
    }
    part(&link.peer)
}

/// The window, and the calls.
pub(crate) fn inputs() -> impl Strategy<Value = (usize, Vec<u32>)> {
    (1..=8_usize, vec(any::<u32>(), 1..=24))
}

/// Every call gets its reply.
pub(crate) fn property(
    world: &mut World,
    variant: Variant,
    (window, calls): (usize, Vec<u32>),
) -> TestCaseResult {
    let (expected, count) = (calls.clone(), calls.len());
    let client = world.host("client", move |host| {
        with_progress(|replies| client(&host, variant, window, &calls, replies))
    });
    let server = world.host("server", move |host| echo_server(&host, count));
    world.run()?;

    let (replies, client) = client.join()?;
    ending([("client", client), ("server", server.join()?)])?.expect_delivery(&replies, &expected)
}
