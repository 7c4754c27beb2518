//! The Rust type of each element type, and its arithmetic.

use half::{bf16, f16};
use muslin::{ElementType, Reduction};

/// A Rust type that collectives compute on.
///
/// It cannot be implemented for other types.
pub trait Scalar: Arithmetic + PartialOrd + std::fmt::Debug + Send + Sync {
    /// What the buffer level calls it.
    const TYPE: ElementType;
}

/// Seals [`Scalar`].
pub trait Arithmetic: bytemuck::Pod {
    fn combine(self, other: Self, reduction: Reduction) -> Self;
    /// What one rank gives to an average.
    fn share(self, ranks: usize) -> Self;
    /// The average, from the sum of the shares.
    fn average(self, ranks: usize) -> Self;
}

macro_rules! integers {
    ($($rust:ty),+) => {$(
        impl Arithmetic for $rust {
            #[inline]
            fn combine(self, other: Self, reduction: Reduction) -> Self {
                match reduction {
                    Reduction::Product => self.wrapping_mul(other),
                    Reduction::Max => self.max(other),
                    Reduction::Min => self.min(other),
                    _ => self.wrapping_add(other),
                }
            }

            fn share(self, _: usize) -> Self {
                self
            }

            fn average(self, ranks: usize) -> Self {
                (i128::from(self) / ranks as i128) as Self
            }
        }
    )+};
}

macro_rules! floats {
    ($($rust:ty, $narrow:expr;)+) => {$(
        impl Arithmetic for $rust {
            #[inline]
            fn combine(self, other: Self, reduction: Reduction) -> Self {
                // A NaN loses. `max` of std leaves open which of two zeros wins, and this must not.
                let pick = |other_wins| if other_wins || self.is_nan() { other } else { self };
                match reduction {
                    Reduction::Product => self * other,
                    Reduction::Max => pick(other > self),
                    Reduction::Min => pick(other < self),
                    _ => self + other,
                }
            }

            fn share(self, ranks: usize) -> Self {
                $narrow(f64::from(self) / ranks as f64)
            }

            fn average(self, _: usize) -> Self {
                self
            }
        }
    )+};
}

integers!(i8, u8, i32, u32, i64, u64);
floats! {
    f16, f16::from_f64_const;
    bf16, bf16::from_f64_const;
    f32, |wide| wide as f32;
    f64, |wide| wide;
}

/// One call's reduction, on the bytes of its elements.
#[derive(Clone, Copy)]
pub(super) struct Reducer {
    pub(super) element: ElementType,
    pub(super) reduction: Reduction,
    pub(super) ranks: usize,
}

enum Stage<'a> {
    Share,
    Combine(&'a [u8]),
    Average,
}

macro_rules! scalars {
    ($($rust:ty: $element:ident),+) => {
        $(impl Scalar for $rust {
            const TYPE: ElementType = ElementType::$element;
        })+

        impl Reducer {
            fn apply(self, bytes: &mut [u8], stage: Stage<'_>) {
                match self.element {
                    $(ElementType::$element => self.apply_as::<$rust>(bytes, stage),)+
                    other => unreachable!("{other} was refused when the call was checked"),
                }
            }
        }
    };
}

scalars!(i8: I8, u8: U8, i32: I32, u32: U32, i64: I64, u64: U64, f16: F16, bf16: Bf16, f32: F32, f64: F64);

impl Reducer {
    /// Makes a rank's own elements ready to be combined.
    pub(super) fn begin(self, own: &mut [u8]) {
        if self.reduction == Reduction::Average {
            self.apply(own, Stage::Share);
        }
    }

    pub(super) fn combine(self, into: &mut [u8], other: &[u8]) {
        self.apply(into, Stage::Combine(other));
    }

    /// Turns what all ranks have combined into the result.
    pub(super) fn finish(self, combined: &mut [u8]) {
        if self.reduction == Reduction::Average {
            self.apply(combined, Stage::Average);
        }
    }

    fn apply_as<T: Scalar>(self, bytes: &mut [u8], stage: Stage<'_>) {
        let read = bytemuck::pod_read_unaligned::<T>;
        for (index, element) in bytes.chunks_exact_mut(size_of::<T>()).enumerate() {
            let value = match stage {
                Stage::Share => read(element).share(self.ranks),
                Stage::Combine(other) => {
                    let other = read(&other[index * size_of::<T>()..][..size_of::<T>()]);
                    read(element).combine(other, self.reduction)
                }
                Stage::Average => read(element).average(self.ranks),
            };
            element.copy_from_slice(bytemuck::bytes_of(&value));
        }
    }
}
