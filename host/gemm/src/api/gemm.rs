//! The general matrix product.

use super::element::Float;
use crate::kernel::fetch::fetch_first;
use crate::kernel::product::Product;
use crate::plan::schedule::BlockSizes;
use crate::runtime::engine::Engine;
use crate::view::error::ShapeError;
use crate::view::{MatrixMut, MatrixRef};

/// Computes `C = alpha·A·B + beta·C` with the default [`Engine`].
///
/// If `beta` is zero C is never read, so NaNs in it don't survive. If `alpha` is zero, A and B are never read. The
/// result is the same, bit for bit, on any number of threads.
///
/// # Errors
///
/// Fails, and leaves C as it was, unless A is M×K, B is K×N and C is M×N.
///
/// ```
/// use tilewright_gemm::{MatrixMut, MatrixRef, gemm};
///
/// let a = MatrixRef::row_major(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3)?;
/// let mut c = [0.0; 4];
/// gemm(1.0, a, a.transposed(), 0.0, MatrixMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [14.0, 32.0, 32.0, 77.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn gemm<'a, T: Float>(
    alpha: T,
    a: impl Into<MatrixRef<'a, T>>,
    b: impl Into<MatrixRef<'a, T>>,
    beta: T,
    c: impl Into<MatrixMut<'a, T>>,
) -> Result<(), ShapeError> {
    Engine::new().gemm(alpha, a, b, beta, c)
}

/// The product of these views, if their shapes agree. It is valid for as long as they lend their entries.
#[inline(always)]
pub(crate) fn checked_product<T: Copy>(
    alpha: T,
    a: MatrixRef<T>,
    b: MatrixRef<T>,
    beta: T,
    c: MatrixMut<T>,
) -> Result<Product<T>, ShapeError> {
    let (a, b, c) = (a.raw(), b.raw(), c.raw());
    ShapeError::check_product([a.rows, a.cols], [b.rows, b.cols], [c.rows, c.cols])?;
    Ok(Product { alpha, a, b, beta, c })
}

impl Engine {
    /// As [`gemm`], with this engine's settings.
    #[inline(always)]
    pub fn gemm<'a, T: Float>(
        &self,
        alpha: T,
        a: impl Into<MatrixRef<'a, T>>,
        b: impl Into<MatrixRef<'a, T>>,
        beta: T,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let product = checked_product(alpha, a.into(), b.into(), beta, c.into())?.along_rows_of_c();
        fetch_first(&product, || &self.kernels::<T::Component>().tuning);
        // SAFETY: the product is valid.
        unsafe { T::multiply_out_of_line(self, &product) };
        Ok(())
    }

    /// The block sizes for large products of `T`: those that were set, or else those that suit the caches.
    pub fn blocks<T: Float>(&self) -> BlockSizes {
        self.block_planner::<T::Component>().large_blocks()
    }

    /// Measures one core's peak rate of multiply-adds with this back end, in GFLOP/s. It runs bursts of about 0.2 ms
    /// for `duration`, at least once, and returns the best.
    #[doc(hidden)]
    #[cfg(feature = "std")]
    pub fn peak_gflops<T: Float>(&self, duration: std::time::Duration) -> f64 {
        use std::time::Instant;

        let (began, mut best) = (Instant::now(), 0.0_f64);
        while best == 0.0 || began.elapsed() < duration {
            let start = Instant::now();
            // SAFETY: the processor supports an engine's kernels.
            let flops = unsafe { (self.kernels::<T::Component>().peak_loop)(100_000, crate::arch::Scalar::ZERO) };
            best = best.max(flops as f64 / start.elapsed().as_secs_f64() / 1e9);
        }
        best
    }
}
