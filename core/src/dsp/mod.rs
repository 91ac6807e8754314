//! Matrix products and a transpose, tuned for microcontrollers. [`linalg`] has the rest of what a filter needs, and [`int8`]
//! a quantised network's layer.
//!
//! They take row-major views of any shape and row stride, need no scratch space, and never panic. Each product
//! overwrites C. It gives the same bits on every target (NaN payloads aside), so a test on the host also holds for the
//! board.
//!
//! ```
//! use tilewright_core::dsp;
//! use tilewright_core::matrix::{MatMut, MatRef};
//!
//! let rotation = [0.0, -1.0, 1.0, 0.0];
//! let points = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
//! let mut turned = [0.0; 6];
//! dsp::matmul_f32(
//!     MatRef::row_major(&rotation, 2, 2)?,
//!     MatRef::row_major(&points, 2, 3)?,
//!     MatMut::row_major(&mut turned, 2, 3)?,
//! )?;
//! assert_eq!(turned, [-4.0, -5.0, -6.0, 1.0, 2.0, 3.0]);
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```
//!
//! The Cortex-M floating-point and DSP instructions are used where the target has them. An Armv8-M target promises
//! the latter only if you name the processor, as in `-Ctarget-cpu=cortex-m33`.

pub mod int8;
pub mod linalg;

mod arithmetic;
#[cfg(cortex_m_fpu)]
mod fpu;
#[cfg(cortex_m_dsp)]
mod packed;
mod portable;
mod raw;
mod saturating;
#[cfg(cortex_m_dsp)]
mod single_row;
mod transpose;
#[cfg(cortex_m_dsp)]
mod words;

#[cfg(cortex_m_fpu)]
use fpu as float;
#[cfg(cortex_m_dsp)]
use packed as fixed;
#[cfg(not(cortex_m_fpu))]
use portable as float;
#[cfg(not(cortex_m_dsp))]
use portable as fixed;

use crate::ShapeError;
use crate::matrix::{MatMut, MatRef, Operand, Size};
use raw::{Cursor, Product};

/// `C = A · B`.
///
/// An entry adds its products in order, rounding after each multiply and each add, as the kernels of
/// [`kernel`](crate::kernel) do.
///
/// # Errors
/// If the sizes don't agree. C is then untouched.
#[inline]
pub fn matmul_f32(a: MatRef<f32>, b: MatRef<f32>, c: MatMut<f32>) -> Result<(), ShapeError> {
    matmul(a, b, c, float::multiply)
}

/// `C = A · B` in Q15, where an entry `x` stands for `x / 2¹⁵`.
///
/// Products are added exactly in 64 bits, which hold any 2³³ − 1 of them. The sum is then rounded to nearest, ties
/// upward, and saturated.
///
/// ```
/// use tilewright_core::dsp;
/// use tilewright_core::matrix::{MatMut, MatRef};
///
/// let (half, minus_one) = (1 << 14, i16::MIN);
/// let (a, b, mut c) = ([half, 0, minus_one, minus_one], [minus_one, minus_one], [0; 2]);
/// dsp::matmul_q15(MatRef::row_major(&a, 2, 2)?, MatRef::row_major(&b, 2, 1)?, MatMut::row_major(&mut c, 2, 1)?)?;
/// assert_eq!(c, [-half, i16::MAX]);
/// # Ok::<(), tilewright_core::ShapeError>(())
/// ```
///
/// # Errors
/// If the sizes don't agree. C is then untouched.
#[inline]
pub fn matmul_q15(a: MatRef<i16>, b: MatRef<i16>, c: MatMut<i16>) -> Result<(), ShapeError> {
    matmul(a, b, c, fixed::multiply)
}

