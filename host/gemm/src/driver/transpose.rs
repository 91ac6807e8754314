//! The loops over cache blocks for copies and transposes.

use core::ops::Range;

use crate::arch::{Scalar, finish_streaming, line_length};
use crate::kernel::copy::along_rows;
use crate::kernel::lookahead::Lookahead;
use crate::kernel::stream::Band;
use crate::kernel::table::Kernels;
use crate::tuning::Transposes;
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

/// The scratch memory that [`copy_streamed`] needs, in cache lines.
pub(crate) const SEAM_LINES: usize = 64;

/// Whether [`copy_streamed`] can make this copy: a transpose into rows that all start at the same place in a cache line, and
/// that are long enough for their ends not to matter.
pub(crate) fn can_stream<T: Copy>(from: RawMatrix<T>, to: RawMatrix<T>) -> bool {
    let line = line_length::<T>();
    let is_large = to.rows > line && to.cols >= 16 * line;
    is_large && from.is_by_columns() && to.has_dense_rows() && to.row_stride % line as isize == 0
}

/// Transposes straight from the registers to memory, past the caches.
///
/// # Safety
///
/// As for [`copy_direct`]. The copy must pass [`can_stream`], and `scratch` must have room for [`SEAM_LINES`].
pub(crate) unsafe fn copy_streamed<T: Scalar>(
    kernels: &Kernels<T>,
    from: RawMatrix<T>,
    to: RawMatrix<T>,
    scratch: *mut T,
) {
    let (line, limits) = (line_length::<T>(), &kernels.tuning.transposes);
    let start = to.origin.addr().wrapping_neg() / size_of::<T>() % line;
    let end = to.cols - (to.cols - start) % line;
    // SAFETY: the parts lie within the matrices, and in each row of `to` the columns from `start` to `end` are whole lines.
    unsafe {
        if start > 0 && to.row_stride == to.cols as isize {
            stream_seams(kernels, from, to, start, scratch);
        } else {
            // A whole square is the quickest way to write a part of a line.
            for cols in [(start > 0).then_some(0..line), (end < to.cols).then_some(to.cols - line..to.cols)]
                .into_iter()
                .flatten()
            {
                copy_direct(kernels, from.block(0..to.rows, cols.clone()), to.block(0..to.rows, cols));
            }
        }
        for rows in pieces_of_at_least(line, to.rows, limits.panel_rows) {
            let (source, target) = (from.block(rows.clone(), start..end).transposed(), to.block(rows, start..end));
            (kernels.stream_squares)(source, target, limits.streamed_lines);
        }
    }
    finish_streaming();
}

/// Writes the lines that hold the end of one row and the first `start` entries of the next. Writing each in two parts would
/// mean waiting for it to be read, which costs a matrix of 1024 × 1024 a third of its time.
///
/// # Safety
///
/// As for [`copy_streamed`]. The rows of `to` must follow one another, and each must start `start` entries before a line does.
unsafe fn stream_seams<T: Scalar>(
    kernels: &Kernels<T>,
    from: RawMatrix<T>,
    to: RawMatrix<T>,
    start: usize,
    scratch: *mut T,
) {
    let (line, last_row) = (line_length::<T>(), to.rows - 1);
    let (head, tail) = (0..start, to.cols - (line - start)..to.cols);
    // SAFETY: a seam is made of entries of two rows of `to`, and its copy is filled before it is read.
    unsafe {
        for (row, cols) in [(0, head.clone()), (last_row, tail.clone())] {
            (kernels.copy_block)(from.block(row..row + 1, cols.clone()), to.block(row..row + 1, cols));
        }
        for rows in pieces_of_at_least(line, last_row, SEAM_LINES) {
            let (count, next_rows) = (rows.len(), rows.start + 1..rows.end + 1);
            let seams = RawMatrix::row_major(scratch, line, count, count).transposed();
            (kernels.copy_block)(from.block(rows.clone(), tail.clone()), seams.block(0..count, 0..tail.len()));
            (kernels.copy_block)(from.block(next_rows, head.clone()), seams.block(0..count, tail.len()..line));
            (kernels.stream_squares)(
                seams.transposed(),
                RawMatrix::row_major(to.at(rows.start, tail.start), count, line, to.cols),
                1,
            );
        }
    }
}

