//! Slices, arrays and `Vec`s as matrices of one column.

use super::raw::RawMatrix;
use super::{MatrixMut, MatrixRef};

macro_rules! as_column {
    ($([$($generics:tt)*] $vector:ty),*) => {$(
        impl<'a, T: Copy, $($generics)*> From<&'a $vector> for MatrixRef<'a, T> {
            #[inline]
            fn from(vector: &'a $vector) -> Self {
                Self::new(RawMatrix::row_major(vector.as_ptr().cast_mut(), vector.len(), 1, 1))
            }
        }

        impl<'a, T: Copy, $($generics)*> From<&'a mut $vector> for MatrixMut<'a, T> {
            #[inline]
            fn from(vector: &'a mut $vector) -> Self {
                let length = vector.len();
                Self::new(RawMatrix::row_major(vector.as_mut_ptr(), length, 1, 1))
            }
        }
    )*};
}

as_column!([] [T], [const N: usize] [T; N]);
#[cfg(feature = "alloc")]
as_column!([] alloc::vec::Vec<T>);
