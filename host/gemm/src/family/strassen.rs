//! Strassen's algorithm in Winograd's form: seven products of halves in place of eight, for some sums of halves.

use alloc::vec::Vec;

use crate::api::element::Real;
use crate::api::gemm::checked_product;
use crate::kernel::product::{Product, Shape};
use crate::runtime::engine::Engine;
use crate::runtime::split;
use crate::view::error::ShapeError;
use crate::view::raw::RawMatrix;
use crate::view::{MatrixMut, MatrixRef};

/// Does as [`gemm`](crate::gemm), but with Strassen's algorithm where that is faster, which is from about 2000 each way.
///
/// Each level of halving saves an eighth of the multiplications. In return:
///
/// - **The error is bounded only for the matrix as a whole.** With `L` levels, an entry's error is within about
///   `18ᴸ·(k/2ᴸ)²·ε·max|alpha·A|·max|B|`, plus `4ᴸ·ε·max|beta·C|`. So an entry that is much smaller than the rest can lose all its
///   digits, and a NaN or an infinity spreads beyond its own row and column.
/// - **It allocates** up to a third of the size of A and B together. If that can't be had, it computes as `gemm` does.
///
/// It keeps the promises on `beta = 0`, on `alpha = 0` and on threads, and fails as `gemm` does.
///
/// ```
/// use tilewright_gemm::{MatrixMut, MatrixRef, strassen};
///
/// let (a, mut c) = (MatrixRef::row_major(&[1.0, 2.0, 3.0, 4.0], 2, 2)?, [0.0; 4]);
/// strassen(1.0, a, a, 0.0, MatrixMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7.0, 10.0, 15.0, 22.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn strassen<'a, T: Real>(
    alpha: T,
    a: impl Into<MatrixRef<'a, T>>,
    b: impl Into<MatrixRef<'a, T>>,
    beta: T,
    c: impl Into<MatrixMut<'a, T>>,
) -> Result<(), ShapeError> {
    Engine::new().strassen(alpha, a, b, beta, c)
}

