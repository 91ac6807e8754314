//! Divides C into rectangles for threads. The k-loop is never divided, so the division can't change the result.

use core::ops::Range;

use super::engine::Engine;
use super::threads;
use crate::arch::Scalar;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::plan::schedule::Tile;

/// The least work that pays for waking a thread, in vector multiply-adds. It takes about 80 µs.
const WORK_PER_THREAD: usize = 500_000;

/// Calls `run` on parts that cover the product once, on as many threads as are worth it.
#[inline]
pub(super) fn for_each_part<T: Scalar>(
    engine: &Engine,
    product: &Product<T>,
    kernels: &Kernels<T>,
    run: impl Fn(&Product<T>) + Send + Sync + 'static,
) {
    let shape = product.shape();
    let tile = Tile::fitting(kernels, shape.rows, shape.cols);
    let worthwhile = work(shape, tile) / WORK_PER_THREAD;
    let threads = if worthwhile < 2 { 1 } else { worthwhile.min(engine.threads()) };
    if threads == 1 {
        return run(product);
    }
    // Threads start late, and cores differ in speed. So once each has had a large part, small ones even out the finish.
    let [head, tail] = cut_tail(product, tile);
    let [head, tail] = [Grid::new(head, tile, threads), Grid::new(tail, tile, 2 * threads)];
    threads::share(head.count() + tail.count(), threads, move |task| {
        run(&task.checked_sub(head.count()).map_or_else(|| head.part(task), |task| tail.part(task)));
    });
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

/// Estimates the vector multiply-adds. A thin product is limited by memory, so it counts as at least 4 × 4.
fn work(Shape { rows, inner, cols }: Shape, tile: Tile) -> usize {
    rows.max(4).saturating_mul(cols.max(4)).saturating_mul(inner) / tile.lanes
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