/// `C = A · B` in Q31, where an entry `x` stands for `x / 2³¹`.
///
/// Products are added exactly in 64 bits. The sum is then rounded to nearest, ties upward, and saturated.
///
/// **The accumulator has one bit of headroom.** The result is right if the rounded sum lies in [−2, 2), whatever
/// the partial sums do on the way. Beyond that the sum wraps. It cannot if the magnitudes in each row of A add up
/// to less than 2.
///
/// ```
/// use tilewright_core::dsp;
/// use tilewright_core::matrix::{MatMut, MatRef};
///
/// let (half, minus_one) = (1 << 30, i32::MIN);
/// let (a, b, mut c) = ([half, 0, -half, minus_one], [minus_one, minus_one], [0; 2]);
/// dsp::matmul_q31(MatRef::row_major(&a, 2, 2)?, MatRef::row_major(&b, 2, 1)?, MatMut::row_major(&mut c, 2, 1)?)?;
/// assert_eq!(c, [-half, i32::MAX]);
/// # Ok::<(), tilewright_core::ShapeError>(())
/// ```
///
/// # Errors
/// If the sizes don't agree. C is then untouched.
#[inline]
pub fn matmul_q31(a: MatRef<i32>, b: MatRef<i32>, c: MatMut<i32>) -> Result<(), ShapeError> {
    matmul(a, b, c, fixed::multiply)
}

/// As [`matmul_q31`], but right whatever the sum, which it keeps in 96 bits. It takes about three times as long.
///
/// ```
/// use tilewright_core::dsp;
/// use tilewright_core::matrix::{MatMut, MatRef};
///
/// let (seven_eighths, mut c) = ([7 << 28; 3], [0]);
/// let (a, b) = (MatRef::row_major(&seven_eighths, 1, 3)?, MatRef::row_major(&seven_eighths, 3, 1)?);
/// dsp::matmul_q31_saturating(a, b, MatMut::row_major(&mut c, 1, 1)?)?;
/// assert_eq!(c, [i32::MAX]);
/// # Ok::<(), tilewright_core::ShapeError>(())
/// ```
///
/// # Errors
/// If the sizes don't agree. C is then untouched.
#[inline]
pub fn matmul_q31_saturating(a: MatRef<i32>, b: MatRef<i32>, c: MatMut<i32>) -> Result<(), ShapeError> {
    matmul(a, b, c, saturating::multiply)
}

/// `B = Aᵀ`.
///
/// ```
/// use tilewright_core::dsp;
/// use tilewright_core::matrix::{MatMut, MatRef};
///
/// let mut b = [0; 6];
/// dsp::transpose(MatRef::row_major(&[1, 2, 3, 4, 5, 6], 2, 3)?, MatMut::row_major(&mut b, 3, 2)?)?;
/// assert_eq!(b, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), tilewright_core::ShapeError>(())
/// ```
///
/// # Errors
/// If B is not the size of Aᵀ. B is then untouched.
#[inline]
pub fn transpose<T: Copy>(a: MatRef<T>, mut b: MatMut<T>) -> Result<(), ShapeError> {
    let size = a.size();
    b.size().must_be(size.transposed())?;
    if !size.is_empty() {
        // SAFETY: the views hold that many entries, and the borrows keep them apart.
        unsafe { transpose::transpose(Cursor::reading(&a), Cursor::writing(&mut b), size.rows, size.cols) };
    }
    Ok(())
}

#[inline(always)]
fn matmul<T: Copy + Default>(
    a: MatRef<T>,
    b: MatRef<T>,
    mut c: MatMut<T>,
    multiply: unsafe fn(&Product<T>, usize, usize),
) -> Result<(), ShapeError> {
    let (inner, size) = (a.cols(), Size::new(a.rows(), b.cols()));
    b.size().must_be(Size::new(inner, size.cols))?;
    c.size().must_be(size)?;
    if size.is_empty() {
        return Ok(());
    }
    let c = Cursor::writing(&mut c);
    // SAFETY: the views hold the entries that their sizes say, and the borrows keep C apart from A and B.
    unsafe {
        if inner == 0 {
            portable::clear(c, size.rows, size.cols);
        } else {
            multiply(&Product { a: Cursor::reading(&a), b: Cursor::reading(&b), c, inner }, size.rows, size.cols);
        }
    }
    Ok(())
}
