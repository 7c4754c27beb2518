//! Checks elements against an endpoint, and turns them into what a kernel sends with.
#![allow(missing_docs, reason = "the fields of the hidden types")]

use muslin::log::Log;
use muslin::{LocalKey, RemoteAddress, RemoteKey, Status};

use super::element::RemoteMemory;
use super::{Element, GpuError};

/// The most elements in a list.
pub const LIST_LENGTH_MAX: usize = 1 << 20;

/// An [`Element`], made ready for one endpoint's own calls.
///
/// It is plain data, and keeps nothing alive. A send with the keys of a freed buffer fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys {
    /// The [`Wireup::tag`] of its endpoint.
    #[doc(hidden)]
    pub endpoint: u64,
    #[doc(hidden)]
    pub local: Option<(u64, LocalKey)>,
    #[doc(hidden)]
    pub remote: RemoteAddress,
    #[doc(hidden)]
    pub length: u64,
}

impl Keys {
    /// The address of the element's first local byte, or 0 if it has no local range.
    pub fn address(&self) -> u64 {
        self.local.map_or(0, |(address, _)| address)
    }

    /// The address of the element's first byte at the peer.
    pub fn remote_address(&self) -> u64 {
        self.remote.address
    }

    /// The element's length in bytes.
    pub fn length(&self) -> usize {
        self.length as usize
    }
}

/// What elements are checked against.
pub struct Wireup<'a> {
    pub log: &'a Log,
    pub gpu: u64,
    /// Counts the GPU's endpoints.
    pub number: u64,
    /// The peer's GPU, once the endpoint is connected.
    pub peer: Option<u64>,
    /// Whether the buffer with this serial number is still there.
    pub is_allocated: &'a dyn Fn(u64) -> bool,
    /// Whether the transport can reach this buffer of the peer's.
    pub can_reach: &'a dyn Fn(&RemoteMemory) -> bool,
}

impl Wireup<'_> {
    /// Tells the endpoint from all others.
    pub fn tag(&self) -> u64 {
        tag(self.gpu, self.number)
    }

    /// Checks in UCX's order, and logs a failure as one of `call`.
    #[track_caller]
    pub fn resolve(&self, call: &'static str, elements: &[Element]) -> Result<Vec<Keys>, GpuError> {
        match self.resolve_all(elements) {
            Ok(keys) => Ok(keys),
            Err((status, why)) => {
                Err(GpuError::logged(self.log, call, status, format!("ep={} {why}", self.number)))
            }
        }
    }

    fn resolve_all(&self, elements: &[Element]) -> Result<Vec<Keys>, (Status, String)> {
        if self.peer.is_none() {
            return Err((Status::NotConnected, "didn't complete wireup".into()));
        }
        if elements.is_empty() {
            return Err((Status::InvalidParam, "was given no element".into()));
        }
        if elements.len() > LIST_LENGTH_MAX {
            let why = format!("was given {} elements, over {LIST_LENGTH_MAX}", elements.len());
            return Err((Status::ExceedsLimit, why));
        }
        let resolve = |(index, element)| {
            self.resolve_one(element)
                .map_err(|(status, why)| (status, format!("element {index}: {why}")))
        };
        elements.iter().enumerate().map(resolve).collect()
    }

    fn resolve_one(&self, element: &Element) -> Result<Keys, (Status, String)> {
        let Element { local, ref remote, local_offset, remote_offset, length } = *element;
        let refusal = match local {
            Some(local) if local.gpu != self.gpu => {
                Some((Status::Unsupported, "its local buffer is on another GPU"))
            }
            Some(local) if !(self.is_allocated)(local.serial) => {
                Some((Status::InvalidParam, "its local buffer has been freed"))
            }
            _ if Some(remote.gpu) != self.peer => {
                Some((Status::Unsupported, "its remote buffer is not this peer's"))
            }
            _ if !(self.can_reach)(remote) => {
                Some((Status::NoDevice, "the transport cannot reach its remote buffer"))
            }
            _ => None,
        };
        if let Some((status, why)) = refusal {
            return Err((status, why.into()));
        }

        let sides = local.map(|local| ("local", local_offset, local.length));
        let sides = sides.into_iter().chain([("remote", remote_offset, remote.length)]);
        let room = sides.clone().map(|(_, offset, size)| size.saturating_sub(offset));
        let length = length.unwrap_or(room.fold(u64::MAX, u64::min));
        for (side, offset, size) in sides {
            if offset.checked_add(length).is_none_or(|end| end > size) {
                let why = format!(
                    "{length} bytes at offset {offset} do not fit in its {side} buffer of {size}"
                );
                return Err((Status::InvalidParam, why));
            }
        }
        Ok(Keys {
            endpoint: self.tag(),
            local: local.map(|local| (local.address + local_offset, local.key)),
            remote: RemoteAddress {
                address: remote.address + remote_offset,
                key: RemoteKey(remote.key),
            },
            length,
        })
    }
}

pub(super) fn tag(gpu: u64, number: u64) -> u64 {
    gpu.wrapping_add(number)
}
