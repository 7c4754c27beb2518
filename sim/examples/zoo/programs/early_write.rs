//! A server accepts a client, and writes the configuration into the client's memory. They connect
//! step by step: the client sends its endpoint, and the server answers with its own.
//!
//! **The bug.** The server writes as soon as its own queue pair is ready. The client may not have
//! reached RTR by then, so its NIC drops the write. With luck a resend hides that, 67 ms later.
//!
//! **The fix.** Wait for the client to say that it is ready.

use muslin::prelude::*;
use muslin::{Access, SendRequest};
use muslin_sim::World;
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use crate::support::{Link, Result, Variant, accept, blocks_of, dial, ending, part, with_progress};

const CONFIGURATION_MAX: usize = 16 << 10;

fn server<B: Backend>(host: &B, variant: Variant, configuration: &[u8]) -> Result<()> {
    let link = Link::open(host, accept(host)?, 1)?;
    let source = link.domain.register(configuration.len(), Access::empty())?;
    source.write(0, configuration)?;

    let (local, target) = (link.local_end()?, link.shared_region()?);
    let plan = local.plan(&link.peer.receive()?)?;
    link.queue_pair.modify(&plan.ready_to_receive)?;
    link.queue_pair.modify(&plan.ready_to_send)?;
    link.peer.send(&local.to_bytes())?;
    if variant == Variant::Fixed {
        link.peer.receive()?;
    }

    let entry = source.entry(0, configuration.len());
    link.run(SendRequest::write_with_immediate(entry, target, 0))?;
    part(&link.peer)
}

fn client<B: Backend>(host: &B, variant: Variant, received: &mut Vec<Vec<u8>>) -> Result<()> {
    let link = Link::open(host, dial(host, "server")?, 1)?;
    let region = link.domain.register(CONFIGURATION_MAX, Access::FULL)?;
    link.expect_words(1)?;

    let local = link.local_end()?;
    link.share(&region)?;
    link.peer.send(&local.to_bytes())?;
    let plan = local.plan(&link.peer.receive()?)?;
    link.queue_pair.modify(&plan.ready_to_receive)?;
    link.queue_pair.modify(&plan.ready_to_send)?;
    if variant == Variant::Fixed {
        link.peer.send(b"ready")?;
    }

    let length = link.wait_for_receive()?.length();
    received.push(region.read_to_vec(0, length)?);
    part(&link.peer)
}

/// The length of the configuration.
pub(crate) fn inputs() -> impl Strategy<Value = usize> {
    1..=CONFIGURATION_MAX
}

/// The client gets the configuration.
pub(crate) fn property(world: &mut World, variant: Variant, length: usize) -> TestCaseResult {
    let sent = blocks_of(&[length]);
    let configuration = sent[0].clone();
    let server = world.host("server", move |host| server(&host, variant, &configuration));
    let client = world.host("client", move |host| with_progress(|got| client(&host, variant, got)));
    world.run()?;

    let (received, client) = client.join()?;
    ending([("server", server.join()?), ("client", client)])?.expect_delivery(&received, &sent)
}
