//! Views of `nalgebra`'s matrices.

use nalgebra::{Dim, Matrix, Scalar, Storage, StorageMut};

use super::raw::Strides;
use super::{MatrixMut, MatrixRef};

fn strides_of((row, col): (usize, usize)) -> Strides {
    Strides { row: row as isize, col: col as isize }
}

impl<'a, T: Copy + Scalar, R: Dim, C: Dim, S: Storage<T, R, C>> From<&'a Matrix<T, R, C, S>> for MatrixRef<'a, T> {
    fn from(matrix: &'a Matrix<T, R, C, S>) -> Self {
        // SAFETY: a `Storage` holds exactly these entries, initialised, and it is borrowed for `'a`.
        unsafe { Self::from_raw_parts(matrix.as_ptr(), matrix.nrows(), matrix.ncols(), strides_of(matrix.strides())) }
    }
}

impl<'a, T: Copy + Scalar, R: Dim, C: Dim, S: StorageMut<T, R, C>> From<&'a mut Matrix<T, R, C, S>>
    for MatrixMut<'a, T>
{
    fn from(matrix: &'a mut Matrix<T, R, C, S>) -> Self {
        let ((rows, cols), strides) = (matrix.shape(), strides_of(matrix.strides()));
        // SAFETY: a `StorageMut` holds exactly these entries, which are distinct, and it is borrowed exclusively for `'a`.
        unsafe { Self::from_raw_parts(matrix.as_mut_ptr(), rows, cols, strides) }
    }
}
