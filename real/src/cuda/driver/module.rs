//! Compiled code, loaded on a GPU.

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::sys::{CUfunction, CUmodule};
use muslin::Status;

use super::{Cuda, CudaError, compile};

/// Kernels that are loaded until the process ends.
///
/// Loading waits for the kernels that are running. So get every [`Function`] before you launch one
/// that waits for another.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    cuda: Cuda,
    raw: CUmodule,
}

/// A kernel that is ready to launch.
#[derive(Clone, Copy, Debug)]
pub struct Function(CUfunction);

// SAFETY: The driver's handles may be used from any thread, and a module is never unloaded.
unsafe impl Send for Module {}
// SAFETY: As for `Send`.
unsafe impl Sync for Module {}
// SAFETY: As for its module.
unsafe impl Send for Function {}
// SAFETY: As for its module.
unsafe impl Sync for Function {}

impl Cuda {
    /// Compiles `source` for this GPU, and loads it. Log lines give `name` as its file.
    pub fn compile(&self, name: &str, source: &str) -> Result<Module, CudaError> {
        let image = compile(name, source, self.architecture(), &[])?;
        // SAFETY: NVRTC made the image.
        unsafe { self.load(&image) }
    }

    /// Loads PTX, a cubin or a fat binary. It needs no NVRTC.
    ///
    /// # Safety
    ///
    /// A binary image must be whole: the driver is not told its length.
    pub unsafe fn load(&self, image: &[u8]) -> Result<Module, CudaError> {
        // PTX ends at a zero.
        let (image, mut raw) = ([image, &[0]].concat(), ptr::null_mut());
        // SAFETY: The caller vouches for the image.
        unsafe { call!(self, cuModuleLoadData(&mut raw, image.as_ptr().cast())) }?;
        Ok(Module { cuda: *self, raw })
    }
}

impl Module {
    /// The `extern "C" __global__` function called `name`.
    pub fn function(&self, name: &str) -> Result<Function, CudaError> {
        let missing = || CudaError::new(Status::NoElem, format!("there is no kernel {name:?}"));
        let (name, mut raw) = (CString::new(name).map_err(|_| missing())?, ptr::null_mut());
        // SAFETY: The module is loaded. Under lazy loading, this call loads the function.
        match unsafe { call!(self.cuda, cuModuleGetFunction(&mut raw, self.raw, name.as_ptr())) } {
            Err(error) if error.status() == Status::NoElem => Err(missing()),
            found => found.map(|()| Function(raw)),
        }
    }
}

impl Function {
    /// The `CUfunction`.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.cast()
    }
}
