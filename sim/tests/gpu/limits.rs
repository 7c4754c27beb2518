//! Refusals on the host that suit no conformance case: one is large, and one needs both transports.

use std::time::Duration;

use muslin::Status;
use muslin::log::Level;
use muslin::prelude::*;
use muslin_protocols::gpu::{Element, Gpu, GpuError, RemoteBuffer, Transport};
use muslin_sim::{SimHost, World};

type Connection = <SimHost as Host>::Connection;

/// Runs `body` on two hosts, the first of which it is told is the dialler. Gives the errors' log.
fn on_two_hosts(body: fn(&SimHost, Connection, bool)) -> String {
    let mut world = World::new(0);
    let log = world.log().capture(Level::Error);
    world.host("a", move |host| body(&host, host.dial("b:1", Duration::MAX).unwrap(), true));
    world.host("b", move |host| body(&host, host.listen("b:1").unwrap().accept().unwrap(), false));
    world.run().unwrap();
    log.text()
}

fn status<T>(result: Result<T, GpuError>) -> Option<Status> {
    result.err().map(|error| error.status())
}

#[test]
fn a_list_has_up_to_2_to_the_20_elements() {
    let log = on_two_hosts(|host, peer, dials| {
        let gpu = Gpu::open(host).unwrap();
        let (endpoint, buffer) = (gpu.connect(Transport::Rc, &peer), gpu.allocate(8).unwrap());
        peer.send(&buffer.share().to_bytes()).unwrap();
        let remote = RemoteBuffer::from_bytes(&peer.receive().unwrap()).unwrap();
        if dials {
            let endpoint = endpoint.unwrap();
            let elements = vec![Element::counter(&remote, 0); (1 << 20) + 1];
            assert_eq!(status(endpoint.create_list(&elements[1..])), None);
            assert_eq!(status(endpoint.create_list(&elements)), Some(Status::ExceedsLimit));
        }
    });
    assert!(log.ends_with("ep=0 was given 1048577 elements, over 1048576\n"), "{log}");
}

#[test]
fn both_ends_must_choose_the_same_transport() {
    let log = on_two_hosts(|host, peer, dials| {
        let transport = if dials { Transport::Rc } else { Transport::Ipc };
        let connected = Gpu::open(host).unwrap().connect(transport, &peer);
        assert_eq!(status(connected), Some(Status::Unreachable));
    });
    assert!(log.contains("this end uses rc, and the peer uses ipc"), "{log}");
    assert!(log.contains("this end uses ipc, and the peer uses rc"), "{log}");
}
