//! The kernels that copy a block from one layout to another, which includes transposing it.

use core::ops::Range;

use super::lookahead::{Lookahead, STREAMS};
use crate::arch::{LINE_BYTES, Vector, line_length};
use crate::view::raw::{RawMatrix, pieces};

/// Copies a block between any two layouts, through the caches.
///
/// # Safety
///
/// The processor must support `V`. The matrices must have the same shape and share no entry. `from` must be readable
/// and `to` writable.
pub(crate) unsafe fn copy_block<V: Vector>(from: RawMatrix<V::Element>, to: RawMatrix<V::Element>) {
    let (from, to) = along_rows(from, to);
    // SAFETY: each branch has checked the layout that it needs.
    unsafe {
        if to.has_dense_rows() && from.has_dense_rows() {
            (0..to.rows).for_each(|row| V::copy(from.at(row, 0), to.at(row, 0), to.cols));
        } else if to.has_dense_rows() && from.has_dense_cols() {
            transpose::<V>(from.transposed(), to);
        } else {
            copy_entries::<V>(from, to);
        }
    }
}

/// Transposes both views if needed, so that the target's smaller stride runs along its rows. The copy stays the same.
pub(crate) fn along_rows<T: Copy>(from: RawMatrix<T>, to: RawMatrix<T>) -> (RawMatrix<T>, RawMatrix<T>) {
    let is_by_columns = to.cols == 1 || (to.rows > 1 && to.row_stride.unsigned_abs() < to.col_stride.unsigned_abs());
    if is_by_columns { (from.transposed(), to.transposed()) } else { (from, to) }
}

/// Copies one entry at a time.
///
/// # Safety
///
/// As for [`copy_block`].
#[inline(always)]
unsafe fn copy_entries<V: Vector>(from: RawMatrix<V::Element>, to: RawMatrix<V::Element>) {
    for cols in pieces(to.cols, 32) {
        for row in 0..to.rows {
            for col in cols.clone() {
                // SAFETY: this entry exists in both matrices.
                unsafe { V::write(to.at(row, col), V::read(from.at(row, col))) }
            }
        }
    }
}

/// Writes the transpose of `from` to `to`, by transposing blocks of `LANES` × `LANES` in SIMD registers.
///
/// # Safety
///
/// The processor must support `V`. The matrices must have dense rows and transposed shapes, and share no entry. `from`
/// must be readable and `to` writable.
#[inline(never)]
unsafe fn transpose<V: Vector>(from: RawMatrix<V::Element>, to: RawMatrix<V::Element>) {
    // This many rows of `from` are read side by side. More would give longer runs in `to`, but all must stay in L1.
    let together = match (from.has_conflicting_rows(), to.has_conflicting_rows()) {
        (false, _) => 32,
        (true, true) => 16,
        (true, false) => V::LANES.max(8),
    };
    // SAFETY: the last block in each direction is moved back to end at the edge, so every block lies inside.
    unsafe {
        if from.rows < V::LANES || from.cols < V::LANES {
            return copy_entries::<V>(from.transposed(), to);
        }
        V::enabled(
            #[inline(always)]
            move || {
                let (last_row, last_col) = (from.rows - V::LANES, from.cols - V::LANES);
                for rows in aligned_pieces(to, together) {
                    for cols in aligned_pieces(from, V::LANES) {
                        let col = cols.start.min(last_col);
                        let (source, target) = (from.origin.wrapping_add(col), to.at(col, 0));
                        let mut row = rows.start;
                        while row < rows.end {
                            row = row.min(last_row);
                            let columns = V::load_columns(
                                source.wrapping_offset(row as isize * from.row_stride),
                                from.row_stride,
                            );
                            for lane in 0..V::LANES {
                                columns[lane]
                                    .store(target.wrapping_offset(lane as isize * to.row_stride).wrapping_add(row));
                            }
                            row += V::LANES;
                        }
                    }
                }
            },
        )
    }
}

/// Cuts the columns into pieces of `step`. In long rows the first is shorter, so that the others are aligned in memory:
/// vectors then don't straddle cache lines, and no line is left half written.
#[inline(always)]
fn aligned_pieces<T>(matrix: RawMatrix<T>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let skew = if matrix.cols < 128 { 0 } else { matrix.origin.addr() / size_of::<T>() % step.min(line_length::<T>()) };
    pieces(skew + matrix.cols, step).map(move |piece| piece.start.saturating_sub(skew)..piece.end - skew)
}

/// A range of columns to write in a matrix with dense rows. In each row, both ends of the range are moved right to the
/// next line boundary, unless they are the ends of the row. Neighbouring bands then meet exactly and share no line.
pub(crate) struct Band<T> {
    /// The new values, in dense rows, from column `cols.start` to one line past `cols.end` or to the end of `to`.
    pub(crate) from: RawMatrix<T>,
    pub(crate) to: RawMatrix<T>,
    pub(crate) cols: Range<usize>,
}

/// Writes a band with non-temporal stores, which saves reading each line first. Meanwhile it prefetches as many lines
/// of `ahead` as it writes.
///
/// # Safety
///
/// The processor must support `V`, `from` must be readable and `to` writable, and `cols.start` must be a whole number
/// of lines.
pub(crate) unsafe fn stream_band<V: Vector>(band: Band<V::Element>, mut ahead: Option<Lookahead>) {
    let Band { from, to, cols } = band;
    let line = line_length::<V::Element>();
    // SAFETY: each row's columns lie within both matrices, and streamed vectors start on a line boundary.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let mut lines = 0;
                for row in 0..to.rows {
                    lines += from.cols.div_ceil(line);
                    while let Some(ahead) = ahead.as_mut().filter(|_| lines >= STREAMS) {
                        ahead.step();
                        lines -= STREAMS;
                    }
                    let (source, target) = (from.at(row, 0), to.at(row, cols.start));
                    let skew = target.addr().wrapping_neg() % LINE_BYTES / size_of::<V::Element>();
                    let (start, end) = (skew.min(from.cols), (skew + cols.len()).min(from.cols));
                    let tail = end - (end - start) % line;
                    if cols.start == 0 {
                        V::copy(source, target, start);
                    }
                    let mut col = start;
                    while col < tail {
                        for _ in 0..line / V::LANES {
                            V::load(source.wrapping_add(col)).stream(target.wrapping_add(col));
                            col += V::LANES;
                        }
                    }
                    if tail < end {
                        V::copy(source.wrapping_add(tail), target.wrapping_add(tail), end - tail);
                    }
                }
            },
        )
    }
}
