//! What only CUDA's transports have: wide copies, kinds of memory and stale handles.

use std::time::Duration;

use muslin::Status;
use muslin::log::Level;
use muslin::prelude::*;
use muslin_protocols::gpu::{GpuError, RemoteBuffer, Transport};
use muslin_real::cuda::{Argument, Endpoint, Gpu, MemoryKind};
use muslin_sim::{SimHost, World};

use crate::probes::{connect, cuda, gpu, launch};

#[test]
#[ignore = "needs CUDA"]
fn a_copy_is_exact_at_every_misalignment() {
    const SIZE: usize = 600;
    let ((near, _log), (far, _)) = (gpu(), gpu());
    let (source, target) = (near.allocate(SIZE).unwrap(), far.allocate(SIZE).unwrap());
    let list = connect(&near, &far).create_list(&[source.element(&target.share())]).unwrap();
    let bytes: Vec<_> = (0..SIZE).map(|i| (i % 251 + 1) as u8).collect();
    source.write(0, &bytes).unwrap();
    for (from, to) in (0..16).flat_map(|from| (0..16).map(move |to| (from, to))) {
        for length in [1, 15, 33, 577] {
            target.write(0, &[0; SIZE]).unwrap();
            launch(&near, "put", 3, &[&list, &from, &to, &length]).join().unwrap();
            let mut expected = vec![0; SIZE];
            expected[to..][..length].copy_from_slice(&bytes[from..][..length]);
            assert_eq!(target.read_to_vec(0, SIZE).unwrap(), expected, "{from} to {to}, {length}");
        }
    }
}

#[test]
#[ignore = "needs CUDA"]
fn keys_of_a_freed_buffer_do_not_reach_the_next_owner_of_its_memory() {
    const SIZE: usize = 50_000;
    let ((near, log), (far, _)) = (gpu(), gpu());
    let (source, target) = (near.allocate(8).unwrap(), far.allocate(SIZE).unwrap());
    source.write(0, &[7; 8]).unwrap();
    target.write(0, &[9; SIZE]).unwrap();
    let endpoint = connect(&near, &far);
    let keys = endpoint.create_keys(&[source.element(&target.share())]).unwrap()[0];
    let address = target.address();
    drop(target);
    // Other tests' kernels may hold the memory back for a while.
    let mut buffers = (0..2000).map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        far.allocate(SIZE).unwrap()
    });
    let next = buffers.find(|buffer| buffer.address() == address).unwrap();
    launch(&near, "put_with_keys", 1, &[&endpoint, &keys]).join().unwrap();
    assert!(log.text().ends_with("Address not valid: a buffer has been freed\n"), "{}", log.text());
    assert_eq!(next.read_to_vec(0, SIZE).unwrap(), [0; SIZE]);
}

#[test]
#[ignore = "needs CUDA"]
fn a_description_that_is_longer_than_its_memory_is_refused() {
    let ((near, _log), (far, _)) = (gpu(), gpu());
    let (source, target) = (near.allocate(8).unwrap(), far.allocate(8).unwrap());
    let mut remote = target.share();
    remote.0.length = 1 << 40;
    let made = connect(&near, &far).create_list(&[source.element(&remote)]);
    assert_eq!(made.unwrap_err().status(), Status::NoDevice);
}

/// Runs `body` with a peer that has a buffer for each transport, and gives the log.
fn with_peer(
    transport: Transport,
    body: impl FnOnce(&Gpu<SimHost>, Endpoint<SimHost>, [RemoteBuffer; 2]) + 'static,
) -> String {
    drop(gpu());
    let mut world = World::new(0);
    let log = world.log().capture(Level::Warn);
    world.host("near", move |host| {
        let peer = host.dial("far:1", Duration::MAX).unwrap();
        let gpu = Gpu::open(&host, cuda()).unwrap();
        let endpoint = gpu.connect(transport, &peer).unwrap();
        body(
            &gpu,
            endpoint,
            [(); 2].map(|()| RemoteBuffer::from_bytes(&peer.receive().unwrap()).unwrap()),
        );
    });
    world.host("far", move |host| {
        let peer = host.listen("far:1").unwrap().accept().unwrap();
        let gpu = Gpu::open(&host, cuda()).unwrap();
        let _endpoint = gpu.connect(transport, &peer).unwrap();
        let buffers = [Transport::Rc, Transport::Ipc].map(|it| gpu.allocate_for(it, 8).unwrap());
        buffers.iter().for_each(|buffer| peer.send(&buffer.share().to_bytes()).unwrap());
        peer.receive().unwrap_err();
    });
    world.run_paced().unwrap();
    log.text()
}

#[test]
#[ignore = "needs CUDA"]
fn each_transport_refuses_the_kind_of_memory_that_it_cannot_reach() {
    // By local and then remote kind: pinned, device.
    for (transport, reached) in
        [(Transport::Rc, [[true, false], [false, false]]), (Transport::Ipc, [[false, true]; 2])]
    {
        with_peer(transport, move |gpu, endpoint, remotes| {
            let locals = [Transport::Rc, Transport::Ipc].map(|it| gpu.allocate_for(it, 8).unwrap());
            assert_eq!(
                locals.each_ref().map(|it| it.kind()),
                [MemoryKind::Pinned, MemoryKind::Device]
            );
            let made = locals.map(|local| {
                remotes.each_ref().map(|remote| {
                    let list = endpoint.create_list(&[local.element(remote)]);
                    list.as_ref().map(drop).map_err(GpuError::status)
                })
            });
            assert_eq!(
                made,
                reached.map(|row| row.map(|it| it.then_some(()).ok_or(Status::NoDevice)))
            );
        });
    }
}

#[test]
#[ignore = "needs CUDA"]
fn a_send_on_a_dropped_endpoint_is_refused() {
    struct Raw(Vec<u8>);

    impl Argument for Raw {
        fn to_bytes(&self) -> Vec<u8> {
            self.0.clone()
        }
    }

    let log = with_peer(Transport::Rc, |gpu, endpoint, [remote, _]| {
        let data = gpu.allocate(8).unwrap();
        let keys = endpoint.create_keys(&[data.element(&remote)]).unwrap()[0];
        let raw = Raw(endpoint.to_bytes());
        drop(endpoint);
        launch(gpu, "put_with_keys", 1, &[&raw, &keys]).join().unwrap();
    });
    assert!(log.ends_with("Request canceled: the endpoint has been dropped\n"), "{log}");
}
