//! Divides work among threads: a copy or a product's C into rectangles, which can't change the result, or a long k into
//! the pieces that one thread would sum too.

use core::ops::Range;

use super::engine::Engine;
use super::scratch::with_partial_sums;
use crate::arch::{Scalar, line_length};
use crate::driver::gemm;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::plan::piece_length;
use crate::plan::schedule::Tile;
use crate::view::raw::RawMatrix;

/// The least work that is shared, in vector multiply-adds. It takes about 20 µs. A worker that is still awake from the last
/// call then saves a third of the time, and one that is asleep costs about as much as it saves.
const LEAST_SHARED_WORK: usize = 1 << 17;

/// The work that pays for each thread beyond the second. It is more, because the caller wakes them one after another.
const WORK_PER_THREAD: usize = 250_000;

/// The number of threads that a product of this shape is worth.
#[inline]
pub(crate) fn threads_for<T>(engine: &Engine, Shape { rows, inner, cols }: Shape, kernels: &Kernels<T>) -> usize {
    // A thin product is limited by memory, so it counts as at least 4 × 4.
    let work = rows.max(4).saturating_mul(cols.max(4)).saturating_mul(inner) >> kernels.lanes.trailing_zeros();
    // Cores with vectors of 16 bytes often have twice as many units for them.
    let least = if kernels.lanes * size_of::<T>() <= 16 { 2 * LEAST_SHARED_WORK } else { LEAST_SHARED_WORK };
    if work < least { 1 } else { (work / WORK_PER_THREAD).max(2).min(engine.threads()) }
}

/// Calls `run` once with each number below `count`, on up to `threads` threads, which the engine must have.
fn share_tasks(count: usize, threads: usize, run: impl Fn(usize) + Send + Sync + 'static) {
    match threads {
        #[cfg(feature = "rayon")]
        2.. => super::threads::share(count, threads, run),
        _ => (0..count).for_each(run),
    }
}

/// Calls `run` on ranges of whole `unit`s that cover `0..length` once. There are a few for each thread, to even them out.
#[inline]
pub(crate) fn for_each_range(
    threads: usize,
    length: usize,
    unit: usize,
    run: impl Fn(Range<usize>) + Send + Sync + 'static,
) {
    if threads == 1 {
        return run(0..length);
    }
    let count = length.div_ceil(unit).min(4 * threads);
    share_tasks(count, threads, move |task| run(share_of(length, unit, count, task)));
}

/// Calls `run` on the rows and columns of rectangles that cover C once.
#[inline]
pub(crate) fn for_each_rectangle(
    threads: usize,
    Shape { rows, cols, .. }: Shape,
    tile: Tile,
    run: impl Fn(Range<usize>, Range<usize>) + Send + Sync + 'static,
) {
    if threads == 1 {
        return run(0..rows, 0..cols);
    }
    // Threads start late, and cores differ in speed. So once each has had a large part, small ones even out the finish.
    // Those are the last sixth of the longer side. A single row of tiles stays whole, as it needs long rows of B.
    let cut = |length: usize, unit| length.min((length - length / 6).next_multiple_of(unit));
    let (head, tail) = if rows > cols {
        let cut = cut(rows, tile.rows);
        (Grid::new(0..cut, 0..cols, tile, threads), Grid::new(cut..rows, 0..cols, tile, 2 * threads))
    } else {
        let cut = if rows > tile.rows { cut(cols, tile.cols()) } else { cols };
        (Grid::new(0..rows, 0..cut, tile, threads), Grid::new(0..rows, cut..cols, tile, 2 * threads))
    };
    share_tasks(head.count() + tail.count(), threads, move |task| {
        let [rows, cols] = task.checked_sub(head.count()).map_or_else(|| head.part(task), |task| tail.part(task));
        run(rows, cols);
    });
}