impl Engine {
    /// As [`strassen`], with this engine's settings.
    pub fn strassen<'a, T: Real>(
        &self,
        alpha: T,
        a: impl Into<MatrixRef<'a, T>>,
        b: impl Into<MatrixRef<'a, T>>,
        beta: T,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        // The sums run at the speed of memory, so the wider the vectors, the larger a product must be to pay for them.
        let vector_bytes = self.kernels::<T>().lanes * size_of::<T>();
        self.strassen_from(60 * vector_bytes.max(32), alpha, a, b, beta, c)
    }

    /// As [`strassen`], halving every product that is at least as worth it as a cube of `least_side`.
    #[doc(hidden)]
    pub fn strassen_from<'a, T: Real>(
        &self,
        least_side: usize,
        alpha: T,
        a: impl Into<MatrixRef<'a, T>>,
        b: impl Into<MatrixRef<'a, T>>,
        beta: T,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let product = checked_product(alpha, a.into(), b.into(), beta, c.into())?;
        let (halving, mut scratch) = (Halving { engine: *self, least_side }, Vec::<T>::new());
        let is_dense = |it: RawMatrix<T>| it.has_dense_rows() || it.has_dense_cols();
        let suits = !product.only_scales_c() && [product.a, product.b, product.c].into_iter().all(is_dense);
        // SAFETY: the product is valid, and the scratch memory has the length that it needs.
        unsafe {
            if suits && scratch.try_reserve_exact(halving.scratch_length(product.shape())).is_ok() {
                halving.multiply(product, scratch.as_mut_ptr());
            } else {
                T::multiply_raw(self, product);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Halving {
    engine: Engine,
    least_side: usize,
}

impl Halving {
    /// The shape of the halves, if a product is worth halving. The saving grows with its volume, and the sums with its faces.
    fn halves(self, Shape { rows, inner, cols }: Shape) -> Option<Shape> {
        let faces: f64 = [rows, inner, cols].iter().map(|&side| self.least_side as f64 / side as f64).sum();
        (faces <= 3.0 && rows.min(inner).min(cols) >= 2).then_some(Shape {
            rows: rows / 2,
            inner: inner / 2,
            cols: cols / 2,
        })
    }

    /// Each level keeps a quarter of A and a quarter of B.
    fn scratch_length(self, shape: Shape) -> usize {
        self.halves(shape).map_or(0, |half| {
            half.inner.saturating_mul(half.rows + half.cols).saturating_add(self.scratch_length(half))
        })
    }

    /// # Safety
    ///
    /// The product must be valid, and `scratch` must have room for [`scratch_length`](Self::scratch_length).
    unsafe fn multiply<T: Real>(self, product: Product<T>, scratch: *mut T) {
        let shape = product.shape();
        // SAFETY: the parts of a valid product are valid. The steps of k from 0 come first, as they apply `beta`.
        unsafe {
            let Some(half) = self.halves(shape) else { return T::multiply_raw(&self.engine, product) };
            let (rows, inner, cols) = (2 * half.rows, 2 * half.inner, 2 * half.cols);
            let even = product.part(0..rows, 0..cols);
            self.multiply_halves(even.k_range(0..inner), scratch);
            // An odd extent leaves one step, one row or one column over.
            for rest in [
                even.k_range(inner..shape.inner),
                product.part(rows..shape.rows, 0..shape.cols),
                product.part(0..rows, cols..shape.cols),
            ] {
                T::multiply_raw(&self.engine, rest);
            }
        }
    }

    /// Every product goes straight into a quarter of C. After the first four, one pass adds each quarter to the others that
    /// need its product. If C is to be kept, the inverse of that pass comes first.
    ///
    /// # Safety
    ///
    /// As for [`multiply`](Self::multiply), and every extent must be even.
    unsafe fn multiply_halves<T: Real>(self, Product { alpha, a, b, beta, c }: Product<T>, scratch: *mut T) {
        let ([a11, a12, a21, a22], [b11, b12, b21, b22], [c11, c12, c21, c22]) =
            (quarters(a), quarters(b), quarters(c));
        let (x, y) = (like(a11, scratch), like(b11, scratch.wrapping_add(a11.rows * a11.cols)));
        let deeper = y.origin.wrapping_add(y.rows * y.cols);
        // SAFETY: X and Y have their own parts of the scratch memory, and each is filled before it is read. C is read before
        // it is written only if `beta` is not zero.
        unsafe {
            let multiply = |alpha, a, b, beta, c| self.multiply(Product { alpha, a, b, beta, c }, deeper);
            let add = |left, right, to| {
                self.for_each_entry([to, left, right], |[to, left, right]: [*mut T; 3]| to.write(*left + *right))
            };
            let subtract = |left, right, to| {
                self.for_each_entry([to, left, right], |[to, left, right]: [*mut T; 3]| to.write(*left - *right))
            };
            if beta != T::ZERO {
                self.for_each_entry([c11, c12, c21, c22], |[c11, c12, c21, c22]| {
                    *c22 = *c22 - *c21;
                    let shared = *c12 - *c22;
                    (*c12, *c21) = (shared - *c11, *c21 - shared);
                });
            }
            subtract(a11, a21, x);
            subtract(b22, b12, y);
            multiply(alpha, x, y, beta, c21);
            add(a21, a22, x);
            subtract(b12, b11, y);
            multiply(alpha, x, y, beta, c22);
            subtract(x, a11, x);
            subtract(b22, y, y);
            multiply(alpha, x, y, beta, c12);
            multiply(alpha, a11, b11, beta, c11);
            self.for_each_entry([c11, c12, c21, c22], |[c11, c12, c21, c22]| {
                let shared = *c11 + *c12;
                (*c12, *c21) = (shared + *c22, shared + *c21);
                *c22 = *c21 + *c22;
            });
            subtract(a12, x, x);
            multiply(alpha, x, b22, T::ONE, c12);
            subtract(y, b21, y);
            multiply(-alpha, a22, y, T::ONE, c21);
            multiply(alpha, a12, b21, T::ONE, c11);
        }
    }

    /// Passes `visit` the addresses of each entry in several matrices, which have one shape and are dense the same way.
    fn for_each_entry<T: Real, const N: usize>(
        self,
        matrices: [RawMatrix<T>; N],
        visit: impl Fn([*mut T; N]) + Send + Sync + 'static,
    ) {
        let matrices =
            if matrices.iter().all(|it| it.has_dense_rows()) { matrices } else { matrices.map(RawMatrix::transposed) };
        let (RawMatrix { rows, cols, .. }, engine) = (matrices[0], self.engine);
        // Moving an entry through memory takes about as long as eight multiply-adds.
        let threads = split::threads_for(&engine, Shape { rows, inner: 8 * N, cols }, engine.kernels::<T>());
        split::for_each_range(threads, rows, 1, move |rows| {
            for starts in rows.map(|row| matrices.map(|it| it.at(row, 0))) {
                engine.vectorized(
                    #[inline(always)]
                    || (0..cols).for_each(|col| visit(starts.map(|start| start.wrapping_add(col)))),
                );
            }
        });
    }
}

fn quarters<T: Copy>(matrix: RawMatrix<T>) -> [RawMatrix<T>; 4] {
    let (rows, cols) = (matrix.rows / 2, matrix.cols / 2);
    [[0, 0], [0, cols], [rows, 0], [rows, cols]].map(|[row, col]| matrix.block(row..row + rows, col..col + cols))
}

/// A dense matrix at `origin`, with the shape of `model` and in the same storage order.
fn like<T: Copy>(model: RawMatrix<T>, origin: *mut T) -> RawMatrix<T> {
    let RawMatrix { rows, cols, .. } = model;
    if model.has_dense_rows() {
        RawMatrix::row_major(origin, rows, cols, cols)
    } else {
        RawMatrix::row_major(origin, cols, rows, rows).transposed()
    }
}
