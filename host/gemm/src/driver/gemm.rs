//! Runs a planned product on one thread.
//!
//! A blocked product is this loop nest. MC, KC and NC are the [block sizes](crate::BlockSizes), and MR × NR is the
//! register tile.
//!
//! ```text
//! for each NC columns of B and C                                   ┐
//!     for each KC steps of k                                       │
//!         pack the KC × NC block of B into panels of NR columns    │ multiply_blocks: B's block stays in L2 or L3
//!         for each MC rows of A and C                              │
//!             pack the MC × KC block of A, if its strides need it  ┘
//!             for each MR rows                                     ─ multiply_tile_rows: MR × KC of A stays in L1
//!                 for each NR columns                              ┐
//!                     for each k in KC                             │ kernel::tile: MR × NR of C stays in registers
//!                         tile += column k of A × row k of B       │
//!                     C = alpha·tile + beta·C                      ┘
//! ```
//!
//! `beta` applies only to the first block of k, and later blocks add to C. Unlike in BLIS, A is usually read where it
//! is, because the kernel broadcasts single entries of A and so doesn't need them side by side.

use crate::arch::Scalar;
use crate::kernel::copy::along_rows;
use crate::kernel::lookahead::Lookahead;
use crate::kernel::pack::Panels;
use crate::kernel::product::Product;
use crate::kernel::table::Kernels;
use crate::kernel::tile::{K_UNROLL, TileRow};
use crate::plan::schedule::{Block, Prefetch, Schedule, Source, Tile};
use crate::plan::{Buffers, Path};
use crate::view::raw::{RawMatrix, pieces};

/// Computes `product` along `path`.
///
/// # Safety
///
/// The processor must support `kernels`. The product must be valid, and must be the one that `path` was planned for
/// or a part of it. Each buffer must be writable for the length that [`Path::buffer_lengths`] gives.
pub(crate) unsafe fn run<T: Scalar>(kernels: &Kernels<T>, path: Path, product: &Product<T>, buffers: Buffers<*mut T>) {
    // SAFETY: the planner chooses a path only if the operands have the layout that it needs.
    unsafe {
        match path {
            Path::Small => multiply_small(kernels, *product),
            Path::Dots { chunk } => multiply_by_dots(kernels, chunk, product, buffers.b),
            Path::Axpys { chunk } => {
                pieces(product.c.cols, chunk).for_each(|cols| (kernels.axpys)(&product.part(0..1, cols)))
            }
            Path::Blocked(schedule) => multiply_blocks(kernels, schedule, product, buffers),
            Path::BlockedViaDenseC { schedule, side } => {
                multiply_via_dense_c(kernels, schedule, side, product, buffers)
            }
        }
    }
}

/// Runs the kernel on the operands where they are, with no blocking or packing.
///
/// # Safety
///
/// The processor must support `kernels`. The product must be valid and not empty, and B and C must have dense rows.
#[inline(always)]
pub(crate) unsafe fn multiply_small<T: Scalar>(kernels: &Kernels<T>, Product { alpha, a, b, beta, c }: Product<T>) {
    let tile = Tile::fitting(kernels, c.rows, c.cols);
    let b = Panels::in_place(b, tile.cols());
    // SAFETY: the panels are B itself, cut at the tile's width.
    unsafe { multiply_tile_rows(kernels, tile, TileRow { alpha, a, b, beta, c, prefetch_c: false, ahead: None }) }
}

/// The loops over cache blocks.
///
/// # Safety
///
/// As for [`run`], and C must have dense rows.
unsafe fn multiply_blocks<T: Scalar>(
    kernels: &Kernels<T>,
    schedule: Schedule,
    product: &Product<T>,
    buffers: Buffers<*mut T>,
) {
    let Schedule { tile, prefetch_c, .. } = schedule;
    let part = |block: &Block| product.k_range(block.inner.clone()).part(block.rows.clone(), block.cols.clone());
    let mut blocks = schedule.blocks(product.shape()).peekable();
    while let Some(block) = blocks.next() {
        let Product { alpha, mut a, b, beta, c } = part(&block);
        let ahead = blocks.peek().and_then(|next| look_ahead(schedule, &block, part(next)));
        let panels = match schedule.b {
            Source::InPlace => Panels::in_place(b, tile.cols()),
            Source::Packed => Panels::packed(buffers.b, b.rows, tile.cols()),
        };
        // SAFETY: a block lies within the operands and fits the buffers, which are filled before they are read.
        unsafe {
            if schedule.b == Source::Packed && block.rows.start == 0 {
                pack_b(kernels, tile, b, panels);
            }
            if schedule.a == Source::Packed {
                let packed = RawMatrix::row_major(buffers.a, a.rows, a.cols, schedule.packed_a_stride::<T>());
                (kernels.copy_block)(a, packed);
                a = packed;
            }
            multiply_tile_rows(kernels, tile, TileRow { alpha, a, b: panels, beta, c, prefetch_c, ahead });
        }
    }
}

