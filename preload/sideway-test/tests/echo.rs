//! Two tokio tasks on the sideway crate, each asleep on its completion channel until it has news.

use std::error::Error;
use std::sync::Arc;

use rdma_mummy_sys::{ibv_ack_cq_events, ibv_get_cq_event, ibv_req_notify_cq};
use sideway::ibverbs::AccessFlags;
use sideway::ibverbs::address::AddressHandleAttribute;
use sideway::ibverbs::completion::{CompletionChannel, CompletionQueue, GenericCompletionQueue};
use sideway::ibverbs::device::DeviceList;
use sideway::ibverbs::device_context::{DeviceContext, Mtu};
use sideway::ibverbs::memory_region::MemoryRegion;
use sideway::ibverbs::queue_pair::{
    ExtendedQueuePair, PostSendGuard, QueuePair, QueuePairAttribute, QueuePairState, SetInlineData,
    SetScatterGatherEntry, WorkRequestFlags,
};
use tokio::io::unix::AsyncFd;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: u64 = 500;
const RECEIVE: u64 = 1;

struct End {
    context: Arc<DeviceContext>,
    channel: AsyncFd<Arc<CompletionChannel>>,
    queue: GenericCompletionQueue,
    pair: ExtendedQueuePair,
    inbox: Arc<MemoryRegion>,
    wakes: u64,
}

impl End {
    fn new() -> Result<Self> {
        let context = DeviceList::new()?.get(0).ok_or("no device")?.open()?;
        let (domain, channel) = (context.alloc_pd()?, context.create_comp_channel()?);
        channel.set_nonblocking(true)?;
        let mut builder = context.create_cq_builder();
        let queue =
            GenericCompletionQueue::from(builder.setup_comp_channel(&channel, 0).build_ex()?);
        let mut builder = domain.create_qp_builder();
        let pair = builder
            .setup_max_inline_data(8)
            .setup_send_cq(queue.clone())
            .setup_recv_cq(queue.clone())
            .build_ex()?;
        let word = Box::into_raw(Box::new(0_u64));
        // SAFETY: The word is never freed.
        let inbox = unsafe { domain.reg_mr(word as usize, 8, AccessFlags::LocalWrite) }?;
        // SAFETY: The channel keeps its descriptor for as long as it lives.
        let channel = unsafe { AsyncFd::register(channel) }?;
        Ok(Self { context, channel, queue, pair, inbox, wakes: 0 })
    }

    fn connect(&mut self, peer: u32) -> Result {
        let mut path = AddressHandleAttribute::new();
        path.setup_port(1)
            .setup_grh_src_gid_index(1)
            .setup_grh_dest_gid(&self.context.query_gid(1, 1)?);
        let to = |state| {
            let mut attributes = QueuePairAttribute::new();
            attributes.setup_state(state);
            attributes
        };
        self.pair.modify(
            to(QueuePairState::Init)
                .setup_pkey_index(0)
                .setup_port(1)
                .setup_access_flags(AccessFlags::LocalWrite),
        )?;
        self.pair.modify(
            to(QueuePairState::ReadyToReceive)
                .setup_path_mtu(Mtu::Mtu1024)
                .setup_dest_qp_num(peer)
                .setup_rq_psn(0)
                .setup_max_dest_read_atomic(0)
                .setup_min_rnr_timer(1)
                .setup_address_vector(&path),
        )?;
        self.pair.modify(
            to(QueuePairState::ReadyToSend)
                .setup_sq_psn(0)
                .setup_timeout(14)
                .setup_retry_cnt(7)
                .setup_rnr_retry(7)
                .setup_max_read_atomic(0),
        )?;
        Ok(())
    }

    fn send(&mut self, word: u64) -> Result {
        let mut batch = self.pair.start_post_send();
        batch
            .construct_wr(0, WorkRequestFlags::Signaled | WorkRequestFlags::Inline)
            .setup_send()
            .setup_inline_data(&word.to_ne_bytes());
        Ok(batch.post()?)
    }

    async fn receive(&mut self) -> Result<u64> {
        let mut batch = self.pair.start_post_recv();
        // SAFETY: It is the registered word.
        unsafe {
            batch.construct_wr(RECEIVE).setup_sge(self.inbox.lkey(), self.inbox.get_ptr() as u64, 8)
        };
        batch.post()?;
        loop {
            // SAFETY: The queue is live.
            assert_eq!(unsafe { ibv_req_notify_cq(self.queue.cq().as_ptr(), 0) }, 0);
            for completion in self.queue.start_poll().into_iter().flatten() {
                assert_eq!(completion.status(), 0);
                if completion.wr_id() == RECEIVE {
                    // SAFETY: The NIC is done with the word.
                    return Ok(unsafe { (self.inbox.get_ptr() as *const u64).read_volatile() });
                }
            }
            self.next_event().await?;
            self.wakes += 1;
        }
    }

    async fn next_event(&self) -> Result {
        let take = |channel: &Arc<CompletionChannel>| {
            let (mut queue, mut context) = (std::ptr::null_mut(), std::ptr::null_mut());
            // SAFETY: The channel is live, and so is the queue of an event until it is acknowledged.
            unsafe {
                if ibv_get_cq_event(channel.comp_channel().as_ptr(), &mut queue, &mut context) != 0
                {
                    return Err(std::io::Error::last_os_error());
                }
                ibv_ack_cq_events(queue, 1);
            }
            Ok(())
        };
        Ok(self.channel.async_io(tokio::io::Interest::READABLE, take).await?)
    }
}

#[tokio::test]
async fn each_word_comes_back_doubled() -> Result {
    let (mut client, mut server) = (End::new()?, End::new()?);
    client.connect(server.pair.qp_number())?;
    server.connect(client.pair.qp_number())?;
    let asking = async {
        for word in 1..=ROUNDS {
            client.send(word)?;
            assert_eq!(client.receive().await?, 2 * word);
        }
        Result::Ok(())
    };
    let answering = async {
        for _ in 0..ROUNDS {
            let word = server.receive().await?;
            server.send(2 * word)?;
        }
        Ok(())
    };
    tokio::try_join!(asking, answering)?;
    // On one thread, no answer can come before its task has gone to sleep.
    assert!(client.wakes >= ROUNDS, "{}", client.wakes);
    Ok(())
}
