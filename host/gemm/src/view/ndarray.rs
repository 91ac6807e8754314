//! Views of `ndarray`'s arrays. One of one dimension is a column, and one of three is a batch along its first axis.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Ix1, Ix2, Ix3};

use super::batch::{BatchMut, BatchRef, RawBatch};
use super::raw::RawMatrix;
use super::{MatrixMut, MatrixRef};

fn matrix<T>(origin: *mut T, shape: &[usize], strides: &[isize]) -> RawMatrix<T> {
    let (cols, col_stride) = (*shape.get(1).unwrap_or(&1), *strides.get(1).unwrap_or(&1));
    RawMatrix { origin, rows: shape[0], cols, row_stride: strides[0], col_stride }
}

fn batch<T>(origin: *mut T, shape: &[usize], strides: &[isize]) -> RawBatch<T> {
    RawBatch { first: matrix(origin, &shape[1..], &strides[1..]), count: shape[0], stride: strides[0] }
}

/// An `ndarray` view lends exactly its entries for `'a`. Those of a mutable one are distinct, and are lent exclusively.
macro_rules! conversions {
    ($dimension:ty, $raw:ident, $to_read:ident, $to_write:ident) => {
        impl<'a, T: Copy> From<ArrayView<'a, T, $dimension>> for $to_read<'a, T> {
            fn from(view: ArrayView<'a, T, $dimension>) -> Self {
                Self::new($raw(view.as_ptr().cast_mut(), view.shape(), view.strides()))
            }
        }

        impl<'a, T: Copy> From<ArrayViewMut<'a, T, $dimension>> for $to_write<'a, T> {
            fn from(mut view: ArrayViewMut<'a, T, $dimension>) -> Self {
                Self::new($raw(view.as_mut_ptr(), view.shape(), view.strides()))
            }
        }

        impl<'a, T: Copy> From<&'a ArrayRef<T, $dimension>> for $to_read<'a, T> {
            fn from(array: &'a ArrayRef<T, $dimension>) -> Self {
                array.view().into()
            }
        }

        impl<'a, T: Copy> From<&'a mut ArrayRef<T, $dimension>> for $to_write<'a, T> {
            fn from(array: &'a mut ArrayRef<T, $dimension>) -> Self {
                array.view_mut().into()
            }
        }

        impl<'a, T: Copy, S: Data<Elem = T>> From<&'a ArrayBase<S, $dimension>> for $to_read<'a, T> {
            fn from(array: &'a ArrayBase<S, $dimension>) -> Self {
                array.view().into()
            }
        }

        impl<'a, T: Copy, S: DataMut<Elem = T>> From<&'a mut ArrayBase<S, $dimension>> for $to_write<'a, T> {
            fn from(array: &'a mut ArrayBase<S, $dimension>) -> Self {
                array.view_mut().into()
            }
        }
    };
}

conversions!(Ix1, matrix, MatrixRef, MatrixMut);
conversions!(Ix2, matrix, MatrixRef, MatrixMut);
conversions!(Ix3, batch, BatchRef, BatchMut);
