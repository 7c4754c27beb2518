//! A GPU with its NIC, and the thread that serves its kernels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use muslin::log::Log;
use muslin::prelude::*;
use muslin_protocols::gpu::{EndpointOptions, GpuError, Transport};

use super::buffer::Allocation;
use super::driver::{Memory, Place};
use super::kernel::bytes_of;
use super::nic::{self, Nic};
use super::proxy::Proxy;
use super::ring::{LOG_LINES, Lines, Pinned};
use super::{Argument, Buffer, Cuda, CudaError, Endpoint, Function, Kernel};
use crate::host::lock;

/// The proxy spins for this long after it last had work, and then naps between looks.
const SPIN: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(100);
/// The size of `LogState` in `log.cuh`.
const LOG_STATE_SIZE: usize = 24;

/// A GPU whose kernels are CUDA's, with the NIC that it sends through.
///
/// It keeps one thread of its host, which posts its kernels' requests and writes their log lines.
/// A clone is another handle to it.
#[derive(Clone)]
pub struct Gpu<H: Host>(pub(super) Arc<Opened<H>>);

pub(super) struct Opened<H: Host> {
    pub(super) host: H,
    pub(super) cuda: Cuda,
    pub(super) nic: Option<Arc<dyn Nic<H>>>,
    /// Random, so that peers can tell whose a buffer is.
    pub(super) id: u64,
    pub(super) buffers: Mutex<BTreeMap<u64, Weak<Allocation<H>>>>,
    pub(super) proxies: Mutex<Vec<Weak<Proxy<H>>>>,
    lines: Mutex<Lines<Pinned>>,
    log_state: Memory,
    log_address: u64,
    buffers_made: AtomicU64,
    endpoints_made: AtomicU64,
}

impl<B: Backend> Gpu<B> {
    /// A GPU that sends through the host's default NIC.
    ///
    /// The host may be a simulated one, in a world that runs with `World::run_paced`.
    #[track_caller]
    pub fn open(host: &B, cuda: Cuda) -> Result<Self, GpuError> {
        Self::with_nic(host, cuda, host.open_default_device()?)
    }

    /// A GPU that sends through `context`.
    #[track_caller]
    pub fn with_nic(host: &B, cuda: Cuda, context: B::Context) -> Result<Self, GpuError> {
        let domain = context.create_protection_domain()?;
        Self::new(host, cuda, Some(Arc::new(nic::Opened { host: host.clone(), context, domain })))
    }
}

impl<H: Host> Gpu<H> {
    /// A GPU that has only the `ipc` transport.
    #[track_caller]
    pub fn without_nic(host: &H, cuda: Cuda) -> Result<Self, GpuError> {
        Self::new(host, cuda, None)
    }

    #[track_caller]
    fn new(host: &H, cuda: Cuda, nic: Option<Arc<dyn Nic<H>>>) -> Result<Self, GpuError> {
        let words = Pinned::new(cuda, Lines::<Pinned>::words_for(LOG_LINES));
        let words = logged(host.log(), "open", words)?;
        let log_state =
            logged(host.log(), "open", Memory::new(cuda, Place::Device, LOG_STATE_SIZE))?;
        let opened = Arc::new(Opened {
            host: host.clone(),
            cuda,
            nic,
            id: host.random(),
            buffers: Mutex::default(),
            proxies: Mutex::default(),
            log_address: words.address(),
            lines: Mutex::new(Lines::new(words, LOG_LINES)),
            log_state,
            buffers_made: AtomicU64::new(0),
            endpoints_made: AtomicU64::new(0),
        });
        let (server, gpu) = (host.clone(), Arc::downgrade(&opened));
        host.spawn(move || serve(&server, &gpu));
        Ok(Self(opened))
    }

    /// Allocates `length` zeroed bytes for `rc`, or for `ipc` if there is no NIC.
    #[track_caller]
    pub fn allocate(&self, length: usize) -> Result<Buffer<H>, GpuError> {
        self.allocate_for(if self.0.nic.is_some() { Transport::Rc } else { Transport::Ipc }, length)
    }

