//! Many products of one shape, planned once.

use core::num::NonZeroUsize;
use core::ops::Range;

use crate::api::element::Real;
use crate::driver::gemm::{multiply_lone_tile, multiply_small, multiply_tiny};
use crate::kernel::product::{Product, Shape};
use crate::plan::method::Method;
use crate::plan::{Scratch, edge_cols, has_few_dots, has_tiny_b, has_tiny_c, is_lone_tile, is_small, is_small_row};
use crate::runtime::engine::Engine;
use crate::runtime::{run, split};
use crate::view::batch::{BatchMut, BatchRef, RawBatch};
use crate::view::error::ShapeError;

/// Computes `C = alpha·A·B + beta·C` for each matrix of the batches, with the default [`Engine`] and with the promises of
/// [`gemm`](crate::gemm).
///
/// # Errors
///
/// Fails, and leaves C as it was, unless the batches are equally long and the shapes of their matrices agree.
///
/// ```
/// use tilewright_gemm::{BatchMut, BatchRef, MatrixRef, gemm_batch};
///
/// // Two row vectors, each turned by a right angle.
/// let (points, mut turned) = ([1.0, 0.0, 3.0, 4.0], [0.0; 4]);
/// let turn = BatchRef::repeated(MatrixRef::row_major(&[0.0, 1.0, -1.0, 0.0], 2, 2)?, 2);
/// gemm_batch(1.0, BatchRef::row_major(&points, 2, 1, 2)?, turn, 0.0, BatchMut::row_major(&mut turned, 2, 1, 2)?)?;
/// assert_eq!(turned, [0.0, 1.0, -4.0, 3.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn gemm_batch<'a, T: Real>(
    alpha: T,
    a: impl Into<BatchRef<'a, T>>,
    b: impl Into<BatchRef<'a, T>>,
    beta: T,
    c: impl Into<BatchMut<'a, T>>,
) -> Result<(), ShapeError> {
    Engine::new().gemm_batch(alpha, a, b, beta, c)
}

impl Engine {
    /// As [`gemm_batch`], with this engine's settings.
    pub fn gemm_batch<'a, T: Real>(
        &self,
        alpha: T,
        a: impl Into<BatchRef<'a, T>>,
        b: impl Into<BatchRef<'a, T>>,
        beta: T,
        c: impl Into<BatchMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let (a, b, c) = (a.into().raw, b.into().raw, c.into().raw);
        if a.count != b.count || a.count != c.count {
            return Err(ShapeError::BatchLengths { lengths: [a.count, b.count, c.count] });
        }
        let [a_shape, b_shape, c_shape] = [a, b, c].map(|batch| [batch.first.rows, batch.first.cols]);
        ShapeError::check_product(a_shape, b_shape, c_shape)?;
        if c.count > 0 && !c.first.is_empty() {
            let products = Products { alpha, a, b, beta, c };
            // SAFETY: the shapes agree, the views lend their entries for this call, and C's are distinct and exclusive.
            unsafe { multiply(self, if c.first.is_by_columns() { products.transposed() } else { products }) };
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Products<T> {
    alpha: T,
    a: RawBatch<T>,
    b: RawBatch<T>,
    beta: T,
    c: RawBatch<T>,
}

impl<T: Real> Products<T> {
    #[inline(always)]
    fn at(&self, index: usize) -> Product<T> {
        Product { alpha: self.alpha, a: self.a.at(index), b: self.b.at(index), beta: self.beta, c: self.c.at(index) }
    }

    fn transposed(self) -> Self {
        let turn = |batch: RawBatch<T>| RawBatch { first: batch.first.transposed(), ..batch };
        Self { a: turn(self.b), b: turn(self.a), c: turn(self.c), ..self }
    }
}

/// # Safety
///
/// There must be a product, all must be valid, and no two may share an entry of C.
unsafe fn multiply<T: Real>(engine: &Engine, products: Products<T>) {
    let (shape, count) = (products.at(0).shape(), products.c.count);
    // Starting a product takes about as long as eight more steps of k.
    let all = Shape { inner: shape.inner.saturating_add(8).saturating_mul(count), ..shape };
    let threads = split::threads_for(engine, all, engine.kernels::<T>());
    // A few large products are better shared out one at a time. That gives the same bits.
    let (threads, engine) = if count < 4 * threads && !run::is_brief(shape) {
        (1, *engine)
    } else {
        (threads, engine.with_threads(NonZeroUsize::MIN))
    };
    // SAFETY: the ranges cover each product once.
    split::for_each_range(threads, count, 1, move |range| unsafe { multiply_range(&engine, products, range) });
}

/// # Safety
///
/// As for [`multiply`], and `range` must lie within the batches.
unsafe fn multiply_range<T: Real>(engine: &Engine, products: Products<T>, range: Range<usize>) {
    let (first, kernels) = (products.at(0), engine.kernels());
    // SAFETY: an engine's kernels are supported, and what suits the first product suits all, as they have its strides.
    unsafe {
        if is_lone_tile(kernels, &first) {
            range.for_each(|index| multiply_lone_tile(kernels, products.at(index)));
        } else if is_small(&first) {
            range.for_each(|index| multiply_small(kernels, products.at(index)));
        } else if has_tiny_b(&first) && !has_few_dots(&first) {
            range.for_each(|index| multiply_tiny(kernels, &products.at(index)));
        } else if let Some(Method { kernel, is_transposed }) = single_method(engine, &first) {
            let planner = engine.planner();
            let products = if is_transposed { products.transposed() } else { products };
            let path = planner.path(kernel, &products.at(0), Scratch::Heap);
            range.for_each(|index| run::multiply_along(planner, kernel, &path, &products.at(index)));
        } else {
            range.for_each(|index| T::multiply_raw(engine, products.at(index)));
        }
    }
}

/// The method for a product that would be planned, and then run in one piece on one thread.
fn single_method<T: Real>(engine: &Engine, product: &Product<T>) -> Option<Method> {
    let has_shortcut = product.only_scales_c()
        || is_small_row(product)
        || is_small_row(&product.transposed())
        || has_few_dots(product)
        || has_tiny_c(product);
    let is_planned = !has_shortcut && run::is_brief(product.shape());
    is_planned.then(|| engine.method(product)).filter(|method| {
        edge_cols(engine.kernels(), method.kernel, &product.transposed_if(method.is_transposed)).is_none()
    })
}
