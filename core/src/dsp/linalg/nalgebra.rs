//! nalgebra's matrices, vectors and views as operands.

use nalgebra::{Dim, Matrix, RawStorage, RawStorageMut, Storage};

use super::operand::{Entries, EntriesMut, Fixed, Grid, operand};
use crate::matrix::{Size, Strided};

/// A dimension that is a constant, or one that is known only at run time.
pub trait Extent: Dim {
    const LENGTH: Option<usize>;
}

impl<const N: usize> Extent for nalgebra::Const<N> {
    const LENGTH: Option<usize> = Some(N);
}

impl Extent for nalgebra::Dyn {
    const LENGTH: Option<usize> = None;
}

#[inline(always)]
fn grid_at<R: Dim, C: Dim, S: RawStorage<f32, R, C>>(start: *const f32, matrix: &Matrix<f32, R, C, S>) -> Grid {
    let (row_stride, col_stride) = matrix.strides();
    Grid::new(start, matrix.nrows(), matrix.ncols(), Strided::new(row_stride, col_stride))
}

// `Storage` promises that the entries are initialised.
operand!(
    [R: Extent, C: Extent, S: Storage<f32, R, C, RStride: Extent, CStride: Extent>] Matrix<f32, R, C, S>,
    match [R::LENGTH, C::LENGTH, S::RStride::LENGTH, S::CStride::LENGTH] {
        [Some(rows), Some(cols), Some(row_stride), Some(col_stride)] =>
            Some(Fixed { size: Size::new(rows, cols), row_stride, col_stride }),
        _ => None,
    },
    |it| grid_at(it.as_ptr(), it),
    [R: Extent, C: Extent, S: Storage<f32, R, C, RStride: Extent, CStride: Extent> + RawStorageMut<f32, R, C>] grid_at(it.as_mut_ptr(), it)
);
