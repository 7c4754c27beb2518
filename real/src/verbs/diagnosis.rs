//! Finds out why no device can be listed or opened, which libibverbs does not tell.

use std::fs::{self, File};
use std::path::Path;

use muslin::backend::{Call, Failure, Reporter};
use muslin::{Errno, ErrorKind};

use super::errno;

const KERNEL_DEVICES: &str = "/sys/class/infiniband";
const KERNEL_NODES: &str = "/sys/class/infiniband_verbs";
const NODES: &str = "/dev/infiniband";

struct Cause {
    errno: Errno,
    kind: ErrorKind,
    why: String,
}

impl Cause {
    fn no_driver(why: impl Into<String>) -> Self {
        Self { errno: Errno::ENOSYS, kind: ErrorKind::NoDriver, why: why.into() }
    }

    #[track_caller]
    fn report(&self, reporter: &Reporter, call: Call<'_>) -> Failure {
        reporter.failed_because(call, self.errno, self.kind, &self.why)
    }
}

#[track_caller]
pub(super) fn list_failed(reporter: &Reporter, errno: Errno) -> Failure {
    if errno != Errno::ENOSYS {
        return reporter.failed(Call::ListDevices, errno);
    }
    Cause::no_driver(
        "the kernel has no RDMA driver loaded; run `modprobe ib_uverbs` and load the NIC's \
         driver, or `modprobe rdma_rxe` for Soft-RoCE",
    )
    .report(reporter, Call::ListDevices)
}

/// Checks an empty list against the kernel's: libibverbs silently leaves out what it cannot use.
#[track_caller]
pub(super) fn check_none_hidden(reporter: &Reporter) -> Result<(), Failure> {
    let devices = names_in(KERNEL_DEVICES).join(", ");
    if devices.is_empty() {
        return Ok(());
    }
    let mut nodes = names_in(KERNEL_NODES);
    nodes.retain(|name| name.starts_with("uverbs"));
    let cause = if nodes.is_empty() {
        Cause::no_driver(format!(
            "the kernel has {devices} but no verbs interface; run `modprobe ib_uverbs`"
        ))
    } else {
        nodes.iter().find_map(|node| node_fault(node)).unwrap_or_else(|| {
            Cause::no_driver(format!(
                "the kernel has {devices}, for which libibverbs has no provider; install \
                 ibverbs-providers"
            ))
        })
    };
    Err(cause.report(reporter, Call::ListDevices))
}

/// When the device's file does not open, libibverbs tries another path and keeps only that errno.
/// So this asks the file again.
#[track_caller]
pub(super) fn open_failed(reporter: &Reporter, node: &str, errno: Errno) -> Failure {
    match node_fault(node) {
        Some(cause) => cause.report(reporter, Call::OpenDevice),
        None => super::locked_memory::failed(reporter, Call::OpenDevice, errno),
    }
}

fn node_fault(node: &str) -> Option<Cause> {
    let path = Path::new(NODES).join(node);
    let errno = errno::of(&File::options().read(true).write(true).open(&path).err()?);
    let path = path.display();
    let (kind, why) = match errno {
        Errno::EACCES | Errno::EPERM => (
            ErrorKind::NoPermission,
            format!(
                "this user may not open {path}; join its group or `chmod a+rw` it, and start a \
                 container with `--device {NODES}`"
            ),
        ),
        Errno::ENOENT => (
            ErrorKind::NoDevice,
            format!(
                "{path} is missing; check the device with `rdma link`, and start a container \
                 with `--device {NODES}`"
            ),
        ),
        _ => return None,
    };
    Some(Cause { errno, kind, why })
}

fn names_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
