//! The exchange over a reliable connection, with the `strict` profile.

use std::error::Error;
use std::time::{Duration, Instant};

use muslin::prelude::*;
use muslin::{Access, CompletionOpcode, QueuePairOptions, ReceiveRequest, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::World;

use crate::MESSAGE;

const PATIENCE: Duration = Duration::from_secs(1);
/// Half the send queue, so that it never fills.
const SIGNAL_INTERVAL: u64 = 8;

pub(crate) fn run(rounds: u64, checked: bool) -> Duration {
    let mut world = World::new(1);
    world.set_step_limit(u64::MAX);
    if !checked {
        world.disable_checker();
    }
    let server = world.host("server", move |host| {
        play(&host, &host.listen("server:1")?.accept()?, rounds, false)
    });
    let client = world
        .host("client", move |host| play(&host, &host.dial("server:1", PATIENCE)?, rounds, true));
    world.run().unwrap();
    server.join().unwrap().unwrap();
    client.join().unwrap().unwrap()
}

fn play<B: Backend>(
    host: &B,
    peer: &B::Connection,
    rounds: u64,
    starts: bool,
) -> Result<Duration, Box<dyn Error>> {
    let context = host.open_default_device()?;
    let domain = context.create_protection_domain()?;
    let completions = context.create_completion_queue(32)?;
    let queue_pair =
        domain.create_queue_pair(&QueuePairOptions::new(&completions, &completions))?;
    let region = domain.register(2 * MESSAGE.len(), Access::LOCAL_WRITE)?;
    let mut send = SendRequest::send(region.entry(0, MESSAGE.len()));
    let receive = ReceiveRequest::new(region.entry(MESSAGE.len(), MESSAGE.len()));
    region.write(0, &MESSAGE)?;
    connect(host, &context, &queue_pair, peer, &ConnectOptions::default())?;
    queue_pair.post_receive(&receive)?;

    let start = Instant::now();
    for round in 0..rounds {
        send.signaled = round % SIGNAL_INTERVAL == 0;
        if starts {
            queue_pair.post_send(&send)?;
        }
        while completions.poll_timeout(host, PATIENCE)?.ok_or("no message")?.result()?.opcode()
            != CompletionOpcode::Receive
        {}
        queue_pair.post_receive(&receive)?;
        if !starts {
            queue_pair.post_send(&send)?;
        }
    }
    let elapsed = start.elapsed();

    assert_eq!(region.read_to_vec(MESSAGE.len(), MESSAGE.len())?, MESSAGE);
    // The last message must arrive before its queue pair goes.
    peer.send(b"")?;
    peer.receive()?;
    Ok(elapsed)
}
