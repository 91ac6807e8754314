//! Conversions from and to the views of `tilewright-core`.
//!
//! The core's views borrow a whole slice, and ours borrow only their entries. So any strided view of the core converts
//! to ours, but ours convert back only if there are no gaps between the entries.

use core::ptr::slice_from_raw_parts_mut;

use tilewright_core::matrix::{ColMajor, MatMut, MatRef, Operand, RowMajor, Strided};

use super::error::ViewError;
use super::raw::{RawMatrix, Strides};
use super::{MatrixMut, MatrixRef};

/// A stride above `isize::MAX` can only belong to a single row or column, where it is never used.
fn strides_of(layout: Strided) -> Strides {
    Strides { row: layout.row_stride() as isize, col: layout.col_stride() as isize }
}

macro_rules! from_core {
    ($($layout:ty),*) => {$(
        impl<'a, T: Copy> From<MatRef<'a, T, $layout>> for MatrixRef<'a, T> {
            fn from(matrix: MatRef<'a, T, $layout>) -> Self {
                let (size, (data, layout)) = (matrix.size(), matrix.into_strided());
                // SAFETY: the core has checked that every entry lies in `data`, which is borrowed for `'a`.
                unsafe { Self::from_raw_parts(data.as_ptr(), size.rows, size.cols, strides_of(layout)) }
            }
        }
    )*};
}
from_core!(RowMajor, ColMajor, Strided);

macro_rules! dense_conversions {
    ($layout:ty, $constructor:ident, $in_row_order:expr) => {
        impl<'a, T: Copy> From<MatMut<'a, T, $layout>> for MatrixMut<'a, T> {
            fn from(matrix: MatMut<'a, T, $layout>) -> Self {
                let (size, (data, layout)) = (matrix.size(), matrix.into_strided());
                // SAFETY: the core has checked that every entry lies in `data`, which is borrowed exclusively for
                // `'a`, and this layout never gives two entries the same element.
                unsafe { Self::from_raw_parts(data.as_mut_ptr(), size.rows, size.cols, strides_of(layout)) }
            }
        }

        impl<'a, T: Copy> TryFrom<MatrixRef<'a, T>> for MatRef<'a, T, $layout> {
            type Error = ViewError;

            fn try_from(view: MatrixRef<'a, T>) -> Result<Self, ViewError> {
                let entries = contiguous($in_row_order(view.raw)).ok_or(not_contiguous(view.raw))?;
                // SAFETY: the slice holds exactly the entries that the view borrows for `'a`.
                Self::$constructor(unsafe { &*entries }, view.rows(), view.cols()).or(Err(not_contiguous(view.raw)))
            }
        }

        impl<'a, T: Copy> TryFrom<MatrixMut<'a, T>> for MatMut<'a, T, $layout> {
            type Error = ViewError;

            fn try_from(view: MatrixMut<'a, T>) -> Result<Self, ViewError> {
                let entries = contiguous($in_row_order(view.raw)).ok_or(not_contiguous(view.raw))?;
                // SAFETY: the slice holds exactly the entries that the view borrows exclusively for `'a`.
                Self::$constructor(unsafe { &mut *entries }, view.rows(), view.cols()).or(Err(not_contiguous(view.raw)))
            }
        }
    };
}
dense_conversions!(RowMajor, row_major, core::convert::identity);
dense_conversions!(ColMajor, col_major, RawMatrix::transposed);

/// Fails if the strides make two entries share an element.
impl<'a, T: Copy> TryFrom<MatMut<'a, T, Strided>> for MatrixMut<'a, T> {
    type Error = ViewError;

    fn try_from(matrix: MatMut<'a, T, Strided>) -> Result<Self, ViewError> {
        let (size, (data, layout)) = (matrix.size(), matrix.into_strided());
        Self::strided(data, size.rows, size.cols, strides_of(layout))
    }
}

/// The matrix's entries as a slice, if its rows follow one another without gaps.
fn contiguous<T: Copy>(matrix: RawMatrix<T>) -> Option<*mut [T]> {
    if matrix.is_empty() {
        return Some(slice_from_raw_parts_mut(core::ptr::dangling_mut(), 0));
    }
    let has_no_gaps = matrix.has_dense_rows() && (matrix.rows == 1 || matrix.row_stride == matrix.cols as isize);
    has_no_gaps.then(|| slice_from_raw_parts_mut(matrix.origin, matrix.rows * matrix.cols))
}

fn not_contiguous<T: Copy>(matrix: RawMatrix<T>) -> ViewError {
    ViewError::NotContiguous { rows: matrix.rows, cols: matrix.cols, strides: matrix.strides() }
}