/// Does as [`pieces`], but moves the start of a short last piece back.
fn pieces_of_at_least(least: usize, length: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    pieces(length, step).map(move |piece| piece.start.min(length - least)..piece.end)
}

/// How [`copy_staged`] cuts a transpose up. A block is read and written in runs of several cache lines: shorter runs slow the
/// memory down, and with longer ones the block outgrows L2. It passes through two buffers in turn, a strip of rows at a time.
pub(crate) struct Stage {
    rows: usize,
    cols: usize,
    strip_rows: usize,
    /// One line more than `cols`, so that each row of a [`Band`] can extend to its next line boundary. But short rows
    /// that follow one another in the target do so here too, and are written as one.
    stride: usize,
}

impl Stage {
    /// The stage for a copy, if it is a transpose that can be written in runs long enough to be worth it.
    pub(crate) fn for_copy<T: Copy>(limits: &Transposes, from: RawMatrix<T>, to: RawMatrix<T>) -> Option<Self> {
        /// A side of up to this many entries isn't cut, so that one matrix is read or written from end to end.
        const SHORT_SIDE: usize = 320;
        let line = line_length::<T>();
        let in_bands = |rows, cols| Self { rows, cols, strip_rows: line, stride: cols + line };
        // The hardware follows a few rows of the target well enough by itself.
        if !from.has_dense_cols() || from.has_dense_rows() || !to.has_dense_rows() || to.rows <= 4 {
            None
        } else if to.cols <= SHORT_SIDE && to.row_stride == to.cols as isize {
            let strip_rows = (64 * line / to.cols).max(1).next_multiple_of(line);
            Some(Self { rows: (8 * line).next_multiple_of(strip_rows), cols: to.cols, strip_rows, stride: to.cols })
        } else if to.cols < 4 * line {
            None
        } else if to.rows <= SHORT_SIDE {
            // A very low matrix gets wider blocks, as starting one would otherwise take much of the time.
            Some(in_bands(to.rows, (128 / to.rows).max(8) * line))
        } else {
            Some(in_bands(12 * line, limits.staged_lines * line))
        }
    }

    /// The number of elements in the two buffers.
    pub(crate) const fn length(&self) -> usize {
        2 * self.strip_rows * self.stride
    }

    /// The band that writes `cols` of `target` from the buffer.
    fn band<T: Copy>(&self, staged: RawMatrix<T>, target: RawMatrix<T>, cols: Range<usize>) -> Band<T> {
        let joined = |it: RawMatrix<T>| RawMatrix::row_major(it.origin, 1, it.rows * it.cols, 0);
        if self.stride == self.cols {
            Band { from: joined(staged), to: joined(target), cols: 0..target.rows * target.cols }
        } else {
            Band { from: staged, to: target, cols }
        }
    }
}

