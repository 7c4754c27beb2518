//! What both sides share, and is not counted: the objects, and the wait for the device.

use std::time::Duration;

use muslin::prelude::*;
use muslin::{
    Access, CompletionQueueOptions, Notify, QueuePairCapabilities, QueuePairOptions, RemoteAddress,
    Sge,
};
use muslin_protocols::{ConnectOptions, LocalEnd};
use muslin_real::{
    RealCompletionChannel, RealCompletionQueue, RealHost, RealMemoryRegion, RealQueuePair,
};

use crate::{CHAIN, INLINE};

const MESSAGE: usize = 64;
const DEPTH: u32 = 2 * CHAIN as u32;
const PATIENCE: Duration = Duration::from_secs(20);

/// A queue pair that is connected to itself.
pub(crate) struct Rig {
    pub(crate) queue_pair: RealQueuePair,
    pub(crate) sent: RealCompletionQueue,
    pub(crate) received: RealCompletionQueue,
    pub(crate) source: Sge,
    pub(crate) target: Sge,
    pub(crate) remote: RemoteAddress,
    channel: RealCompletionChannel,
    _region: RealMemoryRegion,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let host = RealHost::new();
        let context = host.open_default_device().unwrap();
        let domain = context.create_protection_domain().unwrap();
        let channel = context.create_completion_channel().unwrap();
        let options = CompletionQueueOptions::new(DEPTH).channel(&channel);
        let [sent, received] =
            [(); 2].map(|()| context.create_completion_queue_with(&options).unwrap());
        let region =
            domain.register(2 * MESSAGE, Access::LOCAL_WRITE | Access::REMOTE_WRITE).unwrap();
        let options = QueuePairOptions::new(&sent, &received).capabilities(QueuePairCapabilities {
            max_send_wr: DEPTH,
            max_recv_wr: DEPTH,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: INLINE.len() as u32,
        });
        let queue_pair = domain.create_queue_pair(&options).unwrap();
        let end = LocalEnd::new(&host, &context, &queue_pair, &ConnectOptions::default()).unwrap();
        let plan = end.plan(&end.to_bytes()).unwrap();
        for step in [end.init(), plan.ready_to_receive, plan.ready_to_send] {
            queue_pair.modify(&step).unwrap();
        }
        let [source, target] = [0, MESSAGE].map(|offset| region.entry(offset, MESSAGE));
        let remote = region.remote(MESSAGE);
        let rig =
            Self { queue_pair, sent, received, source, target, remote, channel, _region: region };
        rig.arm();
        rig
    }

    /// Sleeps until a round's last send, which is signalled and solicited, has completed at both
    /// ends. Spinning would make the number of polls depend on the device's pace.
    pub(crate) fn wait(&self) {
        for _ in 0..2 {
            self.channel.wait_timeout(PATIENCE).unwrap().expect("a completion");
        }
        self.arm();
    }

    fn arm(&self) {
        self.sent.arm(Notify::Any).unwrap();
        self.received.arm(Notify::Solicited).unwrap();
    }
}
