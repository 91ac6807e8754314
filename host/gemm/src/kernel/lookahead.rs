//! Prefetches the next block while a kernel works on this one, so that memory traffic and arithmetic overlap.

use crate::arch::{LINE_BYTES, prefetch_to_l2};
use crate::view::raw::RawMatrix;

/// This many rows are prefetched side by side, because memory delivers several streams faster than one.
pub(crate) const STREAMS: usize = 4;

/// A cursor over the cache lines of one or two blocks. It only prefetches, so the addresses need not be valid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lookahead {
    /// The rows that are not yet prefetched, as a matrix of bytes.
    rest: RawMatrix<u8>,
    col: usize,
    /// The block that comes after `rest`. It may have no rows.
    second: RawMatrix<u8>,
    /// The number of iterations of the kernel's k-loop between two steps.
    pause: usize,
}

impl Lookahead {
    /// Goes along the rows or the columns, whichever are dense. Returns `None` if neither are.
    pub(crate) fn new<T: Copy>(block: RawMatrix<T>) -> Option<Self> {
        let block = match (block.col_stride, block.row_stride) {
            (1, _) => block,
            (_, 1) => block.transposed(),
            _ => return None,
        };
        let (cols, row_stride) = (block.cols * size_of::<T>(), block.row_stride.wrapping_mul(size_of::<T>() as isize));
        let origin = block.origin.cast();
        let rest = if row_stride == cols as isize {
            // Rows that follow one another may share lines, so they are taken as a few long ones.
            let share = (block.rows * cols).div_ceil(STREAMS);
            RawMatrix::row_major(origin, STREAMS, share, share)
        } else {
            RawMatrix { origin, rows: block.rows, cols, row_stride, col_stride: 1 }
        };
        Some(Self { rest, col: 0, second: RawMatrix { rows: 0, ..rest }, pause: 1 })
    }

    /// Goes on to the block of `other` afterwards.
    pub(crate) fn then(self, other: Self) -> Self {
        Self { second: other.rest, ..self }
    }

    /// Sets the pace so that the blocks are covered in this many iterations of the kernel's k-loop.
    pub(crate) fn spread_over(self, iterations: usize) -> Self {
        let steps = |block: RawMatrix<u8>| block.rows.div_ceil(STREAMS) * block.cols.div_ceil(LINE_BYTES);
        Self { pause: (iterations / (steps(self.rest) + steps(self.second)).max(1)).max(1), ..self }
    }

    /// Takes at once all the steps that are due in this many iterations.
    #[inline(always)]
    pub(crate) fn skip(&mut self, mut iterations: usize) {
        while iterations > 0 {
            iterations = iterations.saturating_sub(self.step());
        }
    }

    /// Prefetches a line of each stream, and returns the number of iterations until the next step is due.
    #[inline(always)]
    pub(crate) fn step(&mut self) -> usize {
        let Self { rest, col, second, pause } = self;
        if rest.rows == 0 {
            return usize::MAX;
        }
        let mut line = rest.origin.wrapping_add(*col);
        for _ in 0..STREAMS {
            prefetch_to_l2(line);
            line = line.wrapping_offset(rest.row_stride);
        }
        *col += LINE_BYTES;
        if *col >= rest.cols {
            (rest.origin, rest.rows, *col) = (rest.at(STREAMS, 0), rest.rows.saturating_sub(STREAMS), 0);
            if rest.rows == 0 {
                core::mem::swap(rest, second);
            }
        }
        *pause
    }
}