/// Transposes each strip into a buffer, and streams it out from there in whole cache lines, whatever the strides.
/// [`crate::kernel::stream`] shows how the steps overlap.
///
/// # Safety
///
/// As for [`copy_direct`]. `stage` must be the one for this copy, and `scratch` must have room for it.
pub(crate) unsafe fn copy_staged<T: Scalar>(
    kernels: &Kernels<T>,
    from: RawMatrix<T>,
    to: RawMatrix<T>,
    stage: &Stage,
    scratch: *mut T,
) {
    let source_of = |(rows, cols): (Range<usize>, Range<usize>)| {
        from.block(rows, cols.start..to.cols.min(cols.start + stage.stride))
    };
    // If the columns of `from` are a whole number of lines apart, the strips can start where its lines do.
    let line = line_length::<T>();
    let is_aligned = from.col_stride % line as isize == 0 && to.rows > stage.rows;
    let skew = if is_aligned { from.origin.addr() / size_of::<T>() % line } else { 0 };
    let blocks_of = |panel: Range<usize>| {
        pieces(to.cols, stage.cols).flat_map(move |cols| {
            let row_at = move |index: usize| (panel.start + index).saturating_sub(skew);
            pieces(panel.len(), stage.rows).map(move |rows| (row_at(rows.start)..row_at(rows.end), cols.clone()))
        })
    };
    let panel_rows = kernels.tuning.transposes.panel_rows.next_multiple_of(stage.rows);
    let mut blocks = pieces(skew + to.rows, panel_rows).flat_map(blocks_of).peekable();
    let (mut buffer, mut spare) = (scratch, scratch.wrapping_add(stage.length() / 2));
    let (no_strip, no_buffer) = (from.block(0..0, 0..0), to.block(0..0, 0..0));
    let mut waiting = Band { from: no_buffer, to: no_buffer, cols: 0..0 };
    while let Some((rows, cols)) = blocks.next() {
        let mut ahead = blocks.peek().and_then(|next| Lookahead::new(source_of(next.clone())));
        for strip in pieces(rows.len(), stage.strip_rows) {
            let strip = rows.start + strip.start..rows.start + strip.end;
            let (source, target) = (source_of((strip.clone(), cols.clone())), to.block(strip, 0..to.cols));
            let staged = RawMatrix::row_major(buffer, source.rows, source.cols, stage.stride);
            let band = stage.band(staged, target, cols.clone());
            band.prefetch_ends();
            // SAFETY: the strip lies within the matrices and fits its buffer, and the waiting band is in the other one.
            // Rows are joined only if they have no gaps.
            unsafe { (kernels.stage_and_stream)(source, staged, waiting, &mut ahead) };
            (waiting, buffer, spare) = (band, spare, buffer);
        }
    }
    // SAFETY: as above, with an empty strip.
    unsafe { (kernels.stage_and_stream)(no_strip, no_buffer, waiting, &mut None) };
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

#[cfg(test)]
mod tests {
    use alloc::vec;
    use alloc::vec::Vec;

    use super::*;
    use crate::arch::core_family::CoreFamily;
    use crate::arch::isa::Isa;
    use crate::kernel::table::HasKernels;

    /// The public functions stream only what is large.
    #[test]
    fn a_streamed_copy_writes_each_entry_and_nothing_else() {
        for [rows, cols, stride] in [[17, 256, 256], [70, 272, 272], [1030, 256, 256], [40, 259, 288]] {
            for offset in 0..line_length::<f32>() {
                let mut scratch = [0.0; SEAM_LINES * line_length::<f32>()];
                check_copy([rows, cols, stride], offset, |kernels, from, to| {
                    assert!(can_stream(from, to));
                    // SAFETY: every processor has the portable kernels, and the vectors hold the matrices and the seams.
                    unsafe { copy_streamed(kernels, from, to, scratch.as_mut_ptr()) }
                });
            }
        }
    }

    /// The public functions stage only what outgrows this machine's caches, which is too large to try at every alignment.
    #[test]
    fn a_staged_copy_writes_each_entry_and_nothing_else() {
        for [rows, cols, padding] in [[8, 3, 0], [300, 17, 0], [70, 320, 0], [33, 321, 0], [9, 129, 2], [401, 530, 1]] {
            for offset in 0..line_length::<f32>() {
                check_copy([rows, cols, cols + padding], offset, |kernels, from, to| {
                    let stage = Stage::for_copy(&kernels.tuning.transposes, from, to).unwrap();
                    let mut scratch = vec![0.0; stage.length()];
                    // SAFETY: every processor has the portable kernels, and the vectors hold the matrices and the stage.
                    unsafe { copy_staged(kernels, from, to, &stage, scratch.as_mut_ptr()) }
                });
            }
        }
    }

    /// Lets `copy` transpose into a matrix that starts `offset` elements into its buffer.
    fn check_copy(
        [rows, cols, stride]: [usize; 3],
        offset: usize,
        copy: impl FnOnce(&Kernels<f32>, RawMatrix<f32>, RawMatrix<f32>),
    ) {
        let mut source: Vec<_> = (0..rows * cols).map(|it| it as f32).collect();
        let mut target = vec![-1.0; offset + (rows + 1) * stride];
        let mut expected = target.clone();
        for (index, &entry) in source.iter().enumerate() {
            expected[offset + index % rows * stride + index / rows] = entry;
        }
        let from = RawMatrix::row_major(source.as_mut_ptr(), cols, rows, rows).transposed();
        copy(
            f32::kernels(Isa::Portable, CoreFamily::Other),
            from,
            RawMatrix::row_major(target[offset..].as_mut_ptr(), rows, cols, stride),
        );
        assert!(target == expected, "{rows}x{cols} at {offset}");
    }
}
