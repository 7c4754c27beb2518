//! One end of a connection, with short names for what the tests' programs do.

use std::error::Error;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use muslin::prelude::*;
use muslin::{
    Access, Completion, CompletionOpcode, CompletionQueueOptions, QueuePairAttributes,
    QueuePairCapabilities, QueuePairOptions, QueuePairState, QueuePairType, ReceiveRequest,
    RemoteAddress, SendRequest, Sge,
};
use muslin_protocols::{ConnectOptions, PeerAddress, connect};
use muslin_sim::SimHost;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;
pub(crate) type Region = <SimHost as Backend>::MemoryRegion;
pub(crate) type Queue = <SimHost as Backend>::CompletionQueue;
pub(crate) type SharedQueue = <SimHost as Backend>::SharedReceiveQueue;
pub(crate) type Peer = <SimHost as Host>::Connection;
pub(crate) type End = Arc<Parts>;

/// Two packets and a bit.
pub(crate) const DATA: Range<usize> = 0..9000;
pub(crate) const FLAG: Range<usize> = 10_000..10_008;
pub(crate) const SPARE: Range<usize> = 10_008..10_016;
pub(crate) const DEPTH: u32 = 16;
const REGION_LENGTH: usize = 32 << 10;

pub(crate) struct Parts {
    pub(crate) host: SimHost,
    pub(crate) peer: Peer,
    pub(crate) context: <SimHost as Backend>::Context,
    pub(crate) domain: <SimHost as Backend>::ProtectionDomain,
    pub(crate) channel: <SimHost as Backend>::CompletionChannel,
    pub(crate) region: Region,
    pub(crate) remote: RemoteAddress,
    link: Option<Link>,
}

pub(crate) struct Link {
    host: SimHost,
    pub(crate) completions: Arc<Queue>,
    pub(crate) queue_pair: <SimHost as Backend>::QueuePair,
    /// Where its datagrams go.
    destination: Option<(<SimHost as Backend>::AddressHandle, PeerAddress)>,
}

impl Parts {
    pub(crate) fn new(host: SimHost, peer: Peer, access: Access) -> Outcome<End> {
        let context = host.open_default_device()?;
        let domain = context.create_protection_domain()?;
        let channel = context.create_completion_channel()?;
        let region = domain.register(REGION_LENGTH, access)?;
        let remote = RemoteAddress::default();
        let mut end = Self { host, peer, context, domain, channel, region, remote, link: None };
        end.link = Some(end.new_link()?);
        end.remote = end.swap_addresses(&end.region)?;
        Ok(Arc::new(end))
    }

    #[track_caller]
    pub(crate) fn new_queue(&self, size: u32) -> Outcome<Arc<Queue>> {
        let options = CompletionQueueOptions::new(size).channel(&self.channel);
        Ok(Arc::new(self.context.create_completion_queue_with(&options)?))
    }

    pub(crate) fn unconnected(&self, completions: &Arc<Queue>) -> Outcome<Link> {
        let capabilities = QueuePairCapabilities {
            max_send_wr: DEPTH,
            max_recv_wr: DEPTH,
            max_send_sge: 2,
            max_recv_sge: 2,
            max_inline_data: 64,
        };
        let options =
            QueuePairOptions::new(&**completions, &**completions).capabilities(capabilities);
        let queue_pair = self.domain.create_queue_pair(&options)?;
        Ok(Link {
            host: self.host.clone(),
            completions: Arc::clone(completions),
            queue_pair,
            destination: None,
        })
    }

    #[track_caller]
    pub(crate) fn connect(&self, link: &Link, options: ConnectOptions) -> Outcome {
        connect(&self.host, &self.context, &link.queue_pair, &self.peer, &options)?;
        Ok(())
    }

    /// Another connection, for which the peer must do the same.
    #[track_caller]
    pub(crate) fn link_on(&self, completions: &Arc<Queue>) -> Outcome<Link> {
        let link = self.unconnected(completions)?;
        self.connect(&link, ConnectOptions::default())?;
        Ok(link)
    }

    /// As [`Self::link_on`], of any type.
    #[track_caller]
    pub(crate) fn link_of(
        &self,
        kind: QueuePairType,
        completions: &Arc<Queue>,
        shared: Option<&SharedQueue>,
    ) -> Outcome<Link> {
        let sizes = QueuePairCapabilities { max_inline_data: 64, ..Default::default() };
        let mut options = QueuePairOptions::new(&**completions, &**completions).capabilities(sizes);
        (options.queue_pair_type, options.shared_receives) = (kind, shared);
        let (queue_pair, host) = (self.domain.create_queue_pair(&options)?, self.host.clone());
        let peer =
            connect(&host, &self.context, &queue_pair, &self.peer, &Default::default())?.peer;
        let destination = Some((self.domain.create_address_handle(&peer.path)?, peer));
        Ok(Link { host, completions: Arc::clone(completions), queue_pair, destination })
    }

