//! Addressing on an InfiniBand link.

use muslin::prelude::*;
use muslin::{
    Access, DatagramHeader, Gid, GidType, LinkLayer, Path, QueuePairAttributes, QueuePairOptions,
    QueuePairState, QueuePairType, ReceiveRequest, Route, SendRequest,
};
use muslin_sim::{Profile, SimHost, World};

use crate::rig::{End, Rig, SECOND};

const QKEY: u32 = 7;

fn infiniband() -> Profile {
    "version = 1\nchoices.infiniband = true".parse().unwrap()
}

#[test]
fn ports_have_lids_and_connect_by_them() {
    let part = |end: End| {
        let (port, gids) = (end.context.query_port(1).unwrap(), end.context.query_gids(1).unwrap());
        assert_eq!(port.link_layer, LinkLayer::InfiniBand);
        assert_eq!(gids.iter().map(|it| it.gid_type).collect::<Vec<_>>(), [GidType::InfiniBand]);
        let write = SendRequest::write(end.region.entry(0, 8), end.remote.offset(8));
        end.queue_pair.post_send(&write.signaled()).unwrap();
        end.next().result().unwrap();
        end.peer.send(b"done").unwrap();
        end.peer.receive().unwrap();
        let path = end.queue_pair.query().unwrap().path.unwrap();
        (port.lid, path.lid, path.route)
    };
    let (mut world, a, b) = Rig { profile: infiniband(), ..Rig::default() }.world(1, part, part);
    world.run().unwrap();
    assert_eq!([a.join().unwrap(), b.join().unwrap()], [(1, 2, None), (2, 1, None)]);
}

/// Sends a datagram to its own queue pair. If it comes, gives its LID and its header's source.
fn loop_back(host: &SimHost, path: Path) -> Option<(u16, Option<Gid>)> {
    let context = host.open_default_device().unwrap();
    let domain = context.create_protection_domain().unwrap();
    let queue = context.create_completion_queue(2).unwrap();
    let kind = QueuePairType::UnreliableDatagram;
    let options = QueuePairOptions::new(&queue, &queue).queue_pair_type(kind);
    let region = domain.register(64, Access::LOCAL_WRITE).unwrap();
    let port = domain.create_queue_pair(&options).unwrap();
    let to = QueuePairAttributes::to;
    port.modify(&to(QueuePairState::Init).port(1).pkey_index(0).qkey(QKEY)).unwrap();
    port.modify(&to(QueuePairState::ReadyToReceive)).unwrap();
    port.modify(&to(QueuePairState::ReadyToSend).send_psn(0)).unwrap();
    port.post_receive(&ReceiveRequest::new(region.entry(0, 48))).unwrap();
    let handle = domain.create_address_handle(&path).unwrap();
    let send = SendRequest::send(region.entry(48, 8));
    port.post_send(&send.to(handle.destination(port.number(), QKEY))).unwrap();

    let done = queue.poll_timeout(host, SECOND).unwrap()?.result().unwrap();
    assert_eq!(done.length(), 48, "the header's room counts even when it is empty");
    let header = region.read_to_vec(0, 40).unwrap().try_into().unwrap();
    let back = context.reply_path(1, &done, &header).unwrap().unwrap();
    assert_eq!(back, path);
    let source = || DatagramHeader::parse(&header).unwrap().source;
    Some((done.source_lid(), done.has_header().then(source)))
}

#[test]
fn a_datagram_goes_by_lid_and_has_a_header_only_with_a_route() {
    let mut world = World::with_profile(1, infiniband());
    world.host("a", |host| {
        let gid = host.open_default_device().unwrap().query_gids(1).unwrap()[0].gid;
        let routed = |lid, gid| {
            let mut path = Path::global(1, Route::new(0, gid));
            path.lid = lid;
            path
        };
        assert_eq!(loop_back(&host, Path::local(1, 1)), Some((1, None)));
        assert_eq!(loop_back(&host, routed(1, gid)), Some((1, Some(gid))));
        for astray in
            [Path::local(1, 0), Path::local(1, 2), routed(0, gid), routed(1, Gid([1; 16]))]
        {
            assert_eq!(loop_back(&host, astray), None, "{astray:?}");
        }
    });
    world.run().unwrap();
}

#[test]
fn a_reply_keeps_the_class_of_service() {
    // The link-local GID, and on RoCE the IPv4 one, whose header has no flow label.
    for (profile, index, flow_label) in
        [(infiniband(), 0, 0xabcde), (Profile::default(), 0, 0xabcde), (Profile::default(), 1, 0)]
    {
        let mut world = World::with_profile(1, profile);
        world.host("a", move |host| {
            let context = host.open_default_device().unwrap();
            let mut route = Route::new(index, context.query_gids(1).unwrap()[index as usize].gid);
            (route.traffic_class, route.flow_label) = (0x68, flow_label);
            let mut path = Path::global(1, route);
            path.lid = context.query_port(1).unwrap().lid;
            // Only InfiniBand's header has it.
            path.service_level = if path.lid == 0 { 0 } else { 3 };
            assert!(loop_back(&host, path).is_some());
        });
        world.run().unwrap();
    }
}
