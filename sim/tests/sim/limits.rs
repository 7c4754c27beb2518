//! A profile's limits on address handles, shared receive queues, windows and datagrams.

use muslin::prelude::*;
use muslin::{CompletionStatus, Errno, QueuePairOptions, QueuePairType, SendRequest, WindowType};
use muslin_protocols::connect;

use crate::rig::{End, Rig};

fn on_both(keys: &str, part: impl Fn(End) + Copy + 'static) {
    let profile = format!("version = 1\n{keys}").parse().unwrap();
    Rig { profile, ..Rig::default() }.world(1, part, part).0.run().unwrap();
}

/// Two can be made, a third cannot, and dropping one makes room.
fn holds_two<T>(create: impl Fn() -> Result<T, muslin::CreateError>) {
    let [first, _second] = [(); 2].map(|()| create().unwrap());
    assert_eq!(create().err().map(|error| error.errno()), Some(Errno::ENOMEM));
    drop(first);
    create().unwrap();
}

#[test]
fn objects_are_counted() {
    on_both("[limits]\nmax_ah = 2\nmax_srq = 2\nmax_mw = 2", |end| {
        let path = end.queue_pair.query().unwrap().path.unwrap();
        holds_two(|| end.domain.create_address_handle(&path));
        holds_two(|| end.domain.create_shared_receive_queue(1, 1));
        holds_two(|| end.domain.create_window(WindowType::Two));
    });
}

#[test]
fn what_a_device_lacks_is_not_supported() {
    on_both("limits.max_srq = 0\ndevice.windows_type_1 = false", |End { domain, .. }| {
        let errors = [
            domain.create_shared_receive_queue(1, 1).unwrap_err(),
            domain.create_window(WindowType::One).unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.errno()), [Errno::EOPNOTSUPP; 2]);
        domain.create_window(WindowType::Two).unwrap();
    });
}

#[test]
fn a_datagram_is_held_to_the_mtu_and_a_uc_message_to_the_largest() {
    use QueuePairType::{UnreliableConnection, UnreliableDatagram};
    on_both("[limits]\nactive_mtu = 512\nmax_msg_sz = 2000", |end| {
        for (kind, most) in [(UnreliableDatagram, 512), (UnreliableConnection, 2000)] {
            let options = QueuePairOptions::new(&end.completions, &end.completions);
            let pair = end.domain.create_queue_pair(&options.queue_pair_type(kind)).unwrap();
            let plan = connect(&end.host, &end.context, &pair, &end.peer, &Default::default());
            let peer = plan.unwrap().peer;
            let handle = end.domain.create_address_handle(&peer.path).unwrap();
            let statuses = [most, most + 1].map(|length| {
                let send = SendRequest::send(end.region.entry(0, length)).signaled();
                pair.post_send(&send.to(handle.destination(peer.queue_pair, peer.qkey))).unwrap();
                end.next().status()
            });
            assert_eq!(statuses, [CompletionStatus::Success, CompletionStatus::LocalLength]);
        }
    });
}
