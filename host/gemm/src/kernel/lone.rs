//! The kernel for a C that is a single register tile. It has nothing to set up, which a tiny product notices.
//!
//! A small tile has too few sums to hide the latency of a multiply-add. So the steps of k are dealt out to several sets of
//! sums, which are added at the end. That order depends on the tile's size, so such a C is never divided among threads.

#![allow(clippy::needless_range_loop, reason = "an index names a register and an address at once")]

use super::tile::{TileRow, Vectors, add_outer_product, bytes, merge};
use crate::arch::{Vector, opaque};

/// The sets of sums together take at most this many registers.
const MOST_SUMS: usize = 12;
const MOST_SETS: usize = 4;
/// Fewer steps than this don't pay for adding the sets up.
const LEAST_DEALT_STEPS: usize = 8;

/// Computes a C of `ROWS` rows, whose columns need `WIDTH` narrow vectors: one or two.
///
/// # Safety
///
/// The processor must support `V`, and `tile` must be a valid product with such a C.
pub(crate) unsafe fn multiply<V: Vector, const ROWS: usize, const WIDTH: usize>(tile: &mut TileRow<V::Element>) {
    // SAFETY: a full vector is as wide as two that are really narrower.
    unsafe {
        if const { V::HAS_NARROW && WIDTH == 2 } {
            multiply_in::<V, ROWS, 1>(tile)
        } else {
            multiply_in::<V::Narrow, ROWS, WIDTH>(tile)
        }
    }
}

/// # Safety
///
/// As for [`multiply`], with columns that need `VECTORS` vectors of `V`.
#[inline(always)]
unsafe fn multiply_in<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &TileRow<V::Element>) {
    // SAFETY: the vectors cover exactly the columns of B and C, and the loops take `a.cols` steps between them.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let (a_stride, b_stride) = (bytes::<V>(tile.a.row_stride), bytes::<V>(tile.b.row_stride));
                let (last_col, mask) =
                    if VECTORS == 1 { (0, Some(V::mask(tile.c.cols))) } else { (tile.c.cols - V::LANES, None) };
                let (mut a, mut b) = (tile.a.origin, Vectors::<V, VECTORS>::new(tile.b.origin, last_col));
                let (mut sums, mut k_left) = ([[[V::zero(); VECTORS]; ROWS]; MOST_SETS], tile.a.cols);
                macro_rules! step {
                    ($set:expr) => {
                        add_outer_product(&mut sums[$set], a, a_stride, b.load(mask));
                        (a, b) = (opaque(a.wrapping_offset(tile.a.col_stride)), b.below(1, b_stride).opaque());
                    };
                }
                let sets = (MOST_SUMS / (ROWS * VECTORS)).min(MOST_SETS);
                if sets > 1 && k_left >= LEAST_DEALT_STEPS {
                    while k_left >= sets {
                        for set in 0..sets {
                            step!(set);
                        }
                        k_left -= sets;
                    }
                    for set in 1..sets {
                        for index in 0..ROWS * VECTORS {
                            let (i, j) = (index / VECTORS, index % VECTORS);
                            sums[0][i][j] = sums[0][i][j].add(sums[set][i][j]);
                        }
                    }
                }
                for _ in 0..k_left {
                    step!(0);
                }
                merge(sums[0], tile, tile.c.origin, b, last_col, mask);
            },
        )
    }
}
