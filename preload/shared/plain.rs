//! Structs that cross between processes as bytes.
#![allow(unsafe_code)]

use std::{mem, slice};

/// # Safety
/// The type has no padding, and any bytes are a value of it.
pub(crate) unsafe trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: Any bytes are a value.
        unsafe { mem::zeroed() }
    }

    /// Bytes past its size are left out, and those that are missing are 0.
    fn from_bytes(bytes: &[u8]) -> Self {
        let (mut value, length) = (Self::zeroed(), bytes.len().min(size_of::<Self>()));
        value.bytes_mut()[..length].copy_from_slice(&bytes[..length]);
        value
    }

    fn bytes(&self) -> &[u8] {
        bytes_of(slice::from_ref(self))
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: Every byte is initialized, and any bytes are a value.
        unsafe { slice::from_raw_parts_mut((&raw mut *self).cast(), size_of::<Self>()) }
    }
}

pub(crate) fn bytes_of<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: With no padding, every byte is initialized.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

macro_rules! integers {
    ($($integer:ty)+) => {$(
        // SAFETY: It is an integer.
        unsafe impl Plain for $integer {}
    )+};
}
integers!(u8 u16 u32 u64 i32);

// SAFETY: An array adds no padding.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Declares C structs that are [`Plain`]. Padding must be spelt out as a field.
macro_rules! plain {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(crate) struct $name {
            $($(#[$doc])* pub(crate) $field: $type,)+
        }

        const _: () = assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())+, "it has padding");

        #[allow(unsafe_code)]
        // SAFETY: Its fields are plain, and fill it.
        unsafe impl $crate::shared::plain::Plain for $name
        where
            $($type: $crate::shared::plain::Plain,)+
        {
        }
    )+};
}
pub(crate) use plain;
