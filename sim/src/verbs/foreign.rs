//! Copies to and from memory that real threads or a GPU may be using meanwhile.
//!
//! Each aligned word is one atomic access, in order of address. So a counter is never torn, and
//! whoever acquires it also sees what the NIC wrote before.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

/// # Safety
///
/// `from` must be valid for as many bytes as `into` has.
pub(super) unsafe fn read(mut from: *mut u8, mut into: &mut [u8]) {
    while !into.is_empty() {
        let (piece, rest) = into.split_at_mut(width(from, into.len()));
        // SAFETY: The piece is in range, and a word is aligned.
        unsafe {
            match piece {
                [byte] => *byte = AtomicU8::from_ptr(from).load(Acquire),
                _ => piece
                    .copy_from_slice(&AtomicU64::from_ptr(from.cast()).load(Acquire).to_ne_bytes()),
            }
        }
        (from, into) = (from.wrapping_add(piece.len()), rest);
    }
}

/// # Safety
///
/// `to` must be valid for as many bytes as `bytes` has.
pub(super) unsafe fn write(mut to: *mut u8, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let (piece, rest) = bytes.split_at(width(to, bytes.len()));
        // SAFETY: The piece is in range, and a word is aligned.
        unsafe {
            match piece.try_into() {
                Ok(word) => AtomicU64::from_ptr(to.cast()).store(u64::from_ne_bytes(word), Release),
                Err(_) => AtomicU8::from_ptr(to).store(piece[0], Release),
            }
        }
        (to, bytes) = (to.wrapping_add(piece.len()), rest);
    }
}

fn width(at: *mut u8, left: usize) -> usize {
    if left >= 8 && at.addr().is_multiple_of(8) { 8 } else { 1 }
}
