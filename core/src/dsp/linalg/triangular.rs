//! Solves with triangular matrices, by substitution.

use super::Error;
use super::operand::{Grid, Input, Output};
use crate::matrix::Size;

/// Replaces B by the solution of `L · X = B`. Only the lower triangle of L is read.
///
/// ```
/// let mut x = [2.0, 9.0];
/// tilewright_core::dsp::linalg::solve_lower([[2.0, 0.0], [1.0, 4.0]], &mut x)?;
/// assert_eq!(x, [1.0, 2.0]);
/// # Ok::<(), tilewright_core::dsp::linalg::Error>(())
/// ```
///
/// # Errors
/// If the sizes don't agree, or an entry of the diagonal has no finite reciprocal. B is then untouched.
#[inline]
pub fn solve_lower(l: impl Input, b: &mut (impl Output + ?Sized)) -> Result<(), Error> {
    let (l, b) = (l.grid(), b.grid_mut());
    check(l, b)?;
    // SAFETY: the sizes agree.
    unsafe { substitute_forwards(&l, Diagonal::Stored, &b) };
    Ok(())
}

/// Replaces B by the solution of `U · X = B`. Only the upper triangle of U is read.
///
/// # Errors
/// As for [`solve_lower`].
#[inline]
pub fn solve_upper(u: impl Input, b: &mut (impl Output + ?Sized)) -> Result<(), Error> {
    let (u, b) = (u.grid(), b.grid_mut());
    check(u, b)?;
    // SAFETY: the sizes agree.
    unsafe { substitute_backwards(u, Diagonal::Stored, b) };
    Ok(())
}

#[inline(always)]
fn check(triangle: Grid, b: Grid) -> Result<(), Error> {
    check_sizes(triangle, b)?;
    // SAFETY: the matrix is square.
    let is_bad = |&column: &usize| !can_divide_by(unsafe { triangle.get(column, column) });
    (0..b.size.rows).find(is_bad).map_or(Ok(()), |column| Err(Error::Singular { column }))
}

/// Checks that A is square, and that B has as many rows.
#[inline(always)]
pub(super) fn check_sizes(a: Grid, b: Grid) -> Result<(), Error> {
    a.size.must_be(Size::new(a.size.rows, a.size.rows))?;
    Ok(b.size.must_be(Size::new(a.size.rows, b.size.cols))?)
}

/// The solves multiply by a pivot's reciprocal, as a division takes 14 cycles on an M4.
#[inline(always)]
pub(super) fn can_divide_by(pivot: f32) -> bool {
    pivot.is_normal()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Diagonal {
    Stored,
    Ones,
}

/// # Safety
/// L must be square. B must have as many rows, and be writable and apart from L.
#[cfg_attr(shared_loops, inline(never))]
#[cfg_attr(not(shared_loops), inline(always))]
pub(super) unsafe fn substitute_forwards(l: &Grid, diagonal: Diagonal, b: &Grid) {
    for row in 0..b.size.rows {
        // SAFETY: `k` and `row` are below the side of L, and `col` is a column of B.
        unsafe {
            let reciprocal = if diagonal == Diagonal::Stored { 1.0 / l.get(row, row) } else { 1.0 };
            for col in 0..b.size.cols {
                let rest = (0..row).fold(b.get(row, col), |rest, k| rest - l.get(row, k) * b.get(k, col));
                b.set(row, col, if diagonal == Diagonal::Stored { rest * reciprocal } else { rest });
            }
        }
    }
}

/// # Safety
/// As for [`substitute_forwards`].
#[inline(always)]
pub(super) unsafe fn substitute_backwards(u: Grid, diagonal: Diagonal, b: Grid) {
    // With its rows and its columns reversed, an upper triangle is a lower one.
    let l = u.upside_down().transposed().upside_down().transposed();
    // SAFETY: the grids have the same entries as before.
    unsafe { substitute_forwards(&l, diagonal, &b.upside_down()) }
}
