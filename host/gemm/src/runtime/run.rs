//! Runs a plan or a copy: finds it scratch memory and threads, and calls its driver.

use super::engine::Engine;
use super::scratch::{with_scratch, with_scratch_for_blocks};
use super::split;
use crate::arch::line_length;
use crate::driver::transpose::{self, Stage};
use crate::driver::{gemm, shortcut};
use crate::kernel::copy::along_rows;
use crate::kernel::product::Product;
use crate::kernel::table::HasKernels;
use crate::plan::division::Sharing;
use crate::plan::method::Kernel;
use crate::plan::path::{Path, Scratch};
use crate::plan::{EdgeSteps, Route, Step};
use crate::view::raw::RawMatrix;

/// Computes a product along a route.
///
/// # Safety
///
/// The product must be valid. The route must be that of a plan for it and for `engine`, with a strided B, and the product must
/// have been transposed if that plan says so.
#[inline(always)]
pub(crate) unsafe fn follow<T: HasKernels>(engine: &Engine, route: &Route, product: &Product<T>) {
    // SAFETY: an engine's kernels are supported, and each step gets the part of the product that it was planned for.
    unsafe {
        match *route {
            Route::Shortcut(shortcut) => shortcut::take(engine.kernels(), shortcut, product),
            Route::Whole(ref step) => take_step(engine, step, product),
            Route::WithEdge(ref steps) => take_edge_steps(engine, steps, product),
            Route::Layer(_) => unreachable!("a packed matrix has loops of its own"),
        }
    }
}

/// # Safety
///
/// As for [`take_step`].
#[inline(never)]
unsafe fn take_edge_steps<T: HasKernels>(engine: &Engine, steps: &EdgeSteps, product: &Product<T>) {
    for (step, part) in &steps.with_parts(product) {
        // SAFETY: the parts of a valid product are valid, and each step was planned for its part.
        unsafe { take_step(engine, step, part) }
    }
}

/// # Safety
///
/// The product must be valid, and must be one that `step` was planned for with `engine`.
#[inline(always)]
unsafe fn take_step<T: HasKernels>(engine: &Engine, step: &Step, product: &Product<T>) {
    // SAFETY: the contracts are the same, and an engine's kernels are supported.
    unsafe {
        match &step.sharing {
            Some(sharing) => multiply_shared(engine, step, sharing, product),
            None => {
                run_path(engine, &step.path, product).unwrap_or_else(|| multiply_on_stack(engine, step.kernel, product))
            }
        }
    }
}

/// Computes a product on as many threads as it is worth.
///
/// # Safety
///
/// As for [`take_step`].
#[inline(never)]
unsafe fn multiply_shared<T: HasKernels>(engine: &Engine, step: &Step, sharing: &Sharing, product: &Product<T>) {
    let (&Step { kernel, path, .. }, own_engine, kernels) = (step, *engine, engine.kernels::<T>());
    // SAFETY: the parts of a valid product are valid, and have its strides or a dense C, which every path can take.
    let run = move |part: &Product<T>| unsafe { multiply_part(&own_engine, kernel, &path, part) };
    // SAFETY: an engine's kernels are supported. A partial sum is filled before it is added, and has the shape of C.
    let add = |from, to| unsafe { (kernels.add_block)(from, to) };
    if sharing.piece_length.and_then(|length| split::sum_pieces(engine, product, length, run, add)).is_none() {
        let (product, shape) = (*product, product.shape());
        let threads = split::threads_for(engine, shape, kernels);
        split::for_each_rectangle(&kernels.tuning, threads, shape, sharing.unit, move |rows, cols| {
            run(&product.part(rows, cols))
        });
    }
}

/// Computes a part of a shared product along `path` if there is memory for that, and otherwise on the stack.
///
/// # Safety
///
/// As for [`multiply_on_stack`], and `path` must have been planned for this product or for one that it is a part of.
#[inline(never)]
unsafe fn multiply_part<T: HasKernels>(engine: &Engine, kernel: Kernel, path: &Path, product: &Product<T>) {
    let lengths = path.buffer_lengths(product);
    // SAFETY: an engine's kernels are supported. The buffers follow one another in the scratch memory, each with its length.
    let mut run = |start| unsafe { gemm::run(engine.kernels(), path, product, lengths.at(start)) };
    // SAFETY: the contracts are the same.
    with_scratch_for_blocks(engine.stack, lengths.total(), &mut run)
        .unwrap_or_else(|| unsafe { multiply_on_stack(engine, kernel, product) })
}

/// Computes a product slowly, in blocks that need no heap.
///
/// # Safety
///
/// The product must be valid and not empty, and `kernel` must have been planned for it or for one that it is a part of.
#[cold]
#[inline(never)]
unsafe fn multiply_on_stack<T: HasKernels>(engine: &Engine, kernel: Kernel, product: &Product<T>) {
    let path = engine.block_planner().path(kernel, product, Scratch::Stack);
    // SAFETY: an engine's kernels are supported, and the path was planned for this product.
    unsafe { run_path(engine, &path, product) }.expect("the plan fits the stack");
}

/// Runs the driver, unless there is no memory for the path's buffers.
///
/// # Safety
///
/// As for [`gemm::run`], except that the buffers are provided here.
#[inline(always)]
unsafe fn run_path<T: HasKernels>(engine: &Engine, path: &Path, product: &Product<T>) -> Option<()> {
    let (kernels, lengths) = (engine.kernels(), path.buffer_lengths(product));
    // SAFETY: the buffers follow one another in the scratch memory, each with the length that it needs.
    with_scratch(engine.stack, lengths.total(), &mut |start| unsafe {
        gemm::run(kernels, path, product, lengths.at(start))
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
    let (planner, (from, to)) = (engine.block_planner::<T>(), along_rows(from, to));
    let (stack, limits) = (engine.stack, &planner.kernels.tuning.transposes);
    let cached_bytes = limits.share_of_last.of(planner.caches.last).min(limits.most_cached.bytes());
    let outgrows_caches = 2 * to.rows * to.cols >= cached_bytes / size_of::<T>();
    // Rows that share a few sets make the caches beyond L2 slower than memory is.
    let thrashes_caches = to.has_conflicting_rows() && to.rows * to.cols >= 2 * planner.caches.l2 / size_of::<T>();
    // SAFETY: an engine's kernels are supported, the parts lie within the matrices, and the scratch is as long as each needs.
    let run = move |from: RawMatrix<T>, to: RawMatrix<T>| unsafe {
        let staged = |stage: Stage| {
            with_scratch(stack, stage.length(), &mut |scratch| {
                transpose::copy_staged(planner.kernels, from, to, &stage, scratch)
            })
        };
        let done = if (outgrows_caches || thrashes_caches) && transpose::can_stream(from, to) {
            with_scratch(stack, transpose::SEAM_LINES * line_length::<T>(), &mut |scratch| {
                transpose::copy_streamed(planner.kernels, from, to, scratch)
            })
        } else {
            outgrows_caches.then(|| Stage::for_copy(limits, from, to)).flatten().and_then(staged)
        };
        done.unwrap_or_else(|| transpose::copy_direct(planner.kernels, from, to));
    };
    split::for_each_copy(engine, from, to, run);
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
        with_scratch(engine.stack, transpose::in_place_length::<T>(side), &mut |scratch| unsafe {
            transpose::in_place(engine.kernels(), matrix, side, scratch)
        })
    };
    in_blocks_of(64).or_else(|| in_blocks_of(16)).expect("a block of 16 × 16 fits the stack");
}
