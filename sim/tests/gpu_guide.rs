//! The kernel that `docs/gpu.md` walks through.

use std::error::Error;
use std::time::Duration;

use muslin::Status;
use muslin::prelude::*;
use muslin_protocols::gpu::{
    Buffer, Element, Gpu, Increment, MemoryList, Part, Post, RemoteBuffer, Request, Thread,
    Transport,
};
use muslin_sim::World;

type Fallible<T> = Result<T, Box<dyn Error>>;

const THREADS: usize = 64;
const WARPS: usize = THREADS / 32;
/// Each thread has a word of 8 bytes, and the receiver's counter lies behind them all.
const DATA: usize = THREADS * 8;

/// Each thread stores a square. Each warp then sends its 32, and adds 1 to the peer's counter.
fn send_squares<B: Backend>(
    thread: &Thread<B>,
    data: &Buffer<B>,
    list: &MemoryList<B>,
) -> Result<(), Status> {
    let index = thread.index();
    data.write(index * 8, &(index as u64).pow(2).to_le_bytes()).or(Err(Status::OutOfRange))?;

    let offset = index / 32 * 256;
    let part = Part { index: 0, local_offset: offset, remote_offset: offset, length: 256 };
    let increment = Increment { index: 1, remote_offset: 0, value: 1 };
    let mut request = Request::new();
    let post = Post::no_delay().request(&mut request);
    list.put_multi_partial(thread.warp(), &[part], increment, post).accepted()?;
    request.wait(thread.warp())
}

fn sender<B: Backend>(host: &B, transport: Transport) -> Fallible<()> {
    let peer = host.dial("receiver:7471", Duration::from_secs(5))?;
    let gpu = Gpu::open(host)?;
    let endpoint = gpu.connect(transport, &peer)?;
    let data = gpu.allocate(DATA)?;
    let remote = RemoteBuffer::from_bytes(&peer.receive()?).ok_or("not a buffer")?;
    let list = endpoint.create_list(&[data.element(&remote), Element::counter(&remote, DATA)])?;

    let kernel = gpu.launch(1, THREADS as u32, move |thread| send_squares(thread, &data, &list))?;
    kernel.join()?.into_iter().collect::<Result<(), _>>()?;
    Ok(peer.send(b"done")?)
}

fn receiver<B: Backend>(host: &B, transport: Transport) -> Fallible<Vec<u8>> {
    let peer = host.listen("0.0.0.0:7471")?.accept()?;
    let gpu = Gpu::open(host)?;
    let _endpoint = gpu.connect(transport, &peer)?;
    let data = gpu.allocate(DATA + 8)?;
    peer.send(&data.share().to_bytes())?;

    while data.counter_read(DATA)? < WARPS as u64 {}
    let squares = data.read_to_vec(0, DATA)?;
    peer.receive()?; // The endpoint must outlive the sender's requests.
    Ok(squares)
}

#[test]
fn the_receiver_gets_every_square() -> Fallible<()> {
    let squares: Vec<_> = (0..THREADS as u64).flat_map(|it| it.pow(2).to_le_bytes()).collect();
    for transport in [Transport::Rc, Transport::Ipc] {
        for seed in 0..20 {
            let mut world = World::new(seed);
            let sender = world.host("sender", move |host| sender(&host, transport));
            let receiver = world.host("receiver", move |host| receiver(&host, transport));
            world.run()?;
            sender.join()??;
            assert_eq!(receiver.join()??, squares, "{transport}, seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn the_guide_shows_this_code() {
    let (_, code) = include_str!("gpu_guide.rs").split_once("\n\n").unwrap();
    let (code, _) = code.split_once("\n#[test]\nfn the_guide").unwrap();
    let (kernel, host) = code.split_at(code.find("\nfn sender").unwrap());
    let guide = include_str!("../../docs/gpu.md");
    assert!(guide.contains(kernel), "the kernel is now:\n{kernel}");
    assert!(guide.contains(host), "the host's code is now:\n{host}");
}
