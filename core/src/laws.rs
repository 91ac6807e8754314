//! Closed forms and bounds: what a kernel must cost, without running it.
//!
//! In the formulas, r, k and c are the rows, the inner dimension and the columns. A function returns `None` if its
//! result would overflow, or if a line, tile or capacity is 0.
//!
//! ```
//! use tilewright_core::laws;
//! use tilewright_core::schedule::Shape;
//!
//! assert_eq!(laws::untiled_accesses(Shape::cube(4)), Some(208));
//! assert_eq!(laws::matmul_compulsory_transfers(Shape::cube(4), 2), Some(32));
//! assert_eq!(laws::largest_tile(4096), 36);
//! ```

use core::ops::RangeInclusive;

use crate::kernel::axpy_dot::AxpyDot;
use crate::matrix::Size;
use crate::schedule::Shape;

fn product<const N: usize>(factors: [usize; N]) -> Option<u64> {
    if factors.contains(&0) {
        return Some(0);
    }
    factors.into_iter().try_fold(1_u64, |product, factor| product.checked_mul(factor as u64))
}

fn pieces(len: usize, piece: usize) -> Option<usize> {
    (piece > 0).then(|| len.div_ceil(piece))
}

/// The lines that a flat matrix covers when it starts on a line boundary.
pub fn lines(size: Size, line_words: usize) -> Option<u64> {
    let words = product([size.rows, size.cols])?;
    (line_words > 0).then(|| words.div_ceil(line_words as u64))
}

/// The accesses of `ijk`: 2·r·k·c + r·c.
pub fn ijk_accesses(shape: Shape) -> Option<u64> {
    let Shape { rows, inner, cols } = shape;
    product([2, rows, inner, cols])?.checked_add(product([rows, inner.min(1), cols])?)
}

/// The accesses of `untiled`: r·k + 3·r·k·c.
pub fn untiled_accesses(shape: Shape) -> Option<u64> {
    tiled_accesses(shape, usize::MAX)
}

/// The accesses of `tiled` with tiles `tile_cols` wide: r·k·⌈c/T⌉ + 3·r·k·c.
pub fn tiled_accesses(shape: Shape, tile_cols: usize) -> Option<u64> {
    let Shape { rows, inner, cols } = shape;
    product([rows, inner, pieces(cols, tile_cols)?])?.checked_add(product([3, rows, inner, cols])?)
}

/// The fewest lines that a product can move: each operand is read once and C is written once. It is reached when
/// everything fits in the cache.
pub fn matmul_compulsory_transfers(shape: Shape, line_words: usize) -> Option<u64> {
    let [a, b, c] = shape.operands().map(|size| lines(size, line_words));
    let transfers = a?.checked_add(b?)?.checked_add(c?.checked_mul(2)?)?;
    Some(if shape.is_empty() { 0 } else { transfers })
}

/// The leading term of the I/O lower bound for a cache of `capacity_words`: 2·r·k·c/√M words.
pub fn matmul_io_words(shape: Shape, capacity_words: u64) -> Option<u64> {
    // The root keeps 32 bits after the point.
    let root = (u128::from(capacity_words) << 64).isqrt();
    let flops = u128::from(product([2, shape.rows, shape.inner, shape.cols])?);
    (flops << 32).checked_div(root)?.try_into().ok()
}

/// The rule of thumb for a tile: the largest `T` with 3T² ≤ capacity. Leave headroom: see [`tile_footprint`].
pub const fn largest_tile(capacity_words: u64) -> u64 {
    (capacity_words / 3).isqrt()
}

/// The most lines that three unaligned tiles can touch: 3T·(⌈T/line⌉ + 1).
pub fn tile_footprint(tile: usize, line_words: usize) -> Option<u64> {
    product([3, tile, pieces(tile, line_words)?.checked_add(1)?])
}

/// The least and the most lines that a transpose out of place can move.
pub fn transpose_transfers(size: Size, line_words: usize) -> Option<RangeInclusive<u64>> {
    Some(lines(size, line_words)?.checked_mul(3)?..=product([3, size.rows, size.cols])?)
}

/// The calls of the recursive transpose of N cells, down to single cells: 2N − 1.
pub fn transpose_calls(size: Size) -> Option<u64> {
    Some(product([2, size.rows, size.cols])?.saturating_sub(1))
}

/// A bound on the depth of the recursive transpose: 1 + ⌈log₂ r⌉ + ⌈log₂ c⌉.
pub fn transpose_max_depth(size: Size) -> usize {
    let halvings = |len: usize| (usize::BITS - (len - 1).leading_zeros()) as usize;
    if size.is_empty() { 0 } else { 1 + halvings(size.rows) + halvings(size.cols) }
}

/// The words that axpy and dot move when `length` is far above a write-allocating cache: 5n, or 2n when fused.
pub fn axpy_dot_words(kernel: AxpyDot, length: usize) -> Option<u64> {
    let sweeps = match kernel {
        AxpyDot::TwoPass => 5,
        AxpyDot::Fused => 2,
    };
    product([sweeps, length])
}
