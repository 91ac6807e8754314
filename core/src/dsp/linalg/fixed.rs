//! Products whose sizes and strides are part of the operands' types. A tile is straight-line code with constant offsets.

use core::marker::PhantomData;

#[cfg(cortex_m_fpu)]
use super::assembly::{Keep, tile};
use super::job::{Job, Merging};
use super::operand::{Fixed, Input};
use crate::dsp::raw::opaque;
use crate::matrix::Size;

/// A longer sum would take too much flash when it is written out.
const LONGEST_SUM: usize = 24;
/// A Cortex-M's floating-point loads reach this many entries beyond their base register.
const REACH: usize = 255;
const LARGEST_PIECE: usize = 4;
#[cfg(cortex_m_fpu)]
const TALLEST_STRIP: usize = 12;

/// Pieces of one length that follow each other.
#[derive(Clone, Copy)]
struct Pieces {
    start: usize,
    count: usize,
}

/// Cuts `length` as evenly as it can, and returns those of the pieces that are `size` long.
const fn pieces(length: usize, size: usize) -> Pieces {
    let all = length.div_ceil(LARGEST_PIECE);
    let longer = if all == 0 { 0 } else { length.div_ceil(all) };
    let shorter = longer * all - length;
    if size == longer {
        Pieces { start: 0, count: all - shorter }
    } else {
        Pieces { start: (all - shorter) * longer, count: if size + 1 == longer { shorter } else { 0 } }
    }
}

/// Covers a constant length with pieces, and runs the body with each one's start and its size as a constant.
macro_rules! in_even_pieces {
    ($length:expr, |$start:ident, $size:ident| $body:expr) => {
        in_even_pieces!($length, $start, $size, $body, 4 3 2 1)
    };
    ($length:expr, $start:ident, $size:ident, $body:expr, $($each:literal)+) => {$(
        if const { pieces($length, $each).count > 0 } {
            const $size: usize = $each;
            let Pieces { start, count } = const { pieces($length, $each) };
            let (mut $start, mut left) = (start, if count > 1 && Self::KEEPS_LOOPS { opaque(count) } else { count });
            loop {
                $body;
                ($start, left) = ($start + $size, left - 1);
                if left == 0 {
                    break;
                }
            }
        }
    )+};
}

/// The code for a product of these types.
pub struct Tiling<A, B, C: ?Sized, M>(PhantomData<(A, B, M, C)>);

impl<A: Input, B: Input, C: Input + ?Sized, M: Merging> Tiling<A, B, C, M> {
    const A: Fixed = Fixed::or_empty(A::FIXED);
    const B: Fixed = Fixed::or_empty(B::FIXED);
    const C: Fixed = Fixed::or_empty(C::FIXED);
    const INNER: usize = Self::A.size.cols;

    /// Written out, the tiles of a 12×12 product would take 17 kB. Only for the shortest ones does a loop cost too much.
    const KEEPS_LOOPS: bool = Self::A.size.rows.saturating_mul(Self::INNER) > 6;

    /// Up to 3×3×3, the code is hardly longer than a call of the shared loops.
    const IS_TINY: bool = Self::C.size.rows <= 3 && Self::INNER <= 3 && Self::C.size.cols <= 3;

    pub const IS_USED: bool = (!cfg!(shared_loops) || Self::IS_TINY && !cfg!(software_floats))
        && matches!(Self::INNER, 1..=LONGEST_SUM)
        && is_within_reach(Self::A, Size::new(LARGEST_PIECE, Self::INNER))
        && is_within_reach(Self::B, Size::new(Self::INNER, LARGEST_PIECE))
        && is_within_reach(Self::C, Size::new(LARGEST_PIECE, LARGEST_PIECE));

