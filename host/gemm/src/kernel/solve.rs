//! The kernel that solves with a triangle as high as a register tile, by substitution in vectors along the rows.

#![allow(clippy::needless_range_loop, reason = "an index names a register and an address at once")]

use core::ops::{Div, Neg};

use crate::arch::{Scalar, Vector};
use crate::view::raw::RawMatrix;

/// `A·X = B` for a few rows.
#[derive(Debug)]
pub struct Strip<T> {
    /// Only the lower triangle is read, and of a unit diagonal not even that.
    pub(crate) a: RawMatrix<T>,
    pub(crate) has_unit_diagonal: bool,
    /// This holds B at first, and must have dense rows.
    pub(crate) x: RawMatrix<T>,
}

/// # Safety
///
/// The processor must support `V`. A and X must have `ROWS` rows, A must be readable, and X readable and writable.
pub(crate) unsafe fn solve_strip<V: Vector, const ROWS: usize>(strip: &Strip<V::Element>)
where
    V::Element: Neg<Output = V::Element> + Div<Output = V::Element>,
{
    // SAFETY: whole vectors are used only while they fit in a row, and the mask covers the rest.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let &Strip { a, has_unit_diagonal, x } = strip;
                let mut factors = [[V::Element::ONE; ROWS]; ROWS];
                for i in 0..ROWS {
                    (0..i).for_each(|j| factors[i][j] = -V::read(a.at(i, j)));
                    if !has_unit_diagonal {
                        factors[i][i] = V::Element::ONE / V::read(a.at(i, i));
                    }
                }
                let whole = x.cols - x.cols % V::LANES;
                for col in (0..whole).step_by(V::LANES) {
                    substitute::<V, ROWS>(&factors, x.origin.add(col), x.row_stride, None);
                }
                if whole < x.cols {
                    substitute::<V, ROWS>(&factors, x.origin.add(whole), x.row_stride, Some(V::mask(x.cols - whole)));
                }
            },
        )
    }
}

/// Solves for one vector of columns. `factors` has the negated triangle, with the reciprocals on its diagonal.
///
/// # Safety
///
/// The processor must support `V`, and the selected lanes of `ROWS` rows from `top` must be readable and writable.
#[inline(always)]
unsafe fn substitute<V: Vector, const ROWS: usize>(
    factors: &[[V::Element; ROWS]; ROWS],
    top: *mut V::Element,
    stride: isize,
    mask: Option<V::Mask>,
) {
    // SAFETY: only the selected lanes are accessed.
    unsafe {
        let mut rows = [V::zero(); ROWS];
        for i in 0..ROWS {
            rows[i] = V::load_some(top.wrapping_offset(i as isize * stride), mask);
            for j in 0..i {
                rows[i] = rows[j].mul_add(V::splat(factors[i][j]), rows[i]);
            }
            rows[i] = rows[i].mul(V::splat(factors[i][i]));
        }
        for i in 0..ROWS {
            rows[i].store_some(top.wrapping_offset(i as isize * stride), mask);
        }
    }
}
