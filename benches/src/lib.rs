//! What the benchmarks of the simulator share: connected pairs of hosts, and round trips on them.

use std::error::Error;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{Access, CompletionOpcode, Mtu, QueuePairOptions, ReceiveRequest, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::{HostHandle, SimHost, World};

/// What goes to and fro in a round trip.
pub const MESSAGE: [u8; 64] = [7; 64];
/// Far longer than anything takes.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// Half the send queue, so that it never fills.
const SIGNAL_INTERVAL: u64 = 8;

/// Nothing is expected to fail.
pub type Outcome<T> = Result<T, Box<dyn Error>>;

/// One end of a reliable connection, at MTU 4096.
#[expect(missing_docs, reason = "the types say it")]
pub struct End {
    pub is_client: bool,
    pub host: SimHost,
    pub peer: <SimHost as Host>::Connection,
    pub queue_pair: <SimHost as Backend>::QueuePair,
    pub region: <SimHost as Backend>::MemoryRegion,
    pub completions: <SimHost as Backend>::CompletionQueue,
    pub domain: <SimHost as Backend>::ProtectionDomain,
    pub context: <SimHost as Backend>::Context,
}

/// Adds two hosts that connect, register `length` bytes, and play their parts. Gives the client's.
pub fn add_pair<T: 'static>(
    world: &mut World,
    server: &str,
    length: usize,
    part: impl Fn(&End) -> Outcome<T> + Clone + 'static,
) -> HostHandle<T> {
    let play = move |host, peer, is_client| -> Outcome<T> {
        let end = End::new(host, peer, is_client, length)?;
        let result = part(&end)?;
        // The last message must arrive before its queue pair goes.
        end.meet()?;
        Ok(result)
    };
    let (serve, address) = (play.clone(), [server, ":1"].concat());
    world.host(server, move |host| {
        let peer = host.listen("0.0.0.0:1").unwrap().accept().unwrap();
        serve(host, peer, false).unwrap()
    });
    world.host([server, "-client"].concat(), move |host| {
        let peer = host.dial(&address, PATIENCE).unwrap();
        play(host, peer, true).unwrap()
    })
}

impl End {
    fn new(
        host: SimHost,
        peer: <SimHost as Host>::Connection,
        is_client: bool,
        length: usize,
    ) -> Outcome<Self> {
        let context = host.open_default_device()?;
        let domain = context.create_protection_domain()?;
        let completions = context.create_completion_queue(32)?;
        let queue_pair =
            domain.create_queue_pair(&QueuePairOptions::new(&completions, &completions))?;
        let region = domain.register(length, Access::FULL)?;
        let options = ConnectOptions::default().mtu(Mtu::Bytes4096);
        connect(&host, &context, &queue_pair, &peer, &options)?;
        Ok(Self { is_client, host, peer, queue_pair, region, completions, domain, context })
    }

    /// Waits for the other end to call this too.
    pub fn meet(&self) -> Outcome<()> {
        self.peer.send(b"")?;
        Ok(self.peer.receive().map(drop)?)
    }

    /// Waits for a completion, which must be a success.
    #[inline]
    pub fn next_completion(&self) -> Outcome<CompletionOpcode> {
        Ok(self.completions.poll_result(&self.host, PATIENCE)?.opcode())
    }

    /// Sends [`MESSAGE`] to and fro, and calls `before` with the number of each round.
    #[inline]
    pub fn ping_pong(&self, rounds: u64, mut before: impl FnMut(u64)) -> Outcome<()> {
        let Self { is_client, queue_pair, region, .. } = self;
        let mut send = SendRequest::send(region.entry(0, MESSAGE.len()));
        let receive = ReceiveRequest::new(region.entry(MESSAGE.len(), MESSAGE.len()));
        region.write(0, &MESSAGE)?;
        queue_pair.post_receive(&receive)?;
        for round in 0..rounds {
            before(round);
            send.signaled = round % SIGNAL_INTERVAL == 0;
            if *is_client {
                queue_pair.post_send(&send)?;
            }
            while self.next_completion()? != CompletionOpcode::Receive {}
            queue_pair.post_receive(&receive)?;
            if !is_client {
                queue_pair.post_send(&send)?;
            }
        }
        assert_eq!(region.read_to_vec(MESSAGE.len(), MESSAGE.len())?, MESSAGE);
        Ok(())
    }
}
