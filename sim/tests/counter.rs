//! The property test of the README and the guide. `manual.rs` holds them to it and to its report.

use std::error::Error;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{Access, QueuePairOptions, RemoteAddress, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::FaultKind::{Loss, Partition, Reordering};
use muslin_sim::{Faults, check};
use proptest::collection::vec;
use proptest::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Link<B: Backend> {
    completions: B::CompletionQueue,
    queue_pair: B::QueuePair,
    word: B::MemoryRegion,
}

fn link<B: Backend>(host: &B, peer: &B::Connection) -> Result<Link<B>> {
    let context = host.open_default_device()?;
    let domain = context.create_protection_domain()?;
    let completions = context.create_completion_queue(16)?;
    let queue_pair =
        domain.create_queue_pair(&QueuePairOptions::new(&completions, &completions))?;
    let word = domain.register(8, Access::LOCAL_WRITE | Access::REMOTE_ATOMIC)?;
    connect(host, &context, &queue_pair, peer, &ConnectOptions::default())?;
    Ok(Link { completions, queue_pair, word })
}

/// Lends a counter until the client is done, and gives its value.
fn server<B: Backend>(host: &B) -> Result<u64> {
    let peer = host.listen("0.0.0.0:7471")?.accept()?;
    let link = link(host, &peer)?;
    peer.send(&link.word.remote(0).to_bytes())?;
    peer.receive()?;
    Ok(link.word.load_acquire(0)?)
}

/// Adds amounts to the counter until one fails, and gives the sum of those that succeeded.
fn client<B: Backend>(host: &B, amounts: &[u64]) -> Result<u64> {
    let peer = host.dial("server:7471", Duration::from_secs(5))?;
    let link = link(host, &peer)?;
    let counter = RemoteAddress::from_bytes(&peer.receive()?).ok_or("not an address")?;
    let mut added = 0;
    for &amount in amounts {
        let add = SendRequest::fetch_add(link.word.entry(0, 8), counter, amount);
        link.queue_pair.post_send(&add.signaled())?;
        match link.completions.poll_timeout(host, Duration::from_secs(60))? {
            Some(completion) if completion.result().is_ok() => added += amount,
            _ => break,
        }
    }
    peer.send(b"done")?;
    Ok(added)
}

#[test]
#[ignore = "it fails on purpose"]
fn the_counter_has_what_was_added() {
    check(Faults::of([Loss, Reordering, Partition]), vec(1..100_u64, 1..20), |world, amounts| {
        let server = world.host("server", |host| server(&host).unwrap());
        let client = world.host("client", move |host| client(&host, &amounts).unwrap());
        world.run()?;
        let (counter, added) = (server.join()?, client.join()?);
        prop_assert!(counter == added, "the counter is {counter}, but {added} was added");
        Ok(())
    });
}

#[path = "counter/manual.rs"]
mod manual;
