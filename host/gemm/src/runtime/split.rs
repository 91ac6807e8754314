//! Divides work among threads: a copy or a product's C into rectangles, which can't change the result, or a long k into
//! the pieces that one thread would sum too.

use core::ops::Range;

use super::engine::Engine;
use super::scratch::with_partial_sums;
use crate::arch::{Scalar, line_length};
use crate::driver::gemm;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::{HasKernels, Kernels};
use crate::plan::division::effective_area;
use crate::plan::schedule::Tile;
use crate::tuning::Tuning;
use crate::view::raw::RawMatrix;

/// Work that is cheap to divide is cut into this many tasks for each thread, so that the threads finish together.
const TASKS_PER_THREAD: usize = 4;

/// The number of threads that a product of this shape is worth.
#[inline]
pub(crate) fn threads_for<T>(engine: &Engine, shape: Shape, kernels: &Kernels<T>) -> usize {
    let limits = &kernels.tuning.threads;
    let work = effective_area(&kernels.tuning, shape).saturating_mul(shape.inner) >> kernels.lanes.trailing_zeros();
    let pays = work >= limits.least_shared_work || (work >= limits.least_work_in_burst && is_in_burst(engine));
    if pays { (work / limits.work_per_thread).max(2).min(engine.threads()) } else { 1 }
}

/// Whether calls that could be shared follow one another so closely that a worker stays at hand between them.
pub fn is_in_burst(_engine: &Engine) -> bool {
    #[cfg(feature = "rayon")]
    return _engine.may_use_threads() && super::linger::is_in_burst();
    #[cfg(not(feature = "rayon"))]
    false
}

/// Calls `run` once with each number below `count`, on up to `threads` threads, which the engine must have.
pub fn share_tasks(count: usize, threads: usize, run: impl Fn(usize) + Send + Sync + 'static) {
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
    let count = length.div_ceil(unit).min(TASKS_PER_THREAD * threads);
    share_tasks(count, threads, move |task| run(share_of(length, unit, count, task)));
}

/// Calls `run` on the rows and columns of rectangles that cover C once.
#[inline]
pub(crate) fn for_each_rectangle(
    tuning: &Tuning,
    threads: usize,
    Shape { rows, inner, cols }: Shape,
    tile: Tile,
    run: impl Fn(Range<usize>, Range<usize>) + Send + Sync + 'static,
) {
    if threads == 1 {
        return run(0..rows, 0..cols);
    }
    // Threads start late, and cores differ in speed. So once each has had a large part, small ones even out the finish.
    // Those are the end of the longer side. A single row of tiles stays whole, as it needs long rows of B.
    let has_tail = rows.saturating_mul(cols).saturating_mul(inner) >= tuning.threads.least_work_with_tail;
    let tail = |length| if has_tail { tuning.threads.tail_share.of(length) } else { 0 };
    let cut = |length: usize, unit| length.min((length - tail(length)).next_multiple_of(unit));
    let grid = |rows, cols, parts| Grid::new(tuning, rows, cols, inner, tile, parts);
    let (head, tail) = if rows > cols {
        let cut = cut(rows, tile.rows);
        (grid(0..cut, 0..cols, threads), grid(cut..rows, 0..cols, 2 * threads))
    } else {
        let cut = if rows > tile.rows { cut(cols, tile.cols()) } else { cols };
        (grid(0..rows, 0..cut, threads), grid(0..rows, cut..cols, 2 * threads))
    };
    share_tasks(head.count() + tail.count(), threads, move |task| {
        let [rows, cols] = task.checked_sub(head.count()).map_or_else(|| head.part(task), |task| tail.part(task));
        run(rows, cols);
    });
}

/// Does as [`gemm::sum_pieces`], on as many threads as are worth it. It does nothing, and returns `None`, if there is no
/// memory for the partial sums.
pub(crate) fn sum_pieces<T: HasKernels>(
    engine: &Engine,
    product: &Product<T>,
    length: usize,
    multiply: impl Fn(&Product<T>) + Copy + Send + Sync + 'static,
    add: impl Fn(RawMatrix<T>, RawMatrix<T>),
) -> Option<()> {
    let (product, shape @ Shape { rows, inner, cols }) = (*product, product.shape());
    let (threads, count) = (threads_for(engine, shape, engine.kernels::<T>()), inner.div_ceil(length));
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
    let count = most.min(TASKS_PER_THREAD * threads).next_multiple_of(threads);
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
    /// The grid of at most `parts` rectangles whose largest takes the least time, if the sums have so many `steps`.
    fn new(tuning: &Tuning, rows: Range<usize>, cols: Range<usize>, steps: usize, tile: Tile, parts: usize) -> Self {
        let (tile_rows, panels) = (rows.len().div_ceil(tile.rows), cols.len().div_ceil(tile.cols()));
        let grids = (1..=parts.min(tile_rows)).map(|down| [down, (parts / down).min(panels)]);
        let shared_line_cols = tuning.threads.shared_line_work.saturating_mul(tile.lanes) / steps.max(1);
        let time = |&[down, across]: &[usize; 2]| {
            let rows = tile_rows.div_ceil(down) * tile.rows + tuning.threads.packing_rows;
            let cols = panels.div_ceil(across) * tile.cols() + tuning.threads.packing_cols;
            rows.saturating_mul(if across > 1 { cols.saturating_add(shared_line_cols) } else { cols })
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
