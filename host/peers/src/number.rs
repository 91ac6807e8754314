//! What differs between `f32` and `f64`.

use crate::blas::Gemm;

#[rustfmt::skip]
pub type MatrixMultiply<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

#[cfg(feature = "faer")]
use faer::traits::ComplexField as FaerNumber;

#[cfg(not(feature = "faer"))]
pub trait FaerNumber {}

#[cfg(not(feature = "faer"))]
impl<T> FaerNumber for T {}

pub trait Number: tilewright_gemm::Float + FaerNumber + From<f32> + Into<f64> {
    /// The letter in the names of its BLAS functions.
    const LETTER: char;
    const MATRIXMULTIPLY: MatrixMultiply<Self>;
    const TILEWRIGHT: Gemm<Self>;

    /// Whole numbers from -4 to 3, so that every correct library gives exactly the same product.
    fn entries(count: usize, seed: u64) -> Vec<Self> {
        let next = |state: &u64| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        std::iter::successors(Some(seed), next)
            .take(count)
            .map(|state| Self::from((state >> 61) as f32 - 4.0))
            .collect()
    }
}

impl Number for f32 {
    const LETTER: char = 's';
    const MATRIXMULTIPLY: MatrixMultiply<Self> = matrixmultiply::sgemm;
    const TILEWRIGHT: Gemm<Self> = tilewright_cblas::cblas_sgemm;
}

impl Number for f64 {
    const LETTER: char = 'd';
    const MATRIXMULTIPLY: MatrixMultiply<Self> = matrixmultiply::dgemm;
    const TILEWRIGHT: Gemm<Self> = tilewright_cblas::cblas_dgemm;
}
