//! What differs between `f32` and `f64`.

use crate::blas::{ComplexGemm, Gemm, Gemv, Syrk, Trsm};

#[rustfmt::skip]
pub type MatrixMultiply<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

#[cfg(feature = "faer")]
use faer::traits::ComplexField as FaerNumber;

#[cfg(not(feature = "faer"))]
pub trait FaerNumber {}

#[cfg(not(feature = "faer"))]
impl<T> FaerNumber for T {}

pub trait Number: tilewright_gemm::Real + FaerNumber + From<f32> + Into<f64> {
    /// The letter in the names of its BLAS functions.
    const LETTER: char;
    const MATRIXMULTIPLY: MatrixMultiply<Self>;
    const COMPLEX_LETTER: char;
    /// Tilewright's own functions.
    const GEMM: Gemm<Self>;
    const GEMV: Gemv<Self>;
    const SYRK: Syrk<Self>;
    const TRSM: Trsm<Self>;
    const COMPLEX_GEMM: ComplexGemm<Self>;

    /// `C = A·B`, or A times the adjoint of B. Each slice has the two parts of its entries side by side.
    #[cfg(feature = "faer")]
    fn faer_complex_product(
        extents: [usize; 3],
        a: &[Self],
        b: &[Self],
        is_adjoint: bool,
        c: &mut [Self],
        threads: faer::Par,
    );

    /// Whole numbers from -4 to 3, so that every correct library gives exactly the same product.
    fn entries(count: usize, seed: u64) -> Vec<Self> {
        let next = |state: &u64| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        std::iter::successors(Some(seed), next)
            .take(count)
            .map(|state| Self::from((state >> 61) as f32 - 4.0))
            .collect()
    }
}

macro_rules! number {
    ($float:ty, $letter:literal, $complex_letter:literal, $matrixmultiply:ident, [$gemm:ident, $gemv:ident, $syrk:ident, $trsm:ident, $complex_gemm:ident]) => {
        impl Number for $float {
            const LETTER: char = $letter;
            const COMPLEX_LETTER: char = $complex_letter;
            const MATRIXMULTIPLY: MatrixMultiply<Self> = matrixmultiply::$matrixmultiply;
            const GEMM: Gemm<Self> = tilewright_cblas::$gemm;
            const GEMV: Gemv<Self> = tilewright_cblas::$gemv;
            const SYRK: Syrk<Self> = tilewright_cblas::$syrk;
            const TRSM: Trsm<Self> = tilewright_cblas::$trsm;
            const COMPLEX_GEMM: ComplexGemm<Self> = tilewright_cblas::$complex_gemm;

            #[cfg(feature = "faer")]
            fn faer_complex_product(
                [m, n, k]: [usize; 3],
                a: &[Self],
                b: &[Self],
                is_adjoint: bool,
                c: &mut [Self],
                threads: faer::Par,
            ) {
                use faer::{Accum::Replace, MatMut, MatRef, linalg::matmul::matmul};
                type Entry = num_complex::Complex<$float>;
                let (a, b, c) =
                    // SAFETY: a complex number is two of its parts, and is aligned as they are.
                    unsafe { (a.align_to::<Entry>().1, b.align_to::<Entry>().1, c.align_to_mut::<Entry>().1) };
                let (a, c) = (MatRef::from_row_major_slice(a, m, k), MatMut::from_row_major_slice_mut(c, m, n));
                match is_adjoint {
                    true => matmul(c, Replace, a, MatRef::from_row_major_slice(b, n, k).adjoint(), Entry::ONE, threads),
                    false => matmul(c, Replace, a, MatRef::from_row_major_slice(b, k, n), Entry::ONE, threads),
                }
            }
        }
    };
}

number!(f32, 's', 'c', sgemm, [cblas_sgemm, cblas_sgemv, cblas_ssyrk, cblas_strsm, cblas_cgemm]);
number!(f64, 'd', 'z', dgemm, [cblas_dgemm, cblas_dgemv, cblas_dsyrk, cblas_dtrsm, cblas_zgemm]);
