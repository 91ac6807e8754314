//! The kernel for a row times a matrix. It uses each entry of the matrix once, so its speed depends only on reading it in
//! several streams with few instructions.

#![allow(clippy::needless_range_loop, reason = "an index names a register and an address at once")]

use super::product::Product;
use crate::arch::{LINE_BYTES, Scalar, Vector, line_length, opaque};
use crate::view::raw::RawMatrix;

/// The number of rows of the matrix that are read side by side.
const AXPY_ROWS: usize = 8;

/// This many sums fit in sixteen registers, beside `alpha` and a factor.
const MOST_VECTORS: usize = 14;

/// Prefetches a few lines ahead in each row, because the hardware's prefetcher stops at every page boundary.
#[inline(always)]
fn prefetch_rows<V: Vector, const ROWS: usize>(matrix: RawMatrix<V::Element>, first: usize, col: usize) {
    for i in 0..ROWS {
        V::prefetch(matrix.at(first + i, 0).wrapping_add(col).wrapping_byte_add(4 * LINE_BYTES));
    }
}

/// Multiplies a row by a matrix, as a sum of multiples of the matrix's rows. One that comes from memory needs `prefetches`.
///
/// # Safety
///
/// The processor must support `V`. The product must be valid and not empty, A must be one row, and B and C must have
/// dense rows.
pub(crate) unsafe fn axpys<V: Vector>(product: &Product<V::Element>, prefetches: bool) {
    // SAFETY: every range of k lies within A and B.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let Product { beta, c, .. } = *product;
                if !prefetches && (2..=MOST_VECTORS).contains(&c.cols.div_ceil(V::LANES)) {
                    return short_row::<V>(product);
                }
                // Masked stores are slow, so the columns past the last whole vector stay in a register until the end.
                let whole = c.cols - c.cols % V::LANES;
                let (mut k, mut edge) = (0, V::zero());
                if whole < c.cols {
                    edge = scaled(c.at(0, whole), beta, Some(V::mask(c.cols - whole)));
                }
                while product.a.cols - k >= AXPY_ROWS {
                    add_rows::<V, AXPY_ROWS>(product.k_range(k..k + AXPY_ROWS), &mut edge, prefetches);
                    k += AXPY_ROWS;
                }
                if product.a.cols - k >= 4 {
                    add_rows::<V, 4>(product.k_range(k..k + 4), &mut edge, false);
                    k += 4;
                }
                for k in k..product.a.cols {
                    add_rows::<V, 1>(product.k_range(k..k + 1), &mut edge, false);
                }
                if whole < c.cols {
                    edge.store_some(c.at(0, whole), Some(V::mask(c.cols - whole)));
                }
            },
        )
    }
}

/// # Safety
///
/// As for [`axpys`], and C must need from two to [`MOST_VECTORS`] vectors.
#[inline(never)]
unsafe fn short_row<V: Vector>(product: &Product<V::Element>) {
    macro_rules! by_vectors {
        ($($vectors:literal)*) => {
            match product.c.cols.div_ceil(V::LANES) {
                $($vectors => sum_in_registers::<V, $vectors>(product),)*
                _ => sum_in_registers::<V, MOST_VECTORS>(product),
            }
        };
    }
    // SAFETY: each kernel has as many vectors as C needs.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || by_vectors!(2 3 4 5 6 7 8 9 10 11 12 13),
        )
    }
}

/// Keeps all of C in `VECTORS` registers, of which the last overlaps its neighbour. Each entry goes through the same
/// operations as in a longer row.
///
/// # Safety
///
/// As for [`axpys`], and C must fill more than `VECTORS - 1` vectors, which must be at least one.
#[inline(always)]
unsafe fn sum_in_registers<V: Vector, const VECTORS: usize>(&Product { alpha, a, b, beta, c }: &Product<V::Element>) {
    let col = |vector: usize| if vector == VECTORS - 1 { c.cols - V::LANES } else { vector * V::LANES };
    // SAFETY: the last vector is moved back to end at the edge, so all lie within the rows of B and C.
    unsafe {
        let (mut sums, mut entry, mut row) = ([V::zero(); VECTORS], a.origin, b.origin);
        for j in 0..VECTORS {
            sums[j] = scaled(c.origin.wrapping_add(col(j)), beta, None);
        }
        for _ in 0..a.cols {
            let factor = V::splat(V::read(entry)).mul(V::splat(alpha));
            for j in 0..VECTORS {
                sums[j] = V::load(row.wrapping_add(col(j))).mul_add(factor, sums[j]);
            }
            (entry, row) = (entry.wrapping_offset(a.col_stride), opaque(row.wrapping_offset(b.row_stride)));
        }
        for j in 0..VECTORS {
            sums[j].store(c.origin.wrapping_add(col(j)));
        }
    }
}