/// Does as [`gemm::sum_pieces`], on as many threads as are worth it. It does nothing, and returns `None`, if the product's
/// sums aren't to be cut up or there is no memory for them.
pub(crate) fn sum_pieces<T: Scalar>(
    engine: &Engine,
    product: &Product<T>,
    kernels: &Kernels<T>,
    multiply: impl Fn(&Product<T>) + Copy + Send + Sync + 'static,
    add: impl Fn(RawMatrix<T>, RawMatrix<T>),
) -> Option<()> {
    let (product, shape @ Shape { rows, inner, cols }) = (*product, product.shape());
    let length = piece_length(shape)?;
    let (threads, count) = (threads_for(engine, shape, kernels), inner.div_ceil(length));
    // Each sum has whole lines to itself, so that no two threads write to one.
    let stride = rows * cols + line_length::<T>();
    let on_threads = |partials| {
        let partials = RawMatrix::row_major(partials, count - 1, rows * cols, stride);
        let piece = move |index: usize| {
            let (partials, steps) = (partials, index * length..inner.min((index * length).saturating_add(length)));
            if index == 0 {
                product.k_range(steps)
            } else {
                gemm::piece_of_sum(&product, steps, partials.at(index - 1, 0))
            }
        };
        share_tasks(count, threads, move |index| multiply(&piece(index)));
        (1..count).for_each(|index| add(piece(index).c, product.c));
    };
    let shared = (threads > 1).then(|| with_partial_sums((count - 1) * stride, on_threads)).flatten();
    shared.or_else(|| {
        with_partial_sums(rows * cols, |partial| gemm::sum_pieces(&product, length, partial, multiply, &add))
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
    share_tasks(count, threads, move |task| {
        let share = |length| share_of(length, line_length::<T>(), count, task);
        let (rows, cols) =
            if to.cols / 2 > to.rows { (0..to.rows, share(to.cols)) } else { (share(to.rows), 0..to.cols) };
        run(from.block(rows.clone(), cols.clone()), to.block(rows, cols));
    });
}

/// A part of C, cut into rectangles of whole tiles.
struct Grid {
    rows: Range<usize>,
    cols: Range<usize>,
    tile: Tile,
    down: usize,
    across: usize,
}

impl Grid {
    /// The grid of at most `parts` rectangles whose largest takes the least time.
    fn new(rows: Range<usize>, cols: Range<usize>, tile: Tile, parts: usize) -> Self {
        let (tile_rows, panels) = (rows.len().div_ceil(tile.rows), cols.len().div_ceil(tile.cols()));
        let grids = (1..=parts.min(tile_rows)).map(|down| [down, (parts / down).min(panels)]);
        // Fetching and packing the operands costs about as much as 16 more rows and 8 more columns would.
        let time = |&[down, across]: &[usize; 2]| {
            (tile_rows.div_ceil(down) * tile.rows + 16).saturating_mul(panels.div_ceil(across) * tile.cols() + 8)
        };
        let [down, across] = grids.filter(|&[_, across]| across > 0).min_by_key(time).unwrap_or_default();
        Self { rows, cols, tile, down, across }
    }

    fn count(&self) -> usize {
        self.down * self.across
    }

    fn part(&self, index: usize) -> [Range<usize>; 2] {
        let share = |whole: &Range<usize>, unit, count, index| {
            let share = share_of(whole.len(), unit, count, index);
            whole.start + share.start..whole.start + share.end
        };
        [
            share(&self.rows, self.tile.rows, self.down, index / self.across),
            share(&self.cols, self.tile.cols(), self.across, index % self.across),
        ]
    }
}

/// Cuts `0..length` into `count` nearly equal shares of whole `unit`s, and returns the share at `index`.
fn share_of(length: usize, unit: usize, count: usize, index: usize) -> Range<usize> {
    let units = length.div_ceil(unit);
    let start = |index: usize| ((units / count * index + index.min(units % count)) * unit).min(length);
    start(index)..start(index + 1)
}
