//! Divides work among threads: a copy or a product's C into rectangles, which can't change the result, or a long k into
//! the pieces that one thread would sum too.

use core::ops::Range;

use super::engine::Engine;
use super::scratch::with_partial_sums;
use super::threads;
use crate::arch::{Scalar, line_length};
use crate::driver::gemm;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::plan::method::Kernel;
use crate::plan::schedule::{DotSchedule, Tile};
use crate::view::raw::RawMatrix;

/// The least work that pays for waking a thread, in vector multiply-adds. It takes about 40 µs.
const WORK_PER_THREAD: usize = 250_000;

/// Calls `run` on parts that cover the product once, on as many threads as are worth it.
#[inline]
pub(super) fn for_each_part<T: Scalar>(
    engine: &Engine,
    product: &Product<T>,
    kernels: &Kernels<T>,
    kernel: Kernel,
    run: impl Fn(&Product<T>) + Send + Sync + 'static,
) {
    let shape = product.shape();
    let threads = threads_for(engine, shape, kernels);
    if threads == 1 {
        return run(product);
    }
    let tile = match kernel {
        Kernel::OuterProducts => Tile::fitting(kernels, shape.rows, shape.cols),
        // A dot product's bits can depend on the width of its tile, so only the rows are divided.
        Kernel::DotProducts => Tile { rows: DotSchedule::ROW_UNIT, vectors: 1, lanes: shape.cols },
    };
    // Threads start late, and cores differ in speed. So once each has had a large part, small ones even out the finish.
    let [head, tail] = cut_tail(product, tile);
    let [head, tail] = [Grid::new(head, tile, threads), Grid::new(tail, tile, 2 * threads)];
    threads::share(head.count() + tail.count(), threads, move |task| {
        run(&task.checked_sub(head.count()).map_or_else(|| head.part(task), |task| tail.part(task)));
    });
}

/// Does as [`gemm::sum_pieces`] on several threads, unless that isn't worth it or there is no memory for the sums.
///
/// # Safety
///
/// The processor must support `kernels`. The product must be valid, and `run` must compute the products that it is given.
pub(super) unsafe fn sum_pieces<T: Scalar>(
    engine: &Engine,
    product: &Product<T>,
    kernels: &Kernels<T>,
    length: usize,
    run: impl Fn(&Product<T>) + Send + Sync + 'static,
) -> Option<()> {
    let (product, shape @ Shape { rows, inner, cols }) = (*product, product.shape());
    let (threads, count) = (Some(threads_for(engine, shape, kernels)).filter(|&it| it > 1)?, inner.div_ceil(length));
    // Each sum has whole lines to itself, so that no two threads write to one.
    let stride = rows * cols + line_length::<T>();
    with_partial_sums((count - 1) * stride, |partials| {
        let partials = RawMatrix::row_major(partials, count - 1, rows * cols, stride);
        let piece = move |index: usize| {
            let (partials, steps) = (partials, index * length..inner.min((index * length).saturating_add(length)));
            if index == 0 {
                product.k_range(steps)
            } else {
                gemm::piece_of_sum(&product, steps, partials.at(index - 1, 0))
            }
        };
        threads::share(count, threads, move |index| run(&piece(index)));
        // SAFETY: every piece has filled its sum, which has the shape of C.
        (1..count).for_each(|index| unsafe { (kernels.add_block)(piece(index).c, product.c) });
    })
}

/// Calls `run` on parts that cover a copy once, on as many threads as are worth it.
pub(super) fn for_each_copy<T: Scalar>(
    engine: &Engine,
    from: RawMatrix<T>,
    to: RawMatrix<T>,
    run: impl Fn(RawMatrix<T>, RawMatrix<T>) + Send + Sync + 'static,
) {
    /// Moving this much takes about 100 µs.
    const BYTES_PER_THREAD: usize = 2 << 20;
    let most = to.rows * to.cols / (BYTES_PER_THREAD / size_of::<T>());
    let threads = if most < 2 { 1 } else { most.min(engine.threads()) };
    if threads == 1 {
        return run(from, to);
    }
    let count = most.min(4 * threads).next_multiple_of(threads);
    threads::share(count, threads, move |task| {
        let share = |length| share_of(length, line_length::<T>(), count, task);
        let (rows, cols) =
            if to.cols / 2 > to.rows { (0..to.rows, share(to.cols)) } else { (share(to.rows), 0..to.cols) };
        run(from.block(rows.clone(), cols.clone()), to.block(rows, cols));
    });
}

fn threads_for<T>(engine: &Engine, Shape { rows, inner, cols }: Shape, kernels: &Kernels<T>) -> usize {
    // A thin product is limited by memory, so it counts as at least 4 × 4.
    let work = rows.max(4).saturating_mul(cols.max(4)).saturating_mul(inner) / kernels.lanes;
    if work < 2 * WORK_PER_THREAD { 1 } else { (work / WORK_PER_THREAD).min(engine.threads()) }
}

/// Cuts the last sixth off the longer side of C. A single row of tiles stays whole, as it needs long rows of B.
fn cut_tail<T: Scalar>(product: &Product<T>, tile: Tile) -> [Product<T>; 2] {
    let Shape { rows, cols, .. } = product.shape();
    let cut = |length: usize, unit| length.min((length - length / 6).next_multiple_of(unit));
    if rows > cols {
        let cut = cut(rows, tile.rows);
        [product.part(0..cut, 0..cols), product.part(cut..rows, 0..cols)]
    } else {
        let cut = if rows > tile.rows { cut(cols, tile.cols()) } else { cols };
        [product.part(0..rows, 0..cut), product.part(0..rows, cut..cols)]
    }
}

/// A product cut into rectangles of whole tiles.
#[derive(Clone, Copy)]
struct Grid<T> {
    product: Product<T>,
    tile: Tile,
    down: usize,
    across: usize,
}

impl<T: Scalar> Grid<T> {
    /// The grid of at most `parts` rectangles whose largest takes the least time.
    fn new(product: Product<T>, tile: Tile, parts: usize) -> Self {
        let (tile_rows, panels) = (product.c.rows.div_ceil(tile.rows), product.c.cols.div_ceil(tile.cols()));
        let empty = Self { product, tile, down: 0, across: 0 };
        let grids = (1..=parts.min(tile_rows)).map(|down| Self { down, across: (parts / down).min(panels), ..empty });
        // Fetching and packing the operands costs about as much as 16 more rows and 8 more columns would.
        let time = |grid: &Self| {
            (tile_rows.div_ceil(grid.down) * tile.rows + 16) * (panels.div_ceil(grid.across) * tile.cols() + 8)
        };
        grids.filter(|grid| grid.count() > 0).min_by_key(time).unwrap_or(empty)
    }

    fn count(&self) -> usize {
        self.down * self.across
    }

    fn part(&self, index: usize) -> Product<T> {
        let rows = share_of(self.product.c.rows, self.tile.rows, self.down, index / self.across);
        let cols = share_of(self.product.c.cols, self.tile.cols(), self.across, index % self.across);
        self.product.part(rows, cols)
    }
}

/// Cuts `0..length` into `count` nearly equal shares of whole `unit`s, and returns the share at `index`.
fn share_of(length: usize, unit: usize, count: usize, index: usize) -> Range<usize> {
    let units = length.div_ceil(unit);
    let start = |index: usize| ((units / count * index + index.min(units % count)) * unit).min(length);
    start(index)..start(index + 1)
}
