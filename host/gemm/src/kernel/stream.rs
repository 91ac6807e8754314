//! The kernels for a transpose that outgrows the caches. They write whole lines with non-temporal stores.
//!
//! If the rows of the target all start at the same place in a line, [`stream_squares`] writes straight from the registers.
//! Otherwise each row must be shifted, which [`stage_and_stream`] does in a buffer. Memory would stand idle while a strip is
//! transposed, so three things take turns there, a few lines at a time:
//!
//! ```text
//! memory ──prefetch──► L2 ──transpose──► one buffer in L1      the other buffer ──non-temporal stores──► memory
//!        the next block    this strip                           the strip before
//! ```

use core::ops::Range;

use super::copy::{copy_block, transpose_square};
use super::lookahead::{Lookahead, STREAMS};
use crate::arch::{LINE_BYTES, Vector, line_length, opaque, prefetch_to_l2};
use crate::view::raw::{RawMatrix, pieces};

/// [`stream_squares`] prefetches this many squares ahead in each row of them.
const SQUARES_AHEAD: usize = 2;

/// Transposes squares of whole lines, and writes them straight from the registers with non-temporal stores.
///
/// It goes along `run_lines` rows of squares at once, so that each row of `to` gets a run of lines. Each row of squares is one square
/// ahead of the one above, so that strides of a power of two use different sets of the caches and banks of memory.
///
/// # Safety
///
/// The processor must support `V`. `from` must be readable and have dense rows, at least a line long. `to` must be writable,
/// with the transposed shape and dense rows that are whole lines. They may share no entry.
pub(crate) unsafe fn stream_squares<V: Vector>(
    from: RawMatrix<V::Element>,
    to: RawMatrix<V::Element>,
    run_lines: usize,
) {
    // SAFETY: the first and last squares of a row are moved to lie inside.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let line = line_length::<V::Element>();
                let skew = from.origin.addr() / size_of::<V::Element>() % line;
                let across = (skew + from.cols).div_ceil(line);
                let next = |square: usize| if square + 1 < across { square + 1 } else { 0 };
                let col_of = |square: usize| (square * line).saturating_sub(skew).min(from.cols - line);
                let ahead = SQUARES_AHEAD.min(across);
                for rows in pieces(from.rows, run_lines * line) {
                    for first in 0..across {
                        // Near the end of these rows, the prefetches go on to the start of the next ones.
                        let (mut later, rows_ahead) = if first + ahead < across {
                            (first + ahead, 0)
                        } else {
                            (first + ahead - across, rows.len())
                        };
                        let mut square = first;
                        for row in rows.clone().step_by(line) {
                            let mut upcoming = from.at(row + rows_ahead, later * line);
                            for _ in 0..line {
                                prefetch_to_l2(upcoming);
                                upcoming = opaque(upcoming.wrapping_offset(from.row_stride));
                            }
                            let col = col_of(square);
                            transpose_square::<V, true>(
                                from.at(row, col),
                                from.row_stride,
                                to.at(col, row),
                                to.row_stride,
                            );
                            (square, later) = (next(square), next(later));
                        }
                    }
                }
            },
        )
    }
}

/// A range of columns to write in a matrix with dense rows. In each row, both ends of the range are moved right to the
/// next line boundary, unless they are the ends of the row. Neighbouring bands then meet exactly and share no line.
pub(crate) struct Band<T> {
    /// The new values, in dense rows, from column `cols.start` to one line past `cols.end` or to the end of `to`.
    pub(crate) from: RawMatrix<T>,
    pub(crate) to: RawMatrix<T>,
    /// The start must be a whole number of lines.
    pub(crate) cols: Range<usize>,
}

impl<T: Copy> Band<T> {
    /// Prefetches the lines at the ends of the rows. They are written only in part, and every later store would wait for them.
    pub(crate) fn prefetch_ends(&self) {
        let Self { from, to, cols } = self;
        if cols.start == 0 {
            (0..to.rows).for_each(|row| prefetch_to_l2(to.at(row, 0)));
        }
        if cols.start + from.cols == to.cols {
            (0..to.rows).for_each(|row| prefetch_to_l2(to.at(row, to.cols - 1)));
        }
    }
}