    /// # Safety
    /// The job must be sound and of these types, and [`Self::IS_USED`] must hold.
    #[inline(always)]
    pub unsafe fn run(job: Job) {
        #[cfg(cortex_m_fpu)]
        if const { Self::HAS_STRIPS } && !job.is_symmetric {
            // SAFETY: the pieces lie within C.
            in_even_pieces!(Self::C.size.cols, |col, COLS| unsafe { Self::strip::<COLS>(job, col) });
            return;
        }
        in_even_pieces!(Self::C.size.rows, |row, ROWS| in_even_pieces!(Self::C.size.cols, |col, COLS| {
            if !job.is_symmetric || col <= row {
                // SAFETY: the pieces lie within C.
                unsafe { Self::tile::<ROWS, COLS>(job, row, col) }
            }
        }));
        // SAFETY: the job is sound.
        unsafe { job.mirror() }
    }

    /// # Safety
    /// As for [`Self::run`], and the tile must lie within C.
    #[cfg(not(cortex_m_fpu))]
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const COLS: usize>(job: Job, row: usize, col: usize) {
        use crate::dsp::raw::unrolled;

        // Adding anything to a negative zero leaves it as it is.
        let mut sums = [[-0.0; COLS]; ROWS];
        // SAFETY: the tile's rows are in A, and its columns in B.
        unsafe {
            for k in 0..Self::INNER {
                unrolled!(ROWS, |i| unrolled!(COLS, |j| sums[i][j] += job.a.get(row + i, k) * job.b.get(k, col + j)));
            }
            unrolled!(ROWS, |i| unrolled!(COLS, |j| {
                job.c.set(row + i, col + j, job.merged(sums[i][j], job.c.at(row + i, col + j)));
            }));
        }
    }

    /// # Safety
    /// As for [`Self::run`], and the tile must lie within C.
    #[cfg(cortex_m_fpu)]
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const COLS: usize>(job: Job, row: usize, col: usize) {
        let (a, b, c) = (job.a.at(row, 0), job.b.at(0, col), job.c.at(row, col));
        // SAFETY: the offsets are those of the types' strides, and stay within the tile.
        unsafe {
            if const { COLS > 1 } {
                tile!(Keep::Sums, M::MERGE, [ROWS, Self::INNER, COLS], a: Self::A, b: Self::B, c: Self::C);
            } else {
                // A row of one entry has nothing to put between its multiply and its add, so this computes `Cᵀ = Bᵀ · Aᵀ`.
                let (a, b) = (b, a);
                tile!(
                    Keep::Sums, M::MERGE, [1, Self::INNER, ROWS],
                    a: Self::B.transposed(), b: Self::A.transposed(), c: Self::C.transposed()
                );
            }
        }
    }

    /// With sums this short, some whole columns of B fit in the registers, and can serve every row of C.
    #[cfg(cortex_m_fpu)]
    const HAS_STRIPS: bool = Self::INNER <= 3
        && Self::C.size.rows <= TALLEST_STRIP
        && Self::C.size.cols > 1
        && is_within_reach(Self::A, Self::A.size)
        && is_within_reach(Self::C, Size::new(TALLEST_STRIP, LARGEST_PIECE));

    /// # Safety
    /// As for [`Self::run`]. [`Self::HAS_STRIPS`] must hold, and the columns must lie within C.
    #[cfg(cortex_m_fpu)]
    #[inline(always)]
    unsafe fn strip<const COLS: usize>(job: Job, col: usize) {
        let (a, b, c) = (job.a.start, job.b.at(0, col), job.c.at(0, col));
        // SAFETY: the offsets are those of the types' strides, and stay within the strip.
        unsafe { tile!(Keep::B, M::MERGE, [Self::C.size.rows, Self::INNER, COLS], a: Self::A, b: Self::B, c: Self::C) }
    }
}

/// Whether the matrix has a fixed size, and one base register serves any block of it up to the given size.
const fn is_within_reach(matrix: Fixed, block: Size) -> bool {
    const fn span(length: usize, limit: usize, stride: usize) -> usize {
        if length < limit { length } else { limit }.saturating_sub(1).saturating_mul(stride)
    }
    let Fixed { size, row_stride, col_stride } = matrix;
    !size.is_empty()
        && span(size.rows, block.rows, row_stride).saturating_add(span(size.cols, block.cols, col_stride)) <= REACH
}
