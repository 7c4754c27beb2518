//! Communication from inside CUDA kernels.
//!
//! This is the host's side. Its names are those of [`muslin_protocols::gpu`], and a kernel that
//! includes `muslin/device.cuh` gets the same calls, statuses and log lines as a Rust kernel. CUDA
//! and NVRTC are loaded when they are first needed, so a program starts without them.
//!
//! ```no_run
//! use muslin::prelude::*;
//! use muslin_protocols::gpu::{Element, RemoteBuffer, Transport};
//! use muslin_real::cuda::{Cuda, Gpu};
//!
//! const SOURCE: &str = r#"
//!     #include "muslin/device.cuh"
//!     using namespace muslin;
//!
//!     extern "C" __global__ void send(Gpu gpu, MemoryList list) {
//!         Request request(gpu);
//!         if (accepted(list.put_multi<Level::Warp>(1, Post::no_delay().request(request)))) {
//!             gpu.log(LogLevel::Debug, "sent: {}", request.wait<Level::Warp>());
//!         }
//!     }"#;
//!
//! fn send<B: Backend>(host: &B, peer: &B::Connection) -> Result<(), Box<dyn std::error::Error>> {
//!     let cuda = Cuda::open(0)?;
//!     let function = cuda.compile("send.cu", SOURCE)?.function("send")?;
//!     let gpu = Gpu::open(host, cuda)?;
//!     let endpoint = gpu.connect(Transport::Rc, peer)?;
//!     let data = gpu.allocate(4096)?;
//!     let remote = RemoteBuffer::from_bytes(&peer.receive()?).ok_or("not a buffer")?;
//!     let list = endpoint.create_list(&[data.element(&remote), Element::counter(&remote, 4096)])?;
//!     // SAFETY: These are the kernel's parameters, and it touches memory only through them.
//!     Ok(unsafe { gpu.launch(function, 1, 32, &[&gpu, &list]) }?.join()?)
//! }
//! ```

mod buffer;
pub(crate) mod driver;
mod endpoint;
mod gpu;
mod header;
mod kernel;
mod list;
mod nic;
mod proxy;
mod ring;

pub use buffer::{Buffer, MemoryKind};
pub use driver::{Cuda, CudaError, Function, Module, compile};
pub use endpoint::Endpoint;
pub use gpu::Gpu;
pub use header::headers;
pub use kernel::{Argument, Kernel};
pub use list::{Keys, MemoryList};
