//! The caches that a plan assumes, and what fits in them.

use crate::arch::LINE_BYTES;
use crate::view::raw::RawMatrix;

/// This much of B stays in the smallest L1 while A and C pass through it.
pub(super) const L1_ROOM_BYTES: usize = 20 << 10;
/// An operand of this size is in L2 after a first use, and isn't worth prefetching.
pub(super) const L2_ROOM_BYTES: usize = 128 << 10;

/// The caches that products are planned for. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheSizes {
    /// The size of the first level.
    pub l1: usize,
    /// The associativity of the first level.
    pub l1_ways: usize,
    /// One core's share of L2.
    pub l2: usize,
    /// One core's share of L3, or zero if there is none that is fast enough to feed the kernel.
    pub l3: usize,
    /// The whole of the last level.
    pub last: usize,
}

impl CacheSizes {
    /// What is assumed where the real sizes are unknown.
    pub(crate) const COMMON: Self = Self { l1: 32 << 10, l1_ways: 8, l2: 512 << 10, l3: 0, last: 8 << 20 };

    /// Whether a matrix is too large to stay in the caches. A smaller one arrives in time without being prefetched.
    pub(crate) fn is_in_memory<T>(self, matrix: RawMatrix<T>) -> bool {
        matrix.rows.saturating_mul(matrix.cols) > self.last / 5 * 2 / size_of::<T>()
    }

    /// Whether a matrix is so small that it stays in the last level, even if other cores use most of that.
    pub(super) fn is_near<T>(self, matrix: RawMatrix<T>) -> bool {
        matrix.rows.saturating_mul(matrix.cols) <= self.last / 8 / size_of::<T>()
    }

    /// Whether a matrix with dense rows stays in L2 beside the other operands, so that it can be read again unpacked.
    pub(super) fn stays_in_l2<T: Copy>(self, matrix: RawMatrix<T>) -> bool {
        !matrix.has_conflicting_rows() && matrix.rows.saturating_mul(matrix.cols) <= self.l2 / 2 / size_of::<T>()
    }

    /// How many of `rows` consecutive rows start in one set of L1, at most.
    pub(super) fn rows_per_set<T>(self, matrix: RawMatrix<T>, rows: usize) -> usize {
        let way_bytes = (self.l1 / self.l1_ways).next_power_of_two();
        let stride = matrix.row_stride.unsigned_abs().wrapping_mul(size_of::<T>());
        // A stride that is only a few bytes off puts neighbouring rows in the same set all the same.
        let rounded = stride.wrapping_add(LINE_BYTES / 8) & !(LINE_BYTES / 4 - 1);
        let sets =
            way_bytes >> rounded.trailing_zeros().clamp(LINE_BYTES.ilog2(), way_bytes.ilog2().max(LINE_BYTES.ilog2()));
        if stride < LINE_BYTES { 1 } else { rows.div_ceil(sets.max(1)) }
    }
}

/// Whether the kernel can read B again and again from L1 without packing it.
#[inline]
pub(super) fn stays_in_l1<T: Copy>(b: RawMatrix<T>) -> bool {
    let fits = b.rows.saturating_mul(b.cols) <= L1_ROOM_BYTES / size_of::<T>();
    b.has_dense_rows() && fits && (b.rows <= 16 || !b.has_conflicting_rows())
}
