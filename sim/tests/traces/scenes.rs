//! Small programs whose runs the tests read. Snapshots name their lines.

use std::time::Duration;

use muslin::prelude::*;
use muslin::{Access, Mtu, Payload, QueuePairOptions, ReceiveRequest, SendRequest};
use muslin_protocols::{ConnectOptions, connect};
use muslin_sim::{Fault, SimHost, Trace, World};

use crate::rig::{End, Rig, SECOND};

pub(crate) const MTU: usize = 1024;
/// The numbers wrap within the first long message.
pub(crate) const FIRST_PSN: u32 = 0xff_fffe;

/// Records a run, whether or not it fails.
pub(crate) fn trace(mut world: World, faults: impl IntoIterator<Item = Fault>) -> Trace {
    world.record();
    faults.into_iter().for_each(|fault| world.inject(fault));
    let _ = world.run();
    world.trace().unwrap()
}

pub(crate) fn options() -> ConnectOptions {
    ConnectOptions::default().mtu(Mtu::Bytes1024).psn(100)
}

pub(crate) fn pair(
    options: ConnectOptions,
    a: impl FnOnce(End) + 'static,
    b: impl FnOnce(End) + 'static,
) -> World {
    Rig { options, ..Rig::default() }.world(1, a, b).0
}

fn serve(end: End) {
    end.serve();
}

/// `a` writes `count` times, and panics if one fails.
pub(crate) fn writes(count: u64, length: usize) -> World {
    let writer = move |end: End| {
        for id in 0..count {
            let write = SendRequest::write(end.region.entry(0, length), end.remote);
            end.queue_pair.post_send(&write.id(id).signaled()).unwrap();
            end.next().result().expect("the write lands");
        }
    };
    pair(options(), writer, serve)
}

/// `a` sends at once, and `b` posts its receive after `delay`, if ever.
pub(crate) fn late_receive(delay: Option<Duration>) -> World {
    let sender = |end: End| {
        end.queue_pair.post_send(&SendRequest::send(end.region.entry(0, 64)).signaled()).unwrap();
        end.next().result().unwrap();
    };
    let receiver = move |end: End| {
        if let Some(delay) = delay {
            end.host.sleep(delay);
            end.queue_pair.post_receive(&ReceiveRequest::new(end.region.entry(0, 64))).unwrap();
        }
        end.next().result().unwrap();
        end.serve();
    };
    pair(options().rnr_retry(7), sender, receiver)
}

/// `a` stores to a buffer that its write still owns, and then spins `spins` more writes.
pub(crate) fn reused_buffer(spins: u64) -> World {
    let writer = move |end: End| {
        let write = SendRequest::write(end.region.entry(0, 8), end.remote).signaled();
        end.region.write(0, b"first").unwrap();
        end.queue_pair.post_send(&write).unwrap();
        end.region.write(0, b"second").unwrap();
        end.next().result().unwrap();
        for _ in 0..spins {
            end.queue_pair.post_send(&write).unwrap();
            end.next().result().unwrap();
        }
    };
    pair(options(), writer, serve)
}

/// Every opcode of the model, in messages of `short` and of two and a half packets. The last
/// request has a wrong key.
pub(crate) fn every_opcode(gid_index: u8, short: usize) -> World {
    let requester = move |end: End| {
        end.region.write(0, &[b'x'; 3 * MTU]).unwrap();
        end.peer.receive().unwrap();
        let (word, remote) = (end.region.entry(0, 8), end.remote);
        let mut requests = Vec::new();
        for entry in [short, 2 * MTU + MTU / 2].map(|length| end.region.entry(0, length)) {
            requests.extend([
                SendRequest::send(entry).solicited(),
                SendRequest::send_with_immediate(entry, 0x0102_0304),
                SendRequest::write(entry, remote),
                SendRequest::write_with_immediate(entry, remote, 0x0506_0708),
                SendRequest::read(entry, remote),
            ]);
        }
        requests.push(SendRequest::fetch_add(word, remote.offset(8 * MTU), 5));
        requests.push(SendRequest::compare_swap(word, remote.offset(8 * MTU), 5, 9));
        requests.push(SendRequest::write(Payload::Inline(b""), remote));
        requests.push(SendRequest::write(word, Default::default()));
        for request in requests {
            end.queue_pair.post_send(&request.signaled()).unwrap();
            end.next();
        }
    };
    let responder = |end: End| {
        for slot in 0..6 {
            let into = end.region.entry((16 + 4 * slot) * MTU, 4 * MTU);
            end.queue_pair.post_receive(&ReceiveRequest::new(into)).unwrap();
        }
        end.peer.send(b"ready").unwrap();
        end.serve();
    };
    pair(options().psn(FIRST_PSN).gid_index(gid_index), requester, responder)
}

/// The first host writes to each of the others.
pub(crate) fn star(hosts: usize) -> World {
    let mut world = World::new(1);
    world.host("hub", move |host| {
        for index in 1..hosts {
            greet(&host, host.dial(&format!("node{index}:1"), SECOND).unwrap(), true);
        }
    });
    for index in 1..hosts {
        world.host(format!("node{index}"), |host| {
            greet(&host, host.listen("0.0.0.0:1").unwrap().accept().unwrap(), false);
        });
    }
    world
}

fn greet(host: &SimHost, peer: <SimHost as Host>::Connection, sends: bool) {
    let context = host.open_default_device().unwrap();
    let domain = context.create_protection_domain().unwrap();
    let queue = context.create_completion_queue(4).unwrap();
    let pair = domain.create_queue_pair(&QueuePairOptions::new(&queue, &queue)).unwrap();
    let region = domain.register(64, Access::FULL).unwrap();
    connect(host, &context, &pair, &peer, &options()).unwrap();
    match sends {
        true => pair.post_send(&SendRequest::send(region.entry(0, 64)).signaled()).unwrap(),
        false => pair.post_receive(&ReceiveRequest::new(region.entry(0, 64))).unwrap(),
    }
    queue.poll_timeout(host, SECOND).unwrap();
}
