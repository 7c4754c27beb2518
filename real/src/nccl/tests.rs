//! The bindings against NVIDIA's header and library. They need no GPU.
//!
//! `NCCL_HOME` is the folder with `include/nccl.h`, and its `lib` must be on the library path.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use muslin::{ElementType, Reduction};
use muslin_protocols::collective::CollectiveErrorKind as Kind;

use super::Nccl;
use super::sys::{Api, Code, Comm, Config, DataType, RedOp, Stream, UniqueId};

pub(super) trait InC {
    const C: &str;
}

macro_rules! in_c {
    ($($rust:ty = $c:literal,)*) => {
        $(impl InC for $rust { const C: &str = $c; })*
        const SIZES: &[(&str, usize)] = &[$(($c, size_of::<$rust>())),*];
    };
}

in_c! {
    c_int = "int",
    usize = "size_t",
    Code = "ncclResult_t",
    DataType = "ncclDataType_t",
    RedOp = "ncclRedOp_t",
    Comm = "ncclComm_t",
    Stream = "cudaStream_t",
    UniqueId = "ncclUniqueId",
    *const c_char = "const char*",
    *const c_void = "const void*",
    *mut c_void = "void*",
    *mut c_int = "int*",
    *mut Code = "ncclResult_t*",
    *mut Comm = "ncclComm_t*",
    *mut Config = "ncclConfig_t*",
    *mut UniqueId = "ncclUniqueId*",
}

/// Whether the compiler agrees with every claim. It prints those that are false.
fn header_says(claims: &[String]) -> bool {
    let home = std::env::var("NCCL_HOME").expect("NCCL_HOME is not set");
    let mut compiler = Command::new("g++")
        .args(["-std=c++17", "-fsyntax-only", "-xc++", "-", &format!("-I{home}/include")])
        .arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/stand-in/include"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "#include <type_traits>\n#include <nccl.h>").unwrap();
    writeln!(source, "constexpr ncclConfig_t config = NCCL_CONFIG_INITIALIZER;").unwrap();
    for claim in claims {
        writeln!(source, "static_assert({claim}, {claim:?});").unwrap();
    }
    drop(source);
    compiler.wait().unwrap().success()
}

#[test]
#[ignore = "needs NCCL"]
fn the_bindings_agree_with_the_header() {
    let mut claims = Vec::new();
    for (name, result, parameters) in Api::signatures() {
        let parameters = parameters.join(", ");
        claims.push(format!("std::is_same_v<decltype({name}), {result}({parameters})>"));
    }
    claims.extend(SIZES.iter().map(|(name, size)| format!("sizeof({name}) == {size}")));

    let config = Config::NON_BLOCKING;
    let mut values = vec![
        ("ncclSuccess", Code::SUCCESS.0),
        ("ncclInvalidArgument", Code::INVALID_ARGUMENT.0),
        ("ncclInvalidUsage", Code::INVALID_USAGE.0),
        ("ncclRemoteError", Code::REMOTE_ERROR.0),
        ("ncclInProgress", Code::IN_PROGRESS.0),
        ("ncclTimeout", Code::TIMEOUT.0),
        ("config.magic", config.magic),
        ("unsigned(config.cgaClusterSize)", config.cga_cluster_size as u32),
        ("NCCL_VERSION(2, 14, 0)", config.version),
    ];
    values.extend(ElementType::ALL.iter().map(|it| (it.name().unwrap(), it.code())));
    values.extend(Reduction::ALL.iter().map(|it| (it.name().unwrap(), it.code())));
    claims.extend(values.iter().map(|(name, value)| format!("{name} == {value}")));

    let fields = [
        ("size", offset_of!(Config, size)),
        ("magic", offset_of!(Config, magic)),
        ("version", offset_of!(Config, version)),
        ("blocking", offset_of!(Config, blocking)),
        ("cgaClusterSize", offset_of!(Config, cga_cluster_size)),
        ("minCTAs", config.size),
    ];
    claims.extend(fields.map(|(name, at)| format!("offsetof(ncclConfig_t, {name}) == {at}")));

    let (major, minor, patch) = Nccl::version().unwrap();
    claims.push(format!("NCCL_VERSION_CODE == NCCL_VERSION({major}, {minor}, {patch})"));
    assert!(header_says(&claims));
    assert!(!header_says(&["ncclSum == ncclProd".into()]));
}

#[test]
#[ignore = "needs NCCL"]
fn a_result_has_its_kind_and_nccls_own_words() {
    let api = Api::get().unwrap();
    for (code, kind, words) in [
        (1, Kind::Device, "unhandled cuda error"),
        (2, Kind::Device, "unhandled system error"),
        (3, Kind::Device, "internal error"),
        (4, Kind::Unsupported, "invalid argument"),
        (5, Kind::Unsupported, "invalid usage"),
        (6, Kind::PeerLost, "remote process exited"),
        (8, Kind::TimedOut, "timeout"),
    ] {
        let error = api.check("it", Code(code)).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
}

#[test]
#[ignore = "needs NCCL, NCCL_SOCKET_IFNAME=lo and an empty CUDA_VISIBLE_DEVICES"]
fn with_no_gpu_nccl_makes_an_id_and_says_why_it_cannot_join() {
    assert_eq!(std::env::var("NCCL_SOCKET_IFNAME").as_deref(), Ok("lo"));
    let api = Api::get().unwrap();
    let (id, mut config) = (api.unique_id().unwrap(), Config::NON_BLOCKING);
    assert_ne!(id.0, [0; 128]);
    let mut comm = Comm(std::ptr::null_mut());
    // SAFETY: It copies the id and the config, and stores the handle, before it returns.
    let code = unsafe { (api.ncclCommInitRankConfig)(&mut comm, 1, id, 0, &mut config) };
    let error = api.check("joining", code).unwrap_err();
    assert_eq!(error.kind(), Kind::Device);
    assert!(error.to_string().contains("last warning: Cuda failure"), "{error}");
}
