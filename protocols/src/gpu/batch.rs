//! The writes and the addition of one send. All are checked before any is made.

use muslin::{LocalKey, RemoteAddress};

use super::Keys;
use super::refusal::{Refusal, Side};

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Step {
    Write { address: u64, key: LocalKey, target: RemoteAddress, length: u64 },
    Add { target: RemoteAddress, value: u64 },
}

/// A place in an element, as either layer gives it.
#[derive(Clone, Copy)]
pub(super) enum At {
    Offset(usize),
    Address(u64),
}

/// Keeps the first refusal.
pub(super) struct Batch<'a> {
    endpoint: u64,
    keys: &'a [Keys],
    steps: Result<Vec<Step>, Refusal>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(endpoint: u64, keys: &'a [Keys]) -> Self {
        Self { endpoint, keys, steps: Ok(Vec::new()) }
    }

    pub(super) fn write(self, index: usize, from: At, to: At, length: usize) -> Self {
        let length = length as u64;
        self.with(index, |keys| {
            let (start, key) = keys.local.ok_or(Refusal::NoLocalRange { index })?;
            let address = start + offset_in(keys, index, Side::Local, from, length)?;
            let offset = offset_in(keys, index, Side::Remote, to, length)?;
            Ok(Step::Write { address, key, target: keys.remote.offset(offset as usize), length })
        })
    }

    pub(super) fn add(self, index: usize, to: At, value: u64) -> Self {
        self.with(index, |keys| {
            let offset = offset_in(keys, index, Side::Remote, to, 8)?;
            let target = keys.remote.offset(offset as usize);
            if !target.address.is_multiple_of(8) {
                return Err(Refusal::Misaligned { index, offset: offset as i64 });
            }
            Ok(Step::Add { target, value })
        })
    }

    /// The addition behind several writes. With a value of 0 there is none, and no check of it.
    pub(super) fn signal(self, index: usize, to: At, value: u64) -> Self {
        if value == 0 { self } else { self.add(index, to, value) }
    }

    pub(super) fn steps(self) -> Result<Vec<Step>, Refusal> {
        self.steps
    }

    fn with(self, index: usize, step: impl FnOnce(&Keys) -> Result<Step, Refusal>) -> Self {
        let steps = self.steps.and_then(|mut steps| {
            let count = self.keys.len();
            let keys = self.keys.get(index).ok_or(Refusal::Index { index, count })?;
            if keys.endpoint != self.endpoint {
                return Err(Refusal::ForeignKeys { index });
            }
            steps.push(step(keys)?);
            Ok(steps)
        });
        Self { steps, ..self }
    }
}

/// An address before the element wraps to an offset that is too large, and is logged as negative.
fn offset_in(keys: &Keys, index: usize, side: Side, at: At, length: u64) -> Result<u64, Refusal> {
    let offset = match (at, side) {
        (At::Offset(offset), _) => offset as u64,
        (At::Address(address), Side::Local) => address.wrapping_sub(keys.address()),
        (At::Address(address), Side::Remote) => address.wrapping_sub(keys.remote_address()),
    };
    match offset.checked_add(length) {
        Some(end) if end <= keys.length => Ok(offset),
        _ => Err(Refusal::Range { index, side, offset: offset as i64, length, size: keys.length }),
    }
}
