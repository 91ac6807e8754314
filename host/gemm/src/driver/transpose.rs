//! The loops over cache blocks for copies and transposes.

use core::ops::Range;

use crate::arch::{Scalar, finish_streaming, line_length};
use crate::kernel::copy::{Band, along_rows};
use crate::kernel::lookahead::Lookahead;
use crate::kernel::table::Kernels;
use crate::view::raw::{RawMatrix, pieces};

/// Copies between any two layouts, in blocks of few enough rows that the TLB covers them.
///
/// # Safety
///
/// The processor must support `kernels`. The matrices must have the same shape and share no entry. `from` must be
/// readable and `to` writable.
pub(crate) unsafe fn copy_direct<T: Scalar>(kernels: &Kernels<T>, from: RawMatrix<T>, to: RawMatrix<T>) {
    for rows in pieces(to.rows, 512) {
        // SAFETY: the blocks lie within the matrices.
        unsafe { (kernels.copy_block)(from.block(rows.clone(), 0..to.cols), to.block(rows, 0..to.cols)) }
    }
}

/// The buffer through which [`copy_staged`] moves each block. A block is read in runs of 8 cache lines and written in
/// runs of 16. Shorter runs slow the memory down, and with longer ones the block outgrows L2.
pub(crate) struct Stage {
    rows: usize,
    cols: usize,
    /// One line more than `cols`, so that each row of a [`Band`] can extend to its next line boundary.
    stride: usize,
}

impl Stage {
    pub(crate) const fn of<T>() -> Self {
        let line = line_length::<T>();
        Self { rows: 8 * line, cols: 16 * line, stride: 17 * line }
    }

    /// The number of elements in the buffer.
    pub(crate) const fn length(&self) -> usize {
        self.rows * self.stride
    }

    /// Whether the copy is a transpose with runs long enough to be worth staging.
    pub(crate) fn suits<T: Copy>(from: RawMatrix<T>, to: RawMatrix<T>) -> bool {
        from.has_dense_cols() && to.has_dense_rows() && to.rows.min(to.cols) >= 4 * line_length::<T>()
    }
}

/// Transposes each block into a stage, and streams it out from there in whole cache lines, whatever the strides.
/// While one block is written, the next is prefetched.
///
/// # Safety
///
/// As for [`copy_direct`]. The target must have dense rows, and `scratch` must have room for a [`Stage`].
pub(crate) unsafe fn copy_staged<T: Scalar>(
    kernels: &Kernels<T>,
    from: RawMatrix<T>,
    to: RawMatrix<T>,
    scratch: *mut T,
) {
    let stage = Stage::of::<T>();
    let source_of = |(rows, cols): &(Range<usize>, Range<usize>)| {
        from.block(rows.clone(), cols.start..to.cols.min(cols.start + stage.stride))
    };
    let bands = pieces(to.cols, stage.cols);
    let mut blocks =
        bands.flat_map(|cols| pieces(to.rows, stage.rows).map(move |rows| (rows, cols.clone()))).peekable();
    while let Some(block) = blocks.next() {
        let (source, (rows, cols)) = (source_of(&block), block);
        let staged = RawMatrix::row_major(scratch, source.rows, source.cols, stage.stride);
        let ahead = blocks.peek().and_then(|next| Lookahead::new(source_of(next)));
        // SAFETY: the blocks lie within the matrices, and fit the stage.
        unsafe {
            (kernels.copy_block)(source, staged);
            (kernels.stream_band)(Band { from: staged, to: to.block(rows, 0..to.cols), cols }, ahead);
        }
    }
    finish_streaming();
}

/// The number of elements of scratch that [`in_place`] needs for blocks of `side` × `side`.
pub(crate) fn in_place_length<T>(side: usize) -> usize {
    side * saved_stride::<T>(side)
}

fn saved_stride<T>(side: usize) -> usize {
    side + line_length::<T>()
}

/// Transposes a square matrix by exchanging each block of `side` × `side` with its mirror image.
///
/// # Safety
///
/// The processor must support `kernels`. The matrix must be square, and its entries must be distinct, readable and
/// writable. `scratch` must have room for [`in_place_length`].
pub(crate) unsafe fn in_place<T: Scalar>(kernels: &Kernels<T>, matrix: RawMatrix<T>, side: usize, scratch: *mut T) {
    let (matrix, _) = along_rows(matrix, matrix);
    for rows in pieces(matrix.rows, side) {
        for cols in pieces(rows.end, side) {
            let (lower, upper) = (matrix.block(rows.clone(), cols.clone()), matrix.block(cols.clone(), rows.clone()));
            let saved = RawMatrix::row_major(scratch, lower.rows, lower.cols, saved_stride::<T>(side));
            // SAFETY: the scratch holds a block, and a block off the diagonal shares no entry with its mirror image.
            unsafe {
                (kernels.copy_block)(upper.transposed(), saved);
                if rows != cols {
                    (kernels.copy_block)(lower.transposed(), upper);
                }
                (kernels.copy_block)(saved, lower);
            }
        }
    }
}
