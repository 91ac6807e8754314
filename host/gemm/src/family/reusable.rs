//! A product that is checked and planned once, and run many times.

use core::fmt;
use core::ptr::null_mut;

use super::batch::Products;
use crate::api::element::Real;
use crate::generated::GeneratedKernel;
use crate::kernel::product::Product;
use crate::runtime::engine::Engine;
use crate::runtime::reserved::ReservedPlan;
use crate::view::batch::{BatchMut, BatchRef};
use crate::view::error::ShapeError;
use crate::view::layout::{CheckedLayout, MatrixLayout, Operand, PlanError};
use crate::view::{MatrixMut, MatrixRef};

/// `C = alpha·A·B + beta·C` for one shape, set of strides and pair of factors.
///
/// Running a plan only checks the operands' lengths and calls a kernel. It works on the calling thread and never allocates,
/// and any number of threads may run one plan at once. It keeps the promises of [`gemm`](crate::gemm), but its last bits may
/// differ from that function's.
///
/// On x86-64 Linux with AVX2 or AVX-512, a product of up to 64 on a side gets [code of its own](Self::has_generated_code).
///
/// ```
/// use tilewright_gemm::{MatrixLayout, Plan};
///
/// // Each call turns three points by a right angle.
/// let (points, turn) = (MatrixLayout::row_major(3, 2), MatrixLayout::row_major(2, 2));
/// let plan = Plan::new(1.0, points, turn, 0.0, points)?;
///
/// let mut turned = [0.0; 6];
/// plan.run(&[1.0, 0.0, 0.0, 1.0, 3.0, 4.0], &[0.0, 1.0, -1.0, 0.0], &mut turned)?;
/// assert_eq!(turned, [0.0, 1.0, -1.0, 0.0, -4.0, 3.0]);
/// # Ok::<(), tilewright_gemm::PlanError>(())
/// ```
pub struct Plan<T: 'static> {
    alpha: T,
    a: CheckedLayout,
    b: CheckedLayout,
    beta: T,
    c: CheckedLayout,
    kernel: Kernel<T>,
    engine: Engine,
}

enum Kernel<T: 'static> {
    Generated(GeneratedKernel<T>),
    Compiled(alloc::boxed::Box<ReservedPlan<T>>),
}

impl Engine {
    /// As [`Plan::new`], with this engine's back end and block sizes.
    pub fn plan<T: Real>(
        &self,
        alpha: T,
        a: MatrixLayout,
        b: MatrixLayout,
        beta: T,
        c: MatrixLayout,
    ) -> Result<Plan<T>, PlanError> {
        let [a_shape, b_shape, c_shape] = [a, b, c].map(|layout| [layout.rows(), layout.cols()]);
        ShapeError::check_product(a_shape, b_shape, c_shape)?;
        let check = CheckedLayout::new::<T>;
        let (a, b, c) = (check(Operand::A, a)?, check(Operand::B, b)?, check(Operand::C, c)?);
        // The planners look at no address.
        let product = Product { alpha, a: a.at(null_mut()), b: b.at(null_mut()), beta, c: c.at(null_mut()) };
        let kernel = match T::generate(self, &product) {
            Some(kernel) => Kernel::Generated(kernel),
            None => Kernel::Compiled(
                ReservedPlan::new(self, &product).ok_or(ShapeError::TooLarge { shape: c_shape })?.into(),
            ),
        };
        Ok(Plan { alpha, a, b, beta, c, kernel, engine: *self })
    }
}

impl<T: Real> Plan<T> {
    /// Plans for the default [`Engine`].
    ///
    /// # Errors
    ///
    /// Fails unless A is M×K, B is K×N, and C is M×N with entries that don't overlap.
    pub fn new(alpha: T, a: MatrixLayout, b: MatrixLayout, beta: T, c: MatrixLayout) -> Result<Self, PlanError> {
        Engine::new().plan(alpha, a, b, beta, c)
    }

