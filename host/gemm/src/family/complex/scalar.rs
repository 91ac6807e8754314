//! Complex arithmetic on one entry at a time, for products that are too small for any kernel to pay.

use num_complex::Complex;

use super::conjugate::Conjugate;
use crate::api::element::Real;
use crate::kernel::product::Product;
use crate::view::raw::RawMatrix;

/// Whether a product has so few multiplications, or a C so small, that rearranging an operand would take longer than it.
pub(super) fn is_tiny<T>(Product { a, c, .. }: &Product<T>) -> bool {
    c.rows * c.cols == 1 || (c.rows * c.cols).saturating_mul(a.cols.saturating_add(2)) <= 32
}

/// # Safety
///
/// The product must be valid, and `beta` must be real.
pub(super) unsafe fn multiply<T: Real>(&Product { alpha, a, b, beta, c }: &Product<Complex<T>>, conjugate: Conjugate) {
    let [a_sign, b_sign] = conjugate.signs::<T>();
    for row in 0..c.rows {
        let sum = |col: usize| {
            let [mut re_re, mut re_im, mut im_re, mut im_im] = [T::ZERO; 4];
            for k in 0..a.cols {
                // SAFETY: these are entries of A and B.
                let (left, right) = unsafe { (a.at(row, k).read(), b.at(k, col).read()) };
                (re_re, re_im) = (re_re + left.re * right.re, re_im + left.re * right.im);
                (im_re, im_im) = (im_re + left.im * right.re, im_im + left.im * right.im);
            }
            Complex::new(re_re - a_sign * b_sign * im_im, b_sign * re_im + a_sign * im_re)
        };
        // SAFETY: this is a row of C.
        unsafe { merge(alpha, beta.re, c.block(row..row + 1, 0..c.cols), sum) }
    }
}

/// Computes `C = alpha·sum + beta·C` for one row. A real `alpha` scales each part alone, so an infinite one spoils no other.
///
/// # Safety
///
/// C must be writable, and readable unless `beta` is zero.
#[inline(always)]
pub(super) unsafe fn merge<T: Real>(
    alpha: Complex<T>,
    beta: T,
    c: RawMatrix<Complex<T>>,
    sum: impl Fn(usize) -> Complex<T>,
) {
    for col in 0..c.cols {
        let (Complex { re, im }, entry) = (sum(col), c.at(0, col));
        let mut new = Complex::new(alpha.re * re, alpha.re * im);
        if alpha.im != T::ZERO {
            new = Complex::new(new.re - alpha.im * im, new.im + alpha.im * re);
        }
        // SAFETY: this is an entry of C, and it is read only if `beta` is not zero.
        unsafe {
            if beta != T::ZERO {
                new = Complex::new(new.re + beta * (*entry).re, new.im + beta * (*entry).im);
            }
            entry.write(new);
        }
    }
}
