//! Compiles CUDA source, which needs no GPU.

use std::ffi::{CString, c_char};
use std::ptr;

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use muslin::Status;

use super::CudaError;
use crate::cuda::headers;

type GetSize = unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult;
type GetBytes = unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult;

/// Compiles `source`, which may include muslin's [`headers`], as the file `name`.
///
/// An `architecture` such as `sm_90` gives a cubin, and one such as `compute_80` gives PTX. The
/// `options` go to NVRTC. An error holds the compiler's messages.
pub fn compile(
    name: &str,
    source: &str,
    architecture: &str,
    options: &[&str],
) -> Result<Vec<u8>, CudaError> {
    // SAFETY: Loading NVRTC runs only its own initializers.
    if !unsafe { sys::is_culib_present() } {
        let why = "CUDA source cannot be compiled: libnvrtc.so was not found; install the CUDA \
                   toolkit or PyPI's nvidia-cuda-nvrtc, and put its folder in LD_LIBRARY_PATH";
        return Err(CudaError::new(Status::NoDevice, why));
    }
    let program = Program::new(name, source)?;
    let target = format!("--gpu-architecture={architecture}");
    let options = Texts::new(["--std=c++17", &target].into_iter().chain(options.iter().copied()))?;
    // SAFETY: The program is live, and the options are that many strings.
    let result = unsafe { sys::nvrtcCompileProgram(program.0, options.count(), options.as_ptr()) };
    if result != nvrtcResult::NVRTC_SUCCESS {
        let log = program.get(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        let log = String::from_utf8_lossy(&log);
        let log = log.trim_end_matches(['\0', '\n']);
        let why = format!("{name} did not compile for {architecture} ({result:?}):\n{log}");
        return Err(CudaError::new(Status::InvalidParam, why));
    }
    if architecture.starts_with("sm_") {
        return program.get(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN);
    }
    let mut ptx = program.get(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)?;
    ptx.pop_if(|last| *last == 0);
    Ok(ptx)
}

struct Program(nvrtcProgram);

impl Program {
    fn new(name: &str, source: &str) -> Result<Self, CudaError> {
        let (headers, mut raw) = (headers(), ptr::null_mut());
        let paths = Texts::new(headers.iter().map(|(path, _)| *path))?;
        let texts = Texts::new(headers.iter().map(|(_, text)| text.as_str()))?;
        let (name, source, count) = (c_string(name)?, c_string(source)?, paths.count());
        let (name, source) = (name.as_ptr(), source.as_ptr());
        // SAFETY: These are strings, and two arrays of `count` strings, which NVRTC copies.
        check(unsafe {
            sys::nvrtcCreateProgram(&mut raw, source, name, count, texts.as_ptr(), paths.as_ptr())
        })?;
        Ok(Self(raw))
    }

    fn get(&self, get_size: GetSize, get_bytes: GetBytes) -> Result<Vec<u8>, CudaError> {
        let mut size = 0;
        // SAFETY: The program is live.
        check(unsafe { get_size(self.0, &mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: There is room for as many bytes as NVRTC said.
        check(unsafe { get_bytes(self.0, bytes.as_mut_ptr().cast()) })?;
        Ok(bytes)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: The program is live, and is not used again.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

/// An array of C strings.
struct Texts {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Texts {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, CudaError> {
        let owners = texts.map(c_string).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners })
    }

    fn count(&self) -> i32 {
        self.pointers.len() as i32
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}

fn c_string(text: &str) -> Result<CString, CudaError> {
    let why = "NVRTC takes no text with a zero byte in it";
    CString::new(text).map_err(|_| CudaError::new(Status::InvalidParam, why))
}

fn check(result: nvrtcResult) -> Result<(), CudaError> {
    match result {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        _ => Err(CudaError::new(Status::IoError, format!("NVRTC gave {result:?}"))),
    }
}
