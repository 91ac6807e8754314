//! Recognises the products that are so small that planning them would take longer than it could save.

use super::caches::{L2_ROOM_BYTES, stays_in_l1};
use crate::arch::{LINE_BYTES, Scalar};
use crate::kernel::product::Product;
use crate::kernel::table::Kernels;

/// If no dimension is above this, a product with dense rows needs no plan.
const SMALL: usize = 64;
/// The most entries in a B that [`has_tiny_b`] accepts.
pub(crate) const TINY_B_ENTRIES: usize = 480;
/// The most entries in a C that [`has_tiny_c`] accepts.
pub(crate) const TINY_C_ENTRIES: usize = 256;

/// Whether the operands can go to the kernel as they are, because choosing would cost more time than it could save.
#[inline(always)]
pub(crate) fn is_small<T: Scalar>(product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    // Dot products serve a narrow C better, if there is enough of it to pay for the planning.
    let is_narrow = c.cols * size_of::<T>() <= 16
        && a.cols > 12
        && a.cols.saturating_mul(c.rows.saturating_add(8)) > if c.cols == 1 { 300 } else { 1000 };
    // With short sums, no copy could pay for itself, unless C is too narrow to fill the vectors.
    let has_short_sums = || {
        c.rows.max(c.cols) <= 16 * SMALL
            && a.cols <= SMALL / 4
            && c.cols * size_of::<T>() >= LINE_BYTES
            && c.rows * c.cols <= L2_ROOM_BYTES / size_of::<T>()
    };
    // Even a narrow one is then cheapest as it is, unless it is long.
    let has_few_steps =
        || c.rows <= 4 * SMALL && (2..=SMALL).contains(&c.cols) && a.cols <= if a.has_dense_rows() { 12 } else { 4 };
    // With a few tiles, planning would take as long as a hundred steps of k.
    let has_few_tiles = || c.rows.max(c.cols) <= if a.has_dense_rows() { 16 } else { 8 } && a.cols <= 4 * SMALL;
    (c.rows.max(a.cols).max(c.cols) <= SMALL || has_short_sums() || has_few_steps() || has_few_tiles())
        && !product.only_scales_c()
        && c.has_dense_rows()
        && stays_in_l1(*b)
        && !is_narrow
        && !is_row_times_matrix(product)
}

/// Whether C is one small register tile, with sums that are too short to be cut up for threads.
#[inline(always)]
pub(crate) fn is_lone_tile<T: Scalar>(kernels: &Kernels<T>, product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    // Two columns of `f32` leave so many lanes empty that long dot products are quicker, even with a copy of B.
    let longest = || if c.cols * size_of::<T>() <= 8 && c.rows > 4 { 4 * SMALL } else { 8192 };
    c.rows <= if c.cols > kernels.narrow_lanes { 6 } else { 8 }
        && (2..=2 * kernels.narrow_lanes).contains(&c.cols)
        && a.cols <= longest()
        && b.has_dense_rows()
        && c.has_dense_rows()
        && !product.only_scales_c()
}

/// Whether a small product is so plainly one for the dot-product kernel that it can go there without a plan.
#[inline(always)]
pub(crate) fn has_few_dots<T: Scalar>(product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    c.rows.max(a.cols).max(c.cols) <= 4 * SMALL
        && a.cols >= 4 * c.rows.min(c.cols) * (8 / size_of::<T>()).max(1)
        && c.rows.min(c.cols) <= 4
        && c.rows * c.cols <= 4 * SMALL
        && a.has_dense_rows()
        && b.has_dense_cols()
        // A vector has dense rows as well.
        && (!b.has_dense_rows() || (c.cols == 1 && c.rows.max(a.cols) <= SMALL))
        && !product.only_scales_c()
}

/// Whether the product is a row that is too long for one register tile, times a matrix.
#[inline(always)]
pub(crate) fn is_row_times_matrix<T: Scalar>(Product { b, c, .. }: &Product<T>) -> bool {
    c.rows == 1 && c.cols > 96 / size_of::<T>() && b.has_dense_rows() && c.has_dense_rows()
}

/// Whether the product is a row times a matrix that is too small to be prefetched or shared among threads.
#[inline(always)]
pub(crate) fn is_small_row<T: Scalar>(product @ Product { b, .. }: &Product<T>) -> bool {
    is_row_times_matrix(product) && b.rows.max(b.cols) <= 3 * SMALL && !product.only_scales_c()
}

/// Whether B has so few entries that copying them one by one is quicker than planning, whatever its strides.
#[inline(always)]
pub(crate) fn has_tiny_b<T: Scalar>(product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    // With longer sums, dot products or a copy of C may be the cheaper.
    let has_short_sums = a.cols <= 28 && (a.has_dense_rows() || a.cols <= c.cols.min(c.rows.saturating_mul(2)));
    c.rows.max(b.rows).max(b.cols) <= SMALL
        && b.rows * b.cols <= if has_short_sums { TINY_B_ENTRIES } else { 72 }
        // Otherwise the transposed product, which copies C in place of B, may be much the cheaper.
        && (a.has_dense_rows() || a.cols <= 4 * c.cols)
        && !b.has_dense_rows()
        && !product.only_scales_c()
        && c.has_dense_rows()
}

/// Whether neither A nor B has dense rows, and C is so small that it is best computed transposed and then copied.
#[inline(always)]
pub(crate) fn has_tiny_c<T: Scalar>(product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    c.rows.max(c.cols) <= SMALL
        && a.cols <= if c.cols <= c.rows.max(8) { 4 * SMALL } else { SMALL }
        && c.rows * c.cols <= TINY_C_ENTRIES
        // Otherwise a copy of B is hardly the larger one, or the vectors would be much fuller with it.
        && (c.rows >= c.cols || a.cols >= c.cols || (a.cols > 2 * c.rows && c.cols <= 8 * c.rows))
        && c.has_dense_rows()
        && a.has_dense_cols()
        && !a.has_dense_rows()
        && !b.has_dense_rows()
        && !a.transposed().has_conflicting_rows()
        && !product.only_scales_c()
}