/// Adds multiples of `ROWS` rows of B to the whole vectors of C, and to `edge`, which holds its other columns.
///
/// # Safety
///
/// As for [`axpys`], and B must have `ROWS` rows.
#[inline(always)]
unsafe fn add_rows<V: Vector, const ROWS: usize>(
    Product { alpha, a, b, beta, c }: Product<V::Element>,
    edge: &mut V,
    prefetches: bool,
) {
    // SAFETY: whole vectors are used only while they fit in a row, and the mask covers the rest.
    unsafe {
        let mut factors = [V::zero(); ROWS];
        for k in 0..ROWS {
            factors[k] = V::splat(alpha * V::read(a.at(0, k)));
        }
        let whole = c.cols - c.cols % V::LANES;
        let mut col = 0;
        // Most passes only add to C, and this loop does that with the fewest instructions.
        while beta == V::Element::ONE && !prefetches && col + 2 * V::LANES <= whole {
            add_columns(factors, b, V::Element::ONE, c, col);
            add_columns(factors, b, V::Element::ONE, c, col + V::LANES);
            col += 2 * V::LANES;
        }
        for col in (col..whole).step_by(V::LANES) {
            if prefetches && col % line_length::<V::Element>() == 0 {
                prefetch_rows::<V, ROWS>(b, 0, col);
            }
            add_columns(factors, b, beta, c, col);
        }
        if whole < c.cols {
            *edge = with_multiples(*edge, factors, b, whole, Some(V::mask(c.cols - whole)));
        }
    }
}

/// Updates one vector of C, starting at column `col`.
///
/// # Safety
///
/// As for [`add_rows`], and the vector must lie within the rows of B and C.
#[inline(always)]
unsafe fn add_columns<V: Vector, const ROWS: usize>(
    factors: [V; ROWS],
    b: RawMatrix<V::Element>,
    beta: V::Element,
    c: RawMatrix<V::Element>,
    col: usize,
) {
    let target = c.origin.wrapping_add(col);
    // SAFETY: the vector lies within the rows of B and C.
    unsafe { with_multiples(scaled(target, beta, None), factors, b, col, None).store(target) }
}

/// `beta` times a vector of C, which isn't read if `beta` is zero.
///
/// # Safety
///
/// The processor must support `V`, and the selected lanes must be readable.
#[inline(always)]
unsafe fn scaled<V: Vector>(c: *mut V::Element, beta: V::Element, mask: Option<V::Mask>) -> V {
    // SAFETY: only the selected lanes are read.
    unsafe {
        let old = if beta == V::Element::ZERO { V::zero() } else { V::load_some(c, mask) };
        if beta == V::Element::ZERO || beta == V::Element::ONE { old } else { old.mul(V::splat(beta)) }
    }
}

/// Adds to `sum` a multiple of each row's vector that starts at column `col`.
///
/// # Safety
///
/// As for [`add_rows`], and the selected lanes must lie within the rows of B.
#[inline(always)]
unsafe fn with_multiples<V: Vector, const ROWS: usize>(
    mut sum: V,
    factors: [V; ROWS],
    b: RawMatrix<V::Element>,
    col: usize,
    mask: Option<V::Mask>,
) -> V {
    for k in 0..ROWS {
        // SAFETY: only the selected lanes are read.
        sum = unsafe { V::load_some(b.at(k, 0).wrapping_add(col), mask).mul_add(factors[k], sum) };
    }
    sum
}
