//! Times kernels and copies that are queued back to back, through CUDA's own calls.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cudarc::driver::sys::{self, CUresult, CUstream, CUstream_flags};
use muslin_real::cuda::{Cuda, Function, Keys};

/// The best of these is taken, so the first also warms up.
const TRIALS: u32 = 3;

pub(super) struct Timer {
    stream: CUstream,
    rounds: u32,
}

impl Timer {
    /// Makes the context current on this thread, for good.
    pub(super) fn new(cuda: Cuda, rounds: u32) -> Result<Self> {
        let (mut stream, flags) = (ptr::null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING);
        // SAFETY: The context is never released, and the second call only stores to its argument.
        unsafe {
            check(sys::cuCtxPushCurrent_v2(cuda.as_raw().cast()))?;
            check(sys::cuStreamCreate(&mut stream, flags as u32))?;
        }
        Ok(Self { stream, rounds })
    }

    /// How often each measurement runs its subject.
    pub(super) fn runs(&self) -> u64 {
        u64::from(TRIALS) * u64::from(self.rounds)
    }

    /// # Safety
    ///
    /// As for [`muslin_real::cuda::Gpu::launch`].
    pub(super) unsafe fn kernel(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
        arguments: &[Vec<u8>],
    ) -> Result<Duration> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (raw, pointers, extra) =
            (function.as_raw().cast(), pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: The caller vouches for the kernel.
        self.time(|| unsafe {
            sys::cuLaunchKernel(raw, blocks, 1, 1, threads, 1, 1, 0, self.stream, pointers, extra)
        })
    }

    /// Copies what a put with these keys of an `ipc` endpoint would. It is `cudaMemcpyAsync`.
    pub(super) fn copy(&self, keys: &Keys) -> Result<Duration> {
        let (to, from, length) = (keys.target, keys.address(), keys.length());
        // SAFETY: Both ranges are GPU memory, which stays mapped until the process ends.
        self.time(|| unsafe { sys::cuMemcpyAsync(to, from, length, self.stream) })
    }

    fn time(&self, queue: impl Fn() -> CUresult) -> Result<Duration> {
        (0..TRIALS).try_fold(Duration::MAX, |best, _| {
            let start = Instant::now();
            (0..self.rounds).try_for_each(|_| check(queue()))?;
            // SAFETY: The stream is never destroyed.
            check(unsafe { sys::cuStreamSynchronize(self.stream) })?;
            Ok(best.min(start.elapsed() / self.rounds))
        })
    }
}

fn check(result: CUresult) -> Result<()> {
    ensure!(result == CUresult::CUDA_SUCCESS, "CUDA gave {result:?}");
    Ok(())
}
