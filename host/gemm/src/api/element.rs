//! The types that can be multiplied and transposed.
//!
//! The public traits are sealed, and each type says for itself how it is multiplied and moved. So a type needs no
//! kernels of its own: an integer moves as the float of its size, and a complex number can use the kernels of its
//! components. The methods lead to functions that aren't generic, so drivers and kernels are compiled only here.

#[cfg(feature = "alloc")]
use crate::activation::HasCurves;
use crate::arch::Scalar;
use crate::fixed::MultiplyFixed;
#[cfg(feature = "std")]
use crate::generated::GeneratedKernel;
use crate::kernel::product::Product;
use crate::kernel::table::HasKernels;
use crate::plan::{FormOfB, plan};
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
pub trait Real: Float + HasKernels + MultiplyFixed + Generate + HasCurves {}

/// Without a heap there are no layers, so nothing is asked of a type.
#[cfg(not(feature = "alloc"))]
use core::marker::Sized as HasCurves;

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

    /// Computes the product. It is quickest if it has been turned [along the rows of C](Product::along_rows_of_c).
    ///
    /// # Safety
    ///
    /// The product must be valid.
    unsafe fn multiply_out_of_line(engine: &Engine, product: &Product<Self>);

    /// Turns the product while it is in registers, and computes it.
    ///
    /// # Safety
    ///
    /// The product must be valid.
    #[inline(always)]
    unsafe fn multiply_raw(engine: &Engine, product: Product<Self>) {
        // SAFETY: the contracts are the same.
        unsafe { Self::multiply_out_of_line(engine, &product.along_rows_of_c()) }
    }
}

/// The sealed part of [`Real`] that makes kernels at run time.
pub trait Generate: Sized {
    /// A kernel for the factors, shape and strides of `product`, if it can have one.
    #[cfg(feature = "std")]
    fn generate(engine: &Engine, product: &Product<Self>) -> Option<GeneratedKernel<Self>>;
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

        impl Generate for $float {
            #[cfg(feature = "std")]
            #[inline(never)]
            fn generate(engine: &Engine, product: &Product<Self>) -> Option<GeneratedKernel<Self>> {
                GeneratedKernel::new(engine.isa(), &engine.kernels::<Self>().tuning.bands, product)
            }
        }

        impl Multiply for $float {
            type Component = Self;

            /// This isn't generic, so the planner and the drivers are compiled here, and other crates link those copies.
            #[inline(never)]
            unsafe fn multiply_out_of_line(engine: &Engine, product: &Product<Self>) {
                plan(
                    engine,
                    product,
                    FormOfB::Strided,
                    #[inline(always)]
                    // SAFETY: the product is valid, and this is its plan.
                    |plan, product| unsafe { run::follow(engine, &plan.route, product) },
                )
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
