//! The memory that collectives read and write.

use std::fmt;
use std::ops::Range;

use super::{CollectiveErrorKind, Context, Library, Result, Scalar};

/// Memory of a context: the host's with verbs, and the GPU's with NCCL. Offsets count bytes.
pub struct Buffer<L: Library> {
    pub(super) memory: L::Memory,
    pub(super) context: Context<L>,
    length: usize,
}

/// A place in a buffer. A reference to a buffer converts to its start.
pub struct At<'a, L: Library> {
    pub(super) buffer: &'a Buffer<L>,
    pub(super) offset: usize,
}

impl<L: Library> Buffer<L> {
    pub(super) fn new(context: Context<L>, memory: L::Memory, length: usize) -> Self {
        Self { memory, context, length }
    }

    #[doc(hidden)]
    pub fn memory(&self) -> &L::Memory {
        &self.memory
    }

    /// Its length in bytes.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The place `offset` bytes in. The call that takes it checks it.
    pub fn at(&self, offset: usize) -> At<'_, L> {
        At { buffer: self, offset }
    }

    /// Copies `values` in at `offset`.
    #[track_caller]
    pub fn write<T: Scalar>(&self, offset: usize, values: &[T]) -> Result<()> {
        let written =
            self.at(offset).range("buffer", values.len(), size_of::<T>()).and_then(|_| {
                self.context.library().write(&self.memory, offset, bytemuck::cast_slice(values))
            });
        self.context.noted("write", written)
    }

    /// Copies elements at `offset` out into `into`.
    #[track_caller]
    pub fn read<T: Scalar>(&self, offset: usize, into: &mut [T]) -> Result<()> {
        let read = self.at(offset).range("buffer", into.len(), size_of::<T>()).and_then(|_| {
            self.context.library().read(&self.memory, offset, bytemuck::cast_slice_mut(into))
        });
        self.context.noted("read", read)
    }
}

impl<L: Library> At<'_, L> {
    /// The bytes of `count` elements of `size` from here. `role` is what messages call the buffer.
    pub(super) fn range(self, role: &str, count: usize, size: usize) -> Result<Range<usize>> {
        use CollectiveErrorKind::{Offset, Size};
        let (offset, length) = (self.offset, self.buffer.length);
        let Some(room) = length.checked_sub(offset) else {
            return Err(Offset.because(format_args!(
                "offset {offset} is past the end of the {role}, which has {length} bytes"
            )));
        };
        if !offset.is_multiple_of(size) {
            return Err(Offset.because(format_args!(
                "offset {offset} of the {role} is no multiple of the element's {size} bytes"
            )));
        }
        if count > room / size {
            return Err(Size.because(format_args!(
                "the {role} has room for {} elements from offset {offset}, and needs {count}",
                room / size
            )));
        }
        Ok(offset..offset + count * size)
    }
}

impl<'a, L: Library> From<&'a Buffer<L>> for At<'a, L> {
    fn from(buffer: &'a Buffer<L>) -> Self {
        buffer.at(0)
    }
}

impl<L: Library> Clone for At<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: Library> Copy for At<'_, L> {}

impl<L: Library> fmt::Debug for Buffer<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.length)
    }
}

impl<L: Library> fmt::Debug for At<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}.at({})", self.buffer, self.offset)
    }
}
