//! The kernel that solves a lower triangular system for a strip of rows as high as a register tile.
//!
//! ```text
//! ┌──────────────┬─┐       ┌────────┐
//! │              │ └─┐  ·  │ solved │    A tile first sums what the solved rows contribute, as in the GEMM.
//! └──────────────┴───┘     ├────────┤    It then substitutes within the strip, while those sums are still in registers.
//!          A               │ strip  │
//!                          └────────┘ X
//! ```

#![allow(clippy::needless_range_loop, reason = "an index names a register and an address at once")]

use core::ops::{Div, Neg, Sub};

use super::rolled::RowOffsets;
use super::tile::{add_multiple, bytes};
use crate::arch::{Scalar, Vector, opaque};
use crate::view::raw::RawMatrix;

/// A real number that a row can be divided by.
pub trait Divisor: Scalar + Sub<Output = Self> + Div<Output = Self> + Neg<Output = Self> {
    /// Whether both this number and its reciprocal are normal, so that multiplying by the reciprocal is nearly as exact as
    /// dividing. The reciprocal of a tinier number may overflow, and that of a larger one is subnormal and loses digits.
    fn has_normal_reciprocal(self) -> bool;
}

macro_rules! divisor {
    ($($float:ty),*) => {$(
        impl Divisor for $float {
            #[inline(always)]
            fn has_normal_reciprocal(self) -> bool {
                // Comparing the bits raises no floating-point exception, even for a NaN. The shift drops the sign.
                let (least, most) = (Self::MIN_POSITIVE.to_bits() << 1, Self::MIN_POSITIVE.recip().to_bits() << 1);
                (least..=most).contains(&(self.to_bits() << 1))
            }
        }
    )*};
}

divisor!(f32, f64);

/// The last few rows of `A·X = alpha·B`, of which the others have been solved for.
#[derive(Debug)]
pub struct Strip<T> {
    /// The strip's rows of A, up to its last entry on the diagonal. Nothing is read above the diagonal, nor on a unit one.
    pub(crate) a: RawMatrix<T>,
    pub(crate) has_unit_diagonal: bool,
    pub(crate) alpha: T,
    /// The solved rows and then those of the strip, which hold B at first. They must be dense.
    pub(crate) x: RawMatrix<T>,
}

/// Solves for a strip in tiles of up to `VECTORS` vectors. An entry goes through the same operations in a tile of any width.
///
/// # Safety
///
/// The processor must support `V`. A must have `ROWS` rows and be readable. X must have a row for each column of A, and be
/// readable and writable.
pub(crate) unsafe fn solve_strip<V: Vector, const ROWS: usize, const VECTORS: usize>(strip: &Strip<V::Element>)
where
    V::Element: Divisor,
{
    // SAFETY: whole vectors are used only while they fit in a row, and the mask covers the rest.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (mut reciprocals, solved) = ([V::Element::ONE; ROWS], strip.a.cols - ROWS);
                for i in 0..if strip.has_unit_diagonal { 0 } else { ROWS } {
                    let diagonal = V::read(strip.a.at(i, solved + i));
                    if !diagonal.has_normal_reciprocal() {
                        return solve_by_division(strip);
                    }
                    reciprocals[i] = V::Element::ONE / diagonal;
                }
                let (mut col, cols) = (0, strip.x.cols);
                while const { VECTORS > 1 } && cols - col >= VECTORS * V::LANES {
                    solve_tile::<V, ROWS, VECTORS>(strip, &reciprocals, col, None);
                    col += VECTORS * V::LANES;
                }
                if const { VECTORS > 2 } && cols - col >= 2 * V::LANES {
                    solve_tile::<V, ROWS, 2>(strip, &reciprocals, col, None);
                    col += 2 * V::LANES;
                }
                while cols - col >= V::LANES {
                    solve_tile::<V, ROWS, 1>(strip, &reciprocals, col, None);
                    col += V::LANES;
                }
                if col < cols {
                    solve_tile::<V, ROWS, 1>(strip, &reciprocals, col, Some(V::mask(cols - col)));
                }
            },
        )
    }
}

/// Solves one entry at a time, dividing by the diagonal. It is slower, but right for a diagonal of any magnitude.
///
/// # Safety
///
/// As for [`solve_strip`], with any number of rows, and the diagonal must be readable.
#[cold]
#[inline(never)]
unsafe fn solve_by_division<T: Divisor>(&Strip { a, alpha, x, .. }: &Strip<T>) {
    for (i, row) in (a.cols - a.rows..a.cols).enumerate() {
        for col in 0..x.cols {
            // SAFETY: these are entries of X and of A's lower triangle.
            unsafe {
                let sum = (0..row).fold(T::ZERO, |sum, solved| sum + *a.at(i, solved) * *x.at(solved, col));
                x.at(row, col).write((alpha * *x.at(row, col) - sum) / *a.at(i, row));
            }
        }
    }
}

/// Solves for the tile that starts in column `col`. `reciprocals` has those of the strip's diagonal.
///
/// # Safety
///
/// As for [`solve_strip`], and the selected lanes of the tile's vectors must lie within X.
#[inline(always)]
unsafe fn solve_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip<V::Element>,
    reciprocals: &[V::Element; ROWS],
    col: usize,
    mask: Option<V::Mask>,
) where
    V::Element: Divisor,
{
    // SAFETY: `a` and `x` take a step for each column of A, and the rows of the strip read only what lies left of the diagonal.
    unsafe {
        let strip = &*opaque(core::ptr::from_ref(strip).cast_mut());
        let (a_offsets, mut a, mut x) =
            (RowOffsets::new(bytes::<V>(strip.a.row_stride)), strip.a.origin, strip.x.origin.wrapping_add(col));
        let (mut sums, mut row) = ([[V::zero(); VECTORS]; ROWS], [V::zero(); VECTORS]);
        macro_rules! advance {
            () => {
                (a, x) = (opaque(a.wrapping_offset(strip.a.col_stride)), opaque(x.wrapping_offset(strip.x.row_stride)))
            };
        }
        for _ in ROWS..strip.a.cols {
            for j in 0..VECTORS {
                row[j] = V::load_some(x.wrapping_add(j * V::LANES), mask);
            }
            a_offsets.add_outer_product(&mut sums, a, row);
            advance!();
        }
        // The rows are written out. LLVM won't unroll a loop over them, and would then keep the sums in memory.
        macro_rules! substitute {
            ($($i:literal)*) => {$(
                if let Some(&own_sums) = sums.get($i) {
                    for j in 0..VECTORS {
                        let scaled = V::load_some(x.wrapping_add(j * V::LANES), mask).mul(V::splat(strip.alpha));
                        let rest = own_sums[j].mul_add(V::splat(-V::Element::ONE), scaled);
                        row[j] = rest.mul(V::splat(reciprocals[$i % ROWS]));
                        row[j].store_some(x.wrapping_add(j * V::LANES), mask);
                    }
                    for below in $i + 1..ROWS {
                        add_multiple(&mut sums[below], V::read(a.wrapping_byte_offset(a_offsets.of(below))), row);
                    }
                    advance!();
                }
            )*};
        }
        const { assert!(ROWS <= 8) };
        substitute!(0 1 2 3 4 5 6 7);
        _ = (a, x);
    }
}
