//! Plans an operation, finds it scratch memory and threads, and runs its driver.

use super::engine::Engine;
use super::scratch::with_scratch;
use crate::arch::Scalar;
use crate::driver::gemm;
use crate::driver::transpose::{self, Stage};
use crate::kernel::copy::along_rows;
use crate::kernel::product::Product;
use crate::kernel::table::{HasKernels, Kernels};
use crate::plan::{Buffers, Path, Scratch};
use crate::view::raw::RawMatrix;

/// Computes a product that has been through [`oriented`](crate::plan::oriented).
///
/// # Safety
///
/// The product must be valid.
#[inline]
pub(crate) unsafe fn multiply<T: HasKernels>(engine: &Engine, product: &Product<T>) {
    if product.only_scales_c() {
        // SAFETY: C is writable in a valid product.
        return unsafe { gemm::scale(product.beta, product.c) };
    }
    let planner = engine.planner::<T>();
    let path = planner.path(product, Scratch::Heap);
    let run = move |part: &Product<T>| {
        // SAFETY: an engine's kernels are supported, and the parts of a valid product are valid and have its strides.
        unsafe {
            if run_path(planner.kernels, path, part).is_none() {
                run_path(planner.kernels, planner.path(part, Scratch::Stack), part).expect("the plan fits the stack");
            }
        }
    };
    #[cfg(feature = "rayon")]
    super::split::for_each_part(engine, product, planner.kernels, run);
    #[cfg(not(feature = "rayon"))]
    run(product);
}

/// Runs the driver, unless there is no memory for the path's buffers.
///
/// # Safety
///
/// As for [`gemm::run`], except that the buffers are provided here.
unsafe fn run_path<T: Scalar>(kernels: &Kernels<T>, path: Path, product: &Product<T>) -> Option<()> {
    let lengths = path.buffer_lengths(product);
    with_scratch(lengths.b.checked_add(lengths.a)?.checked_add(lengths.c)?, |b: *mut T| {
        let a = b.wrapping_add(lengths.b);
        // SAFETY: the three buffers follow one another in the scratch memory, each with the length that it needs.
        unsafe { gemm::run(kernels, path, product, Buffers { a, b, c: a.wrapping_add(lengths.a) }) }
    })
}

/// Copies a matrix of any size between any two layouts.
///
/// # Safety
///
/// The matrices must have the same shape and share no entry. `from` must be readable and `to` writable.
pub(crate) unsafe fn copy<T: HasKernels>(engine: &Engine, from: RawMatrix<T>, to: RawMatrix<T>) {
    if to.is_empty() {
        return;
    }
    let (planner, (from, to)) = (engine.planner::<T>(), along_rows(from, to));
    // The last level is shared, so the matrices can count on half of it, and on less if their rows conflict.
    let share = if to.has_conflicting_rows() { 4 } else { 2 };
    let outgrows_caches = 2 * to.rows * to.cols >= planner.caches.last / share / size_of::<T>();
    // SAFETY: an engine's kernels are supported, `Stage::suits` has checked the layouts, and the scratch holds a stage.
    unsafe {
        let staged = |scratch| transpose::copy_staged(planner.kernels, from, to, scratch);
        if !(outgrows_caches && Stage::suits(from, to) && with_scratch(Stage::of::<T>().length(), staged).is_some()) {
            transpose::copy_direct(planner.kernels, from, to);
        }
    }
}

/// Transposes a square matrix in place.
///
/// # Safety
///
/// The matrix must be square, and its entries must be distinct, readable and writable.
pub(crate) unsafe fn transpose_in_place<T: HasKernels>(engine: &Engine, matrix: RawMatrix<T>) {
    let in_blocks_of = |side: usize| {
        let side = side.min(matrix.rows).max(1);
        // SAFETY: an engine's kernels are supported, and the scratch memory has the length that is asked for.
        with_scratch(transpose::in_place_length::<T>(side), |scratch| unsafe {
            transpose::in_place(engine.kernels(), matrix, side, scratch)
        })
    };
    in_blocks_of(64).or_else(|| in_blocks_of(32)).expect("a block of 32 × 32 fits the stack");
}
