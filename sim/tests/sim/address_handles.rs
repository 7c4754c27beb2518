//! How long a datagram needs its address handle.

use muslin::prelude::*;
use muslin::{CompletionStatus, Payload, QueuePairOptions, QueuePairType, SendRequest};
use muslin_protocols::{ConnectOptions, activate};
use muslin_sim::{SimHost, World};

use crate::rig::SECOND;

fn send(host: &SimHost, drops_early: bool) -> CompletionStatus {
    let context = host.open_default_device().unwrap();
    let domain = context.create_protection_domain().unwrap();
    let queue = context.create_completion_queue(1).unwrap();
    let kind = QueuePairType::UnreliableDatagram;
    let options = QueuePairOptions::new(&queue, &queue).queue_pair_type(kind);
    let port = domain.create_queue_pair(&options).unwrap();
    let local = activate(host, &context, &port, &ConnectOptions::default()).unwrap();
    let peer = local.plan(&local.to_bytes()).unwrap().peer;
    let handle = domain.create_address_handle(&peer.path).unwrap();
    let to = handle.destination(peer.queue_pair, peer.qkey);
    port.post_send(&SendRequest::send(Payload::Entries(&[])).to(to).signaled()).unwrap();
    if drops_early {
        drop(handle);
    }
    queue.poll_timeout(host, SECOND).unwrap().unwrap().status()
}

#[test]
fn a_datagram_fails_if_its_handle_goes_before_it_starts() {
    let mut world = World::new(1);
    let statuses = world.host("a", |host| [send(&host, false), send(&host, true)]);
    world.run().unwrap();
    let expected = [CompletionStatus::Success, CompletionStatus::LocalQpOperation];
    assert_eq!(statuses.join().unwrap(), expected);
}