    /// Computes the product of the matrices in these slices.
    ///
    /// # Errors
    ///
    /// Fails, and leaves C as it was, unless each slice's length suits its [`MatrixLayout`].
    #[inline(always)]
    pub fn run(&self, a: &[T], b: &[T], c: &mut [T]) -> Result<(), PlanError> {
        if !(self.a.fits(a.len()) && self.b.fits(b.len()) && self.c.fits(c.len())) {
            return Err(self.length_error([a.len(), b.len(), c.len()]));
        }
        let (a, b, c) = (self.a.origin_in(a.as_ptr()), self.b.origin_in(b.as_ptr()), self.c.origin_in(c.as_mut_ptr()));
        // SAFETY: each slice holds all the entries of its layout, and those of C are distinct and borrowed exclusively.
        unsafe { self.run_at(a, b, c) };
        Ok(())
    }

    /// Computes the product of these views.
    ///
    /// # Errors
    ///
    /// Fails, and leaves C as it was, unless each view has the shape and the strides that were planned for.
    #[inline]
    pub fn run_views<'a>(
        &self,
        a: impl Into<MatrixRef<'a, T>>,
        b: impl Into<MatrixRef<'a, T>>,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), PlanError> {
        let (a, b, c) = (a.into().raw(), b.into().raw(), c.into().raw());
        self.check(&Product { alpha: self.alpha, a, b, beta: self.beta, c })?;
        // SAFETY: the views have the planned layouts, and lend their entries for this call, C's exclusively.
        unsafe { self.run_at(a.origin, b.origin, c.origin) };
        Ok(())
    }

    /// Computes the product for each matrix of the batches, and prefetches as [`gemm_batch`](crate::gemm_batch) does.
    ///
    /// # Errors
    ///
    /// Fails, and leaves C as it was, unless the batches are equally long and have the planned shapes and strides.
    pub fn run_batch<'a>(
        &self,
        a: impl Into<BatchRef<'a, T>>,
        b: impl Into<BatchRef<'a, T>>,
        c: impl Into<BatchMut<'a, T>>,
    ) -> Result<(), PlanError> {
        let products = Products::new(self.alpha, a.into(), b.into(), self.beta, c.into())?;
        self.check(&products.at(0))?;
        // SAFETY: the matrices have the planned layouts, and the batches lend their entries for this call, C's exclusively.
        products.for_each(&self.engine, 0..products.count(), |product| unsafe {
            self.run_at(product.a.origin, product.b.origin, product.c.origin)
        });
        Ok(())
    }

    /// Whether the plan runs code that was generated for it. Otherwise it runs the kernels of [`gemm`](crate::gemm).
    pub fn has_generated_code(&self) -> bool {
        matches!(self.kernel, Kernel::Generated(_))
    }

    #[inline(always)]
    fn check(&self, product: &Product<T>) -> Result<(), PlanError> {
        self.a.check(Operand::A, product.a)?;
        self.b.check(Operand::B, product.b)?;
        self.c.check(Operand::C, product.c)
    }

    #[cold]
    fn length_error(&self, [a, b, c]: [usize; 3]) -> PlanError {
        let operands = [(&self.a, Operand::A, a), (&self.b, Operand::B, b), (&self.c, Operand::C, c)];
        let error = operands.into_iter().find_map(|(layout, operand, length)| layout.length_error(operand, length));
        error.expect("a slice doesn't fit")
    }

    /// # Safety
    ///
    /// These must be the first entries of a valid product with the planned layouts.
    #[inline(always)]
    unsafe fn run_at(&self, a: *mut T, b: *mut T, c: *mut T) {
        // SAFETY: the contracts are the same, and an engine's instruction set is supported.
        unsafe {
            match &self.kernel {
                Kernel::Generated(kernel) => kernel.run(a, b, c),
                Kernel::Compiled(plan) => plan.run(&Product {
                    alpha: self.alpha,
                    a: self.a.at(a),
                    b: self.b.at(b),
                    beta: self.beta,
                    c: self.c.at(c),
                }),
            }
        }
    }
}

impl<T: Real + fmt::Debug> fmt::Debug for Plan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("alpha", &self.alpha)
            .field("a", &self.a.layout)
            .field("b", &self.b.layout)
            .field("beta", &self.beta)
            .field("c", &self.c.layout)
            .field("has_generated_code", &self.has_generated_code())
            .finish()
    }
}