/// Copies `strip` to `buffer`. Meanwhile it writes `band`, and prefetches as many lines of `ahead` as it copies.
///
/// # Safety
///
/// The processor must support `V`. `strip` must be readable and have dense columns, and `buffer` must be writable, with
/// dense rows and the same shape. The band's `from` must be readable and its `to` writable. No two of the four may overlap.
pub(crate) unsafe fn stage_and_stream<V: Vector>(
    strip: RawMatrix<V::Element>,
    buffer: RawMatrix<V::Element>,
    band: Band<V::Element>,
    ahead: &mut Option<Lookahead>,
) {
    // SAFETY: the last square in each direction is moved back to end at the edge, so every square lies inside.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (line, mut writer) = (line_length::<V::Element>(), BandWriter::<V>::new(band));
                if strip.rows < line || strip.cols < line {
                    copy_block::<V>(strip, buffer);
                    while !writer.is_done() {
                        writer.write(STREAMS, ahead);
                    }
                    return;
                }
                for row in (0..strip.rows).step_by(line).map(|row| row.min(strip.rows - line)) {
                    for col in (0..strip.cols).step_by(line).map(|col| col.min(strip.cols - line)) {
                        if let Some(ahead) = ahead {
                            (0..line / STREAMS).for_each(|_| _ = ahead.step());
                        }
                        for col in (col..col + line).step_by(V::LANES) {
                            let (mut source, mut target) = (strip.at(row, col), buffer.at(row, col));
                            for _ in 0..line / V::LANES {
                                let rows = V::load_columns(opaque(source), strip.col_stride);
                                for lane in 0..V::LANES {
                                    rows[lane].store(target);
                                    target = opaque(target.wrapping_offset(buffer.row_stride));
                                }
                                source = source.wrapping_add(V::LANES);
                            }
                        }
                        writer.write(line, &mut None);
                    }
                }
                writer.write(usize::MAX, &mut None);
            },
        )
    }
}

/// Writes a band a few lines at a time. Whole lines get non-temporal stores, which saves reading them first.
struct BandWriter<V: Vector> {
    band: Band<V::Element>,
    next_row: usize,
    /// The whole lines that are left in the current row.
    lines: usize,
    source: *mut V::Element,
    target: *mut V::Element,
}

impl<V: Vector> BandWriter<V> {
    #[inline(always)]
    fn new(band: Band<V::Element>) -> Self {
        Self { next_row: 0, lines: 0, source: band.from.origin, target: band.to.origin, band }
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.lines == 0 && self.next_row == self.band.to.rows
    }

    /// Writes up to `most` whole lines, and prefetches as many of `ahead`.
    ///
    /// # Safety
    ///
    /// As for [`stage_and_stream`].
    #[inline(always)]
    unsafe fn write(&mut self, mut most: usize, ahead: &mut Option<Lookahead>) {
        // SAFETY: the lines that are left lie within both matrices, and start on a line boundary of the target.
        unsafe {
            while most > 0 {
                while self.lines == 0 {
                    if self.next_row == self.band.to.rows {
                        return;
                    }
                    self.start_row();
                }
                let count = self.lines.min(most);
                if let Some(ahead) = ahead {
                    (0..count.div_ceil(STREAMS)).for_each(|_| _ = ahead.step());
                }
                let (mut source, mut target) = (self.source, self.target);
                for _ in 0..count * (line_length::<V::Element>() / V::LANES) {
                    V::load(source).stream(target);
                    (source, target) = (source.wrapping_add(V::LANES), opaque(target.wrapping_add(V::LANES)));
                }
                (self.source, self.target, self.lines, most) = (source, target, self.lines - count, most - count);
            }
        }
    }

    /// Goes on to the next row, and writes what it has before and after its whole lines.
    ///
    /// # Safety
    ///
    /// As for [`stage_and_stream`], and the band must have another row.
    #[inline(always)]
    unsafe fn start_row(&mut self) {
        let (Band { from, to, cols }, line) = (&self.band, line_length::<V::Element>());
        let (source, target) = (from.at(self.next_row, 0), to.at(self.next_row, cols.start));
        let skew = target.addr().wrapping_neg() % LINE_BYTES / size_of::<V::Element>();
        let (start, end) = (skew.min(from.cols), (skew + cols.len()).min(from.cols));
        let tail = end - (end - start) % line;
        // SAFETY: the columns up to `end` lie within both matrices.
        unsafe {
            if cols.start == 0 {
                V::copy(source, target, start);
            }
            if tail < end {
                V::copy(source.wrapping_add(tail), target.wrapping_add(tail), end - tail);
            }
        }
        (self.source, self.target) = (source.wrapping_add(start), target.wrapping_add(start));
        (self.next_row, self.lines) = (self.next_row + 1, (tail - start) / line);
    }
}
