//! What goes wrong on the host's side.

use muslin::log::{Level, Log};
use muslin::{CreateError, ErrorKind, OpenDeviceError, QueryError, RegisterError, Status};

use crate::ConnectError;

/// A call on the host's side failed. It has been logged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// The NIC could not be opened.
    #[error(transparent)]
    Open(#[from] OpenDeviceError),
    /// The NIC could not be queried.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// A verbs object could not be created.
    #[error(transparent)]
    Create(#[from] CreateError),
    /// Memory could not be allocated or registered.
    #[error(transparent)]
    Register(#[from] RegisterError),
    /// The endpoint could not be connected.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The call itself refused, or what it waited for failed.
    #[error("{call} failed with {status}: {why}")]
    #[non_exhaustive]
    Failed {
        /// The call's name.
        call: &'static str,
        /// Its status.
        status: Status,
        /// The cause.
        why: String,
    },
}

impl GpuError {
    /// The nearest of UCX's statuses.
    pub fn status(&self) -> Status {
        let kind = match self {
            Self::Open(error) => error.kind(),
            Self::Query(error) => error.kind(),
            Self::Create(error) => error.kind(),
            Self::Register(error) => error.kind(),
            Self::Connect(_) => return Status::Unreachable,
            Self::Failed { status, .. } => return *status,
        };
        match kind {
            ErrorKind::NoDriver | ErrorKind::NoDevice => Status::NoDevice,
            ErrorKind::LockedMemoryLimit | ErrorKind::OutOfResources => Status::NoMemory,
            ErrorKind::InvalidArgument => Status::InvalidParam,
            ErrorKind::Unsupported => Status::Unsupported,
            _ => Status::IoError,
        }
    }

    /// Makes the error, and logs it at the caller's line.
    #[doc(hidden)]
    #[track_caller]
    pub fn logged(log: &Log, call: &'static str, status: Status, why: impl ToString) -> Self {
        let error = Self::Failed { call, status, why: why.to_string() };
        log.write(Level::Error, format_args!("{error}"));
        error
    }
}
