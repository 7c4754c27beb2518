use std::error::Error;
use std::time::Duration;

use muslin::prelude::*;
use muslin_protocols::gpu::{Element, Gpu, Post, RemoteBuffer, Request, Transport};
use muslin_sim::World;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SLICE: usize = 5000;
const WARPS: usize = 3;
const COUNTER: usize = 16_000;

fn sender<B: Backend>(host: &B, transport: Transport) -> Result<()> {
    let peer = host.dial("receiver:7471", Duration::from_secs(1))?;
    let gpu = Gpu::open(host)?;
    let endpoint = gpu.connect(transport, &peer)?;
    let data = gpu.allocate(WARPS * SLICE)?;
    let remote = RemoteBuffer::from_bytes(&peer.receive()?).ok_or("not a buffer")?;
    let lists = (0..WARPS).map(|warp| {
        let slice = data.element(&remote).local_offset(warp * SLICE).remote_offset(warp * SLICE);
        endpoint.create_list(&[slice.length(SLICE), Element::counter(&remote, COUNTER)])
    });
    let lists = lists.collect::<std::result::Result<Vec<_>, _>>()?;
    let kernel = gpu.launch(1, 32 * WARPS as u32, move |thread| {
        let (warp, mut request) = (thread.index() / 32, Request::new());
        if thread.index() % 32 == 7 {
            data.write(warp * SLICE, &[warp as u8 + 1; SLICE]).unwrap();
        }
        lists[warp]
            .put_multi(thread.warp(), 1, Post::no_delay().request(&mut request))
            .accepted()?;
        request.wait(thread.warp())
    })?;
    kernel.join()?.into_iter().collect::<std::result::Result<(), _>>()?;
    peer.receive()?;
    Ok(())
}

fn receiver<B: Backend>(host: &B, transport: Transport) -> Result<Vec<Vec<u8>>> {
    let peer = host.listen("0.0.0.0:7471")?.accept()?;
    let gpu = Gpu::open(host)?;
    let _endpoint = gpu.connect(transport, &peer)?;
    let data = gpu.allocate(COUNTER + 8)?;
    peer.send(&data.share().to_bytes())?;
    let buffer = data.clone();
    let kernel = gpu.launch(1, WARPS as u32, move |thread| {
        while thread.index() == 0 && thread.counter_read(&buffer, COUNTER).unwrap() < WARPS as u64 {
        }
        thread.sync_threads();
        buffer.read_to_vec(thread.index() * SLICE, SLICE).unwrap()
    })?;
    let slices = kernel.join()?;
    peer.send(b"done")?;
    peer.receive().ok();
    Ok(slices)
}

#[test]
fn a_counter_that_has_moved_vouches_for_the_data() -> Result<()> {
    for (seed, transport) in (0..20).zip([Transport::Rc, Transport::Ipc].into_iter().cycle()) {
        let mut world = World::new(seed);
        let sender = world.host("sender", move |host| sender(&host, transport));
        let receiver = world.host("receiver", move |host| receiver(&host, transport));
        world.run()?;
        sender.join()??;
        assert_eq!(receiver.join()??, [[1; SLICE], [2; SLICE], [3; SLICE]]);
    }
    Ok(())
}