    /// Allocates `length` zeroed bytes that `transport` can reach. [`Buffer::kind`] says whether
    /// the other can too.
    #[track_caller]
    pub fn allocate_for(&self, transport: Transport, length: usize) -> Result<Buffer<H>, GpuError> {
        Buffer::new(self, self.0.buffers_made.fetch_add(1, Ordering::Relaxed), transport, length)
    }

    /// Makes an endpoint that is not connected yet.
    #[track_caller]
    pub fn create_endpoint(
        &self,
        options: impl Into<EndpointOptions>,
    ) -> Result<Endpoint<H>, GpuError> {
        Endpoint::new(self, self.0.endpoints_made.fetch_add(1, Ordering::Relaxed), options.into())
    }

    /// Makes an endpoint, and connects it to the one that the other end of `peer` makes.
    #[track_caller]
    pub fn connect(
        &self,
        options: impl Into<EndpointOptions>,
        peer: &H::Connection,
    ) -> Result<Endpoint<H>, GpuError> {
        let endpoint = self.create_endpoint(options)?;
        endpoint.connect(peer)?;
        Ok(endpoint)
    }

    /// Starts `function` on `blocks` blocks of `threads` threads each, on a stream of its own.
    ///
    /// Keep the arguments until it ends: its sends are refused once their list is dropped.
    ///
    /// # Safety
    ///
    /// `arguments` must match the kernel's parameters. A kernel can reach the host's pinned memory,
    /// so it must stay within its buffers, and use none that was dropped before the launch.
    #[track_caller]
    pub unsafe fn launch(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
        arguments: &[&dyn Argument],
    ) -> Result<Kernel<H>, GpuError> {
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_bytes()).collect();
        // SAFETY: The caller makes the same promise.
        let launch = unsafe { self.0.cuda.launch(function, blocks, threads, &arguments) };
        Ok(Kernel { gpu: self.clone(), launch: logged(self.log(), "launch", launch)? })
    }

    /// Writes the lines that kernels have logged so far. [`Kernel::join`] does that too.
    pub fn flush_log(&self) {
        self.0.flush_log();
    }

    pub(super) fn log(&self) -> &Log {
        self.0.host.log()
    }

    /// `Gpu` in `log.cuh`.
    pub(super) fn words(&self) -> [u64; 2] {
        [self.0.log_state.address(), self.0.log_address]
    }
}

impl<H: Host> Opened<H> {
    fn flush_log(&self) {
        lock(&self.lines).drain(self.host.log());
    }
}

impl<H: Host> Drop for Opened<H> {
    fn drop(&mut self) {
        self.flush_log();
    }
}

/// Runs until the GPU's last handle is gone.
fn serve<H: Host>(host: &H, gpu: &Weak<Opened<H>>) {
    let (mut last_work, mut proxies) = (host.now(), Vec::new());
    while let Some(gpu) = gpu.upgrade() {
        gpu.flush_log();
        proxies.clone_from(&lock(&gpu.proxies));
        drop(gpu);
        if proxies.iter().filter_map(Weak::upgrade).filter(|proxy| proxy.serve()).count() > 0 {
            last_work = host.now();
        } else if host.now() - last_work < SPIN {
            host.yield_now();
        } else {
            host.sleep(NAP);
        }
    }
}

/// Logs CUDA's failure as one of `call`.
#[track_caller]
pub(super) fn logged<T>(
    log: &Log,
    call: &'static str,
    result: Result<T, CudaError>,
) -> Result<T, GpuError> {
    match result {
        Ok(value) => Ok(value),
        Err(error) => Err(GpuError::logged(log, call, error.status(), error)),
    }
}

impl<H: Host> Argument for Gpu<H> {
    fn to_bytes(&self) -> Vec<u8> {
        bytes_of(&[&self.words()])
    }
}

impl<H: Host> fmt::Debug for Gpu<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.0.cuda).finish()
    }
}
