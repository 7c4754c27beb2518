//! What a send or a progress call gives.

use muslin::Status;

/// How far an operation has come.
///
/// It is no `Result`, and has no `is_ok`, so that [`Self::InProgress`] cannot pass for done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use = "the operation may have failed, or may still be using its buffer"]
pub enum Outcome {
    /// It is complete, and its source may be used again. Only a counter tells the peer to read.
    Ok,
    /// It was accepted, and its source still belongs to the NIC.
    InProgress,
    /// It was refused, or it has failed. The log says why.
    Failed(Status),
}

impl Outcome {
    /// For `?` after a send. An accepted send may still be in progress, and may yet fail.
    pub fn accepted(self) -> Result<(), Status> {
        self.finished().unwrap_or(Ok(()))
    }

    /// How it ended, or `None` while it is in progress.
    pub fn finished(self) -> Option<Result<(), Status>> {
        match self {
            Self::Ok => Some(Ok(())),
            Self::InProgress => None,
            Self::Failed(status) => Some(Err(status)),
        }
    }
}

/// What a CUDA kernel gets.
impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => Self::Ok,
            Outcome::InProgress => Self::InProgress,
            Outcome::Failed(status) => status,
        }
    }
}