    pub(crate) fn new_link(&self) -> Outcome<Link> {
        self.link_on(&self.new_queue(4 * DEPTH)?)
    }

    /// Another region, and the one that the peer makes with the same call.
    pub(crate) fn new_region(&self) -> Outcome<(Region, RemoteAddress)> {
        let region = self.domain.register(REGION_LENGTH, Access::FULL)?;
        let remote = self.swap_addresses(&region)?;
        Ok((region, remote))
    }

    fn swap_addresses(&self, region: &Region) -> Outcome<RemoteAddress> {
        self.peer.send(&region.remote(0).to_bytes())?;
        Ok(RemoteAddress::from_bytes(&self.peer.receive()?).ok_or("no address")?)
    }

    pub(crate) fn tell(&self) -> Outcome {
        Ok(self.peer.send(b"")?)
    }

    #[track_caller]
    pub(crate) fn hear(&self) -> Outcome {
        self.peer.receive()?;
        Ok(())
    }

    /// Long enough for all that is under way to finish, so that a race ends well.
    pub(crate) fn dawdle(&self) {
        self.host.sleep(Duration::from_millis(50));
    }

    pub(crate) fn entry(&self, bytes: Range<usize>) -> Sge {
        self.region.entry(bytes.start, bytes.len())
    }

    #[track_caller]
    pub(crate) fn store(&self, bytes: Range<usize>, value: u8) -> Outcome {
        Ok(self.region.write(bytes.start, &vec![value; bytes.len()])?)
    }

    #[track_caller]
    pub(crate) fn load(&self, bytes: Range<usize>) -> Outcome<Vec<u8>> {
        Ok(self.region.read_to_vec(bytes.start, bytes.len())?)
    }

    /// Spins until the word at `offset` has reached `least`.
    #[track_caller]
    pub(crate) fn acquire(&self, offset: usize, least: u64) -> Outcome {
        while self.region.load_acquire(offset)? < least {}
        Ok(())
    }

    // The one-sided requests go to the same bytes at the peer.

    pub(crate) fn write(&self, bytes: Range<usize>) -> SendRequest<'static> {
        SendRequest::write(self.entry(bytes.clone()), self.remote.offset(bytes.start))
    }

    pub(crate) fn read(&self, bytes: Range<usize>) -> SendRequest<'static> {
        SendRequest::read(self.entry(bytes.clone()), self.remote.offset(bytes.start))
    }

    pub(crate) fn add(&self, word: Range<usize>) -> SendRequest<'static> {
        SendRequest::fetch_add(self.entry(word.clone()), self.remote.offset(word.start), 1)
    }

    pub(crate) fn send(&self, bytes: Range<usize>) -> SendRequest<'static> {
        SendRequest::send(self.entry(bytes))
    }

    /// Sets the peer's `FLAG`.
    pub(crate) fn flag(&self) -> SendRequest<'static> {
        SendRequest::write(muslin::Payload::Inline(&[1; 8]), self.remote.offset(FLAG.start))
    }

    #[track_caller]
    pub(crate) fn receive(&self, bytes: Range<usize>) -> Outcome {
        Ok(self.queue_pair.post_receive(&ReceiveRequest::new(self.entry(bytes)))?)
    }
}

impl Deref for Parts {
    type Target = Link;

    fn deref(&self) -> &Link {
        self.link.as_ref().unwrap()
    }
}

impl Link {
    #[track_caller]
    pub(crate) fn post(&self, request: SendRequest<'_>) -> Outcome {
        let to = self
            .destination
            .as_ref()
            .map(|(handle, peer)| handle.destination(peer.queue_pair, peer.qkey));
        Ok(self.queue_pair.post_send(&to.map_or(request, |to| request.to(to)))?)
    }

    #[track_caller]
    pub(crate) fn post_receive(&self, entry: Sge) -> Outcome {
        Ok(self.queue_pair.post_receive(&ReceiveRequest::new(entry))?)
    }

    #[track_caller]
    pub(crate) fn wait(&self) -> Outcome<Completion> {
        let completion = self.completions.poll_timeout(&self.host, Duration::MAX)?;
        Ok(completion.ok_or("no completion")?.result()?)
    }

    /// Passes over the completions of the send queue.
    #[track_caller]
    pub(crate) fn wait_for_message(&self) -> Outcome {
        use CompletionOpcode::{Receive, ReceiveWrite};
        while !matches!(self.wait()?.opcode(), Receive | ReceiveWrite) {}
        Ok(())
    }

    /// Posts a request, and polls its completion.
    #[track_caller]
    pub(crate) fn run(&self, request: SendRequest<'_>) -> Outcome {
        self.post(request.signaled())?;
        self.wait().map(drop)
    }

    pub(crate) fn move_to(&self, state: QueuePairState) -> Outcome {
        Ok(self.queue_pair.modify(&QueuePairAttributes::to(state))?)
    }
}
