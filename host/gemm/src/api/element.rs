//! The types that can be multiplied and transposed.
//!
//! The public traits are sealed, and each type says for itself how it is multiplied and moved. So a type needs no
//! kernels of its own: an integer moves as the float of its size, and a complex number can use the kernels of its
//! components. The methods lead to functions that aren't generic, so drivers and kernels are compiled only here.

use crate::arch::Scalar;
use crate::driver::gemm::{
    multiply_dot_columns, multiply_into_tiny_c, multiply_lone_tile, multiply_small, multiply_tiny,
};
use crate::kernel::product::Product;
use crate::kernel::table::HasKernels;
use crate::plan;
use crate::runtime::engine::Engine;
use crate::runtime::run;
use crate::view::raw::RawMatrix;

/// What can be multiplied: `f32` and `f64`, and with the feature `num-complex` the complex numbers of those.
///
/// ```
/// use tilewright_gemm::{Float, MatrixMut, MatrixRef, ShapeError, gemm};
///
/// fn square<T: Float + From<f32>>(a: MatrixRef<T>, c: MatrixMut<T>) -> Result<(), ShapeError> {
///     gemm(T::from(1.0), a, a, T::from(0.0), c)
/// }
/// ```
pub trait Float: Element + Multiply {}

/// `f32` and `f64`, for the routines that take no complex numbers.
///
/// ```
/// use tilewright_gemm::{MatrixMut, MatrixRef, Real, ShapeError, Triangle, syrk};
///
/// fn gram<T: Real + From<f32>>(x: MatrixRef<T>, lower: MatrixMut<T>) -> Result<(), ShapeError> {
///     syrk(T::from(1.0), x.transposed(), T::from(0.0), lower, Triangle::Lower)
/// }
/// ```
pub trait Real: Float + HasKernels {}

/// What can be transposed: every [`Float`], and the integers of 32 and 64 bits.
///
/// ```
/// use tilewright_gemm::{Element, MatrixMut, transpose_in_place};
///
/// fn flip<T: Element>(square: &mut [T; 4]) {
///     transpose_in_place(MatrixMut::row_major(square, 2, 2).unwrap()).unwrap();
/// }
/// ```
pub trait Element: Copy + Transpose {}

/// The sealed part of [`Float`].
pub trait Multiply: Scalar {
    /// The real type whose kernels do the arithmetic.
    type Component: HasKernels;

    /// Computes the product.
    ///
    /// # Safety
    ///
    /// The product must be valid.
    unsafe fn multiply_raw(engine: &Engine, product: Product<Self>);
}

/// The sealed part of [`Element`].
pub trait Transpose: Sized {
    /// Copies `from` to `to`, bit for bit.
    ///
    /// # Safety
    ///
    /// The matrices must have the same shape and share no entry. `from` must be readable and `to` writable.
    unsafe fn copy_raw(engine: &Engine, from: RawMatrix<Self>, to: RawMatrix<Self>);

    /// Transposes `matrix` in place.
    ///
    /// # Safety
    ///
    /// The matrix must be square, and its entries must be distinct, readable and writable.
    unsafe fn transpose_raw_in_place(engine: &Engine, matrix: RawMatrix<Self>);
}

macro_rules! real_type {
    ($float:ty, also moves: $($integer:ty),*) => {
        impl Float for $float {}
        impl Real for $float {}

        impl Multiply for $float {
            type Component = Self;

            /// This is inlined so that, where the caller's strides are known, the choice of path mostly folds away.
            #[inline(always)]
            unsafe fn multiply_raw(engine: &Engine, product: Product<Self>) {
                #[inline(never)]
                unsafe fn multiply_planned(engine: &Engine, product: &Product<$float>) {
                    // SAFETY: the only caller, below, passes a valid product.
                    unsafe { run::multiply(engine, product) }
                }
                #[inline(never)]
                unsafe fn multiply_by_tiny_b(engine: &Engine, product: &Product<$float>) {
                    // SAFETY: an engine's kernels are supported, and the only caller, below, has checked the product.
                    unsafe { multiply_tiny(engine.kernels(), product) }
                }
                #[inline(never)]
                unsafe fn multiply_by_tiny_c(engine: &Engine, product: &Product<$float>) {
                    // SAFETY: an engine's kernels are supported, and the only caller, below, has checked the product.
                    unsafe { multiply_into_tiny_c(engine.kernels(), product) }
                }
                #[inline(never)]
                unsafe fn multiply_transposed(engine: &Engine, product: &Product<$float>) {
                    // SAFETY: an engine's kernels are supported, and the only caller, below, has checked the product.
                    unsafe { multiply_small(engine.kernels(), product.transposed()) }
                }
                #[inline(never)]
                unsafe fn multiply_by_few_dots(engine: &Engine, product: &Product<$float>) {
                    // SAFETY: an engine's kernels are supported, and the only caller, below, has checked the product.
                    unsafe { multiply_dot_columns(engine.kernels(), *product, false) }
                }
                let product = if product.c.is_by_columns() { product.transposed() } else { product };
                // SAFETY: an engine's kernels are supported, and `is_small` checks that B and C have dense rows.
                unsafe {
                    if plan::is_lone_tile(engine.kernels(), &product) {
                        multiply_lone_tile(engine.kernels(), product);
                    } else if plan::is_small(&product) {
                        multiply_small(engine.kernels(), product);
                    } else if plan::is_small_row(&product) {
                        (engine.kernels::<Self>().axpys)(&{ product }, false);
                    } else if plan::has_few_dots(&product) {
                        multiply_by_few_dots(engine, &{ product });
                    } else if plan::has_tiny_b(&product) {
                        multiply_by_tiny_b(engine, &{ product });
                    } else if plan::has_tiny_c(&product) {
                        multiply_by_tiny_c(engine, &{ product });
                    } else if plan::is_small_row(&product.transposed()) {
                        (engine.kernels::<Self>().axpys)(&product.transposed(), false);
                    } else if product.c.cols == 1 && plan::is_small(&product.transposed()) {
                        multiply_transposed(engine, &{ product });
                    } else {
                        multiply_planned(engine, &{ product });
                    }
                }
            }
        }

        real_type!(@moved as $float: $float, $($integer),*);
    };
    (@moved as $float:ty: $($element:ty),*) => {$(
        impl Element for $element {}

        impl Transpose for $element {
            #[inline(never)]
            unsafe fn copy_raw(engine: &Engine, from: RawMatrix<Self>, to: RawMatrix<Self>) {
                // SAFETY: the contracts are the same, and a copy does no arithmetic, so any bits pass as a float.
                unsafe { run::copy::<$float>(engine, from.cast(), to.cast()) }
            }

            #[inline(never)]
            unsafe fn transpose_raw_in_place(engine: &Engine, matrix: RawMatrix<Self>) {
                // SAFETY: the contracts are the same, and a copy does no arithmetic, so any bits pass as a float.
                unsafe { run::transpose_in_place::<$float>(engine, matrix.cast()) }
            }
        }
    )*};
}

real_type!(f32, also moves: i32, u32);
real_type!(f64, also moves: i64, u64);
