//! The moves of a queue pair, and the attributes that each takes.
//!
//! The simulator enforces this table, and both back ends explain refusals with it. Its source is
//! `qp_state_table` in Linux's `drivers/infiniband/core/verbs.c`.

use std::fmt;

use crate::{QueuePairAttributes, QueuePairState, QueuePairType};

bitflags::bitflags! {
    /// `ibv_qp_attr_mask`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct AttributeMask: u32 {
        const STATE = 1 << 0;
        const CUR_STATE = 1 << 1;
        const EN_SQD_ASYNC_NOTIFY = 1 << 2;
        const ACCESS_FLAGS = 1 << 3;
        const PKEY_INDEX = 1 << 4;
        const PORT = 1 << 5;
        const QKEY = 1 << 6;
        const AV = 1 << 7;
        const PATH_MTU = 1 << 8;
        const TIMEOUT = 1 << 9;
        const RETRY_CNT = 1 << 10;
        const RNR_RETRY = 1 << 11;
        const RQ_PSN = 1 << 12;
        const MAX_QP_RD_ATOMIC = 1 << 13;
        const MIN_RNR_TIMER = 1 << 15;
        const SQ_PSN = 1 << 16;
        const MAX_DEST_RD_ATOMIC = 1 << 17;
        const DEST_QPN = 1 << 20;
    }
}

impl fmt::Display for AttributeMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name).collect();
        f.write_str(&names.join("|"))
    }
}

/// Why the table refuses a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransitionFault {
    NoSuchMove,
    Attributes { missing: AttributeMask, surplus: AttributeMask },
}

impl fmt::Display for TransitionFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NoSuchMove => f.write_str("there is no such move"),
            Self::Attributes { missing, surplus } if surplus.is_empty() => {
                write!(f, "this move needs {missing}")
            }
            Self::Attributes { missing, surplus } if missing.is_empty() => {
                write!(f, "this move does not take {surplus}")
            }
            Self::Attributes { missing, surplus } => {
                write!(f, "this move needs {missing} and does not take {surplus}")
            }
        }
    }
}

/// Checks a move from `from`, and gives the state that it ends in.
pub fn check_transition(
    kind: QueuePairType,
    from: QueuePairState,
    attributes: &QueuePairAttributes,
) -> Result<QueuePairState, TransitionFault> {
    let from = attributes.current_state.unwrap_or(from);
    let to = attributes.state.unwrap_or(from);
    let (required, optional) = masks(kind, from, to).ok_or(TransitionFault::NoSuchMove)?;
    let given = attributes.mask() - AttributeMask::STATE;
    let (missing, surplus) = (required - given, given - required - optional);
    if missing.is_empty() && surplus.is_empty() {
        Ok(to)
    } else {
        Err(TransitionFault::Attributes { missing, surplus })
    }
}

/// The required and the optional attributes of a move.
fn masks(
    kind: QueuePairType,
    from: QueuePairState,
    to: QueuePairState,
) -> Option<(AttributeMask, AttributeMask)> {
    use AttributeMask as M;
    use QueuePairState::*;
    let none = M::empty();
    // What each type has of RC's attributes, and UD's own.
    let connected = M::ACCESS_FLAGS | M::AV | M::PATH_MTU | M::DEST_QPN | M::RQ_PSN;
    let responder = M::MAX_DEST_RD_ATOMIC | M::MIN_RNR_TIMER;
    let requester = M::TIMEOUT | M::RETRY_CNT | M::RNR_RETRY | M::MAX_QP_RD_ATOMIC;
    let lacks = match kind {
        QueuePairType::UnreliableDatagram => connected | responder | requester,
        QueuePairType::UnreliableConnection => M::QKEY | responder | requester,
        _ => M::QKEY,
    };
    let is_reliable = kind == QueuePairType::ReliableConnection;
    let admission = M::ACCESS_FLAGS | M::QKEY;
    let local = M::PKEY_INDEX | M::PORT | admission;
    let while_sending = M::CUR_STATE | admission | M::MIN_RNR_TIMER;
    let (required, optional) = match (from, to) {
        (_, Reset) => (none, none),
        (Reset, Error) => return None,
        (_, Error) => (none, none),
        (Reset, Init) => (local, none),
        (Init, Init) => (none, local),
        (Init, ReadyToReceive) => {
            (M::AV | M::PATH_MTU | M::DEST_QPN | M::RQ_PSN | responder, admission | M::PKEY_INDEX)
        }
        (ReadyToReceive, ReadyToSend) => (M::SQ_PSN | requester, while_sending),
        (ReadyToSend | SendQueueDrain, ReadyToSend) => (none, while_sending),
        (ReadyToSend, SendQueueDrain) => (none, M::EN_SQD_ASYNC_NOTIFY),
        (SendQueueDrain, SendQueueDrain) if is_reliable => {
            (none, local | M::AV | requester | responder)
        }
        (SendQueueDrain, SendQueueDrain) => (none, M::PKEY_INDEX | M::AV | admission),
        (SendQueueError, ReadyToSend) if !is_reliable => (none, M::CUR_STATE | admission),
        _ => return None,
    };
    Some((required - lacks, optional - lacks))
}
