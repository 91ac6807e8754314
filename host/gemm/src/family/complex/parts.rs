//! Complex matrices as real ones, and copies of them.

use num_complex::Complex;

use crate::arch::opaque;
use crate::kernel::copy::along_rows;
use crate::view::raw::RawMatrix;

/// Copies whole complex entries, in strips that stay in L1.
///
/// # Safety
///
/// The matrices must have the same shape and share no entry. `from` must be readable and `to` writable.
pub(super) unsafe fn copy<T: Copy>(from: RawMatrix<T>, to: RawMatrix<T>) {
    let (from, to) = along_rows(from, to);
    // A strip's columns are a constant, so its loop is unrolled.
    let copy_strip = |first: usize, cols: usize| {
        let (mut source, mut target) = (from.at(0, first), to.at(0, first));
        for _ in 0..to.rows {
            for col in 0..cols as isize {
                // SAFETY: this entry exists in both matrices.
                unsafe { target.offset(col * to.col_stride).write(source.offset(col * from.col_stride).read()) }
            }
            (source, target) =
                (opaque(source.wrapping_offset(from.row_stride)), opaque(target.wrapping_offset(to.row_stride)));
        }
    };
    let cols = if to.is_empty() { 0 } else { to.cols };
    (0..cols - cols % 4).step_by(4).for_each(|first| copy_strip(first, 4));
    (cols - cols % 4..cols).for_each(|first| copy_strip(first, 1));
}

/// The real matrix that has the two parts of each entry side by side. It is the same memory only if the rows are dense.
pub(super) fn parts<T: Copy>(matrix: RawMatrix<Complex<T>>) -> RawMatrix<T> {
    let col_stride = if matrix.has_dense_rows() { 1 } else { 2 };
    RawMatrix {
        origin: matrix.origin.cast(),
        rows: matrix.rows,
        cols: matrix.cols.saturating_mul(2),
        row_stride: matrix.row_stride.wrapping_mul(2),
        col_stride,
    }
}

/// The complex matrix whose [`parts`] these are. They must have dense rows, an even number of elements apart.
pub(super) fn entries<T: Copy>(parts: RawMatrix<T>) -> RawMatrix<Complex<T>> {
    RawMatrix::row_major(parts.origin.cast(), parts.rows, parts.cols / 2, parts.row_stride as usize / 2)
}