/// Prepares to prefetch an operand of `next`, at a pace that finishes when `block` has been multiplied.
fn look_ahead<T: Scalar>(
    Schedule { tile, prefetch, .. }: Schedule,
    block: &Block,
    next: Product<T>,
) -> Option<Lookahead> {
    let operand = match prefetch {
        Prefetch::Nothing => return None,
        Prefetch::NextA => next.a,
        Prefetch::NextB => next.b,
    };
    let tiles = block.rows.len().div_ceil(tile.rows) * block.cols.len().div_ceil(tile.cols());
    Some(Lookahead::new(operand)?.spread_over(tiles * (block.inner.len() / K_UNROLL)))
}

/// Computes all the rows of a block, MR rows at a time.
///
/// # Safety
///
/// The processor must support `kernels`, and `block` must be a valid product whose panels are as wide as `tile`.
#[inline(always)]
unsafe fn multiply_tile_rows<T: Scalar>(kernels: &Kernels<T>, tile: Tile, mut block: TileRow<T>) {
    let (a, b, c, by_height) = (block.a, block.b, block.c, kernels.widths[tile.vectors - 1].by_height);
    for rows in tile.row_ranges(c.rows) {
        (block.a.origin, block.b.origin, block.c.origin) = (a.at(rows.start, 0), b.origin, c.at(rows.start, 0));
        block.c.cols = c.cols;
        // SAFETY: this kernel computes exactly `rows.len()` rows, from the origins that were just set.
        unsafe { by_height[rows.len() - 1](&mut block) }
    }
}

/// Copies a block of B into panels.
///
/// # Safety
///
/// The processor must support `kernels`, `b` must be readable, and `panels` must have room for it in whole panels.
unsafe fn pack_b<T: Scalar>(kernels: &Kernels<T>, tile: Tile, b: RawMatrix<T>, panels: Panels<T>) {
    // SAFETY: each panel receives the columns of B that belong to it.
    unsafe {
        if b.has_dense_rows() {
            return (kernels.widths[tile.vectors - 1].pack_rows)(b, panels);
        }
        for (index, cols) in pieces(b.cols, tile.cols()).enumerate() {
            (kernels.copy_block)(b.block(0..b.rows, cols.clone()), panels.panel(index, b.rows, cols.len()));
        }
    }
}

/// The kernel writes only dense rows, so any other C is computed in a buffer, `side` × `side` entries at a time.
///
/// # Safety
///
/// As for [`run`].
unsafe fn multiply_via_dense_c<T: Scalar>(
    kernels: &Kernels<T>,
    schedule: Schedule,
    side: usize,
    product: &Product<T>,
    buffers: Buffers<*mut T>,
) {
    for rows in pieces(product.c.rows, side) {
        for cols in pieces(product.c.cols, side) {
            let part = product.part(rows.clone(), cols);
            let c = RawMatrix::row_major(buffers.c, part.c.rows, part.c.cols, part.c.cols);
            // SAFETY: the part fits C's buffer, which is filled first if `beta` makes the kernel read it.
            unsafe {
                if part.beta != T::ZERO {
                    (kernels.copy_block)(part.c, c);
                }
                multiply_blocks(kernels, schedule, &Product { c, ..part }, buffers);
                (kernels.copy_block)(c, part.c);
            }
        }
    }
}

/// Multiplies a matrix by a column, `chunk` steps of k at a time. A strided column is copied to `buffer` first.
///
/// # Safety
///
/// As for [`run`], with a path of [`Path::Dots`].
unsafe fn multiply_by_dots<T: Scalar>(kernels: &Kernels<T>, chunk: usize, product: &Product<T>, buffer: *mut T) {
    for inner in pieces(product.a.cols, chunk) {
        let mut piece = product.k_range(inner);
        // SAFETY: the piece lies within A and B, and its part of the column fits the buffer.
        unsafe {
            if !product.b.has_dense_cols() {
                let dense = RawMatrix::row_major(buffer, piece.b.rows, 1, 1);
                (kernels.copy_block)(piece.b, dense);
                piece.b = dense;
            }
            (kernels.dots)(&piece);
        }
    }
}

/// Computes `C = beta·C`, which is all that remains of a product when `alpha` or k is zero.
///
/// # Safety
///
/// C must be writable, and readable unless `beta` is zero.
pub(crate) unsafe fn scale<T: Scalar>(beta: T, c: RawMatrix<T>) {
    if beta == T::ONE || c.is_empty() {
        return;
    }
    let (c, _) = along_rows(c, c);
    for row in 0..c.rows {
        for entry in (0..c.cols).map(|col| c.at(row, col)) {
            // SAFETY: this is an entry of C, and it is read only if `beta` is not zero.
            unsafe { entry.write(if beta == T::ZERO { T::ZERO } else { beta * *entry }) }
        }
    }
}
