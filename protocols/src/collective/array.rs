//! What counts as an array.

use super::Scalar;

/// Typed and shaped elements in the host's memory: a slice, an array or a vector, and with the
/// `ndarray` feature any array or view of that crate.
///
/// Implement it, and [`ArrayMut`], for a tensor type of your own.
pub trait Array {
    /// The type of its elements.
    type Element: Scalar;

    /// The length of each axis.
    fn shape(&self) -> Vec<usize>;

    /// Its elements, if they are contiguous and in row-major order.
    fn elements(&self) -> Option<&[Self::Element]>;
}

/// An [`Array`] that can take a result.
pub trait ArrayMut: Array {
    /// Its elements, if [`Array::elements`] gives them.
    fn elements_mut(&mut self) -> Option<&mut [Self::Element]>;
}

macro_rules! with_one_axis {
    ($([$($generics:tt)*] $array:ty;)+) => {$(
        impl<T: Scalar, $($generics)*> Array for $array {
            type Element = T;

            fn shape(&self) -> Vec<usize> {
                vec![self.len()]
            }

            fn elements(&self) -> Option<&[T]> {
                Some(self)
            }
        }

        impl<T: Scalar, $($generics)*> ArrayMut for $array {
            fn elements_mut(&mut self) -> Option<&mut [T]> {
                Some(self)
            }
        }
    )+};
}

with_one_axis! {
    [] [T];
    [] Vec<T>;
    [const N: usize] [T; N];
}

#[cfg(feature = "ndarray")]
mod of_ndarray {
    use ndarray::{ArrayBase, Data, DataMut, Dimension};

    use super::{Array, ArrayMut, Scalar};

    impl<T: Scalar, S: Data<Elem = T>, D: Dimension> Array for ArrayBase<S, D, T> {
        type Element = T;

        fn shape(&self) -> Vec<usize> {
            self.raw_dim().slice().to_vec()
        }

        fn elements(&self) -> Option<&[T]> {
            self.as_slice()
        }
    }

    impl<T: Scalar, S: DataMut<Elem = T>, D: Dimension> ArrayMut for ArrayBase<S, D, T> {
        fn elements_mut(&mut self) -> Option<&mut [T]> {
            self.as_slice_mut()
        }
    }
}
