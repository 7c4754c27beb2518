//! Two hosts that make every kind of call and packet that a fault can name, and give up on an error.

use std::error::Error;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{Access, QueuePairOptions, ReceiveRequest, RemoteAddress, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::{SimHost, World};

const PATIENCE: Duration = Duration::from_secs(60);
const REGION: usize = 16 << 10;
const REQUESTS_MAX: usize = 6;

/// Each host makes a request for each of `numbers`, which picks its kind and its length.
pub(crate) fn add_hosts(world: &mut World, mut numbers: Vec<u64>) {
    numbers.truncate(REQUESTS_MAX);
    let theirs = numbers.clone();
    world.host("a", move |host| talk(&host, &host.dial("b:1", PATIENCE)?, &numbers));
    world.host("b", move |host| talk(&host, &host.listen("b:1")?.accept()?, &theirs));
}

fn talk(
    host: &SimHost,
    peer: &<SimHost as Host>::Connection,
    numbers: &[u64],
) -> Result<(), Box<dyn Error>> {
    let context = host.open_default_device()?;
    let domain = context.create_protection_domain()?;
    let _channel = context.create_completion_channel()?;
    let (sent, received) =
        (context.create_completion_queue(8)?, context.create_completion_queue(8)?);
    let queue_pair = domain.create_queue_pair(&QueuePairOptions::new(&sent, &received))?;
    let (own, open) =
        (domain.register(REGION, Access::FULL)?, domain.register(REGION, Access::FULL)?);
    connect(host, &context, &queue_pair, peer, &ConnectOptions::default())?;
    for _ in numbers {
        queue_pair.post_receive(&ReceiveRequest::new(open.entry(0, REGION)))?;
    }
    peer.send(&open.remote(0).to_bytes())?;
    let remote = RemoteAddress::from_bytes(&peer.receive()?).ok_or("not an address")?;
    for &number in numbers {
        let entry = own.entry(0, (number / 4) as usize % REGION);
        let request = match number % 4 {
            0 => SendRequest::send(entry),
            1 => SendRequest::write(entry, remote),
            2 => SendRequest::read(entry, remote),
            _ => SendRequest::fetch_add(own.entry(0, 8), remote, number),
        };
        queue_pair.post_send(&request.signaled())?;
        sent.poll_timeout(host, PATIENCE)?.ok_or("no completion")?.result()?;
    }
    peer.send(b"done")?;
    peer.receive()?;
    Ok(())
}
