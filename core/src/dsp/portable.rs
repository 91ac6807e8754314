//! The loops in plain Rust, for every target that has nothing better.

use super::arithmetic::Arithmetic;
use super::raw::{Cursor, Product, keep_rolled, unrolled};

/// The accumulators of a tile of C.
pub type Sums<T, const ROWS: usize, const COLS: usize> = [[<T as Arithmetic>::Sum; COLS]; ROWS];

/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`.
#[cfg(not(all(cortex_m_dsp, cortex_m_fpu)))]
pub unsafe fn multiply<T: Arithmetic>(&product: &Product<T>, rows: usize, cols: usize) {
    use super::raw::in_pieces;

    in_pieces!(cols, [2, 1], |col, COLS| {
        // SAFETY: the pieces lie within `rows` and `cols`.
        in_pieces!(rows, [2, 1], |row, ROWS| unsafe { tile::<T, ROWS, COLS>(product.at(row, col)) })
    });
}

/// The longest sum of [`by_entries`].
#[cfg(cortex_m_dsp)]
pub const SHORT_SUM: usize = if cfg!(feature = "small") { 4 } else { 3 };

/// The plainest loops, which have nothing to set up. That makes them the fastest for a tiny product.
///
/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`, and its `inner` at most [`SHORT_SUM`].
#[cfg(cortex_m_dsp)]
#[inline(never)]
pub unsafe fn by_entries<T: Arithmetic>(&product: &Product<T>, rows: usize, cols: usize) {
    for row in 0..rows {
        for col in 0..cols {
            keep_rolled();
            let (entry, mut sum) = (product.at(row, col), [[T::EMPTY]]);
            // SAFETY: the entry lies within `rows` and `cols`, and `inner` is positive.
            unsafe {
                unrolled!(SHORT_SUM, |k| if k == 0 || k < super::raw::opaque(entry.inner) {
                    add_step(&mut sum, entry, k);
                });
                store(sum, entry.c);
            }
        }
    }
}

/// # Safety
/// The tile is valid for `ROWS` and `COLS`.
#[cfg(not(all(cortex_m_dsp, cortex_m_fpu)))]
#[inline(always)]
unsafe fn tile<T: Arithmetic, const ROWS: usize, const COLS: usize>(tile: Product<T>) {
    let mut sums = [[T::EMPTY; COLS]; ROWS];
    // SAFETY: `k` stays below `inner`, and the tile's block of C is writable.
    unsafe {
        for k in 0..tile.inner {
            keep_rolled();
            add_step(&mut sums, tile, k);
        }
        store(sums, tile.c);
    }
}

/// Adds the products of column `k` of A and row `k` of B.
///
/// # Safety
/// The tile is valid for `ROWS` and `COLS`, and `k` is below its `inner`.
#[inline(always)]
pub unsafe fn add_step<T: Arithmetic, const ROWS: usize, const COLS: usize>(
    sums: &mut Sums<T, ROWS, COLS>,
    tile: Product<T>,
    k: usize,
) {
    unrolled!(ROWS, |row| unrolled!(COLS, |col| {
        // SAFETY: `row`, `col` and `k` lie within the valid tile.
        sums[row][col] = unsafe { T::add_product(sums[row][col], tile.a.read(row, k), tile.b.read(k, col)) }
    }));
}

/// # Safety
/// `ROWS × COLS` entries are writable at `c`.
#[inline(always)]
pub unsafe fn store<T: Arithmetic, const ROWS: usize, const COLS: usize>(sums: Sums<T, ROWS, COLS>, c: Cursor<T>) {
    // SAFETY: only those `ROWS × COLS` entries are written.
    unsafe { unrolled!(ROWS, |row| unrolled!(COLS, |col| c.write(row, col, T::finish(sums[row][col])))) };
}

/// # Safety
/// `rows × cols` entries are writable at `c`.
#[cold]
pub unsafe fn clear<T: Copy + Default>(c: Cursor<T>, rows: usize, cols: usize) {
    for row in 0..rows {
        for col in 0..cols {
            keep_rolled();
            // SAFETY: this is one of those `rows × cols` entries.
            unsafe { c.write(row, col, T::default()) };
        }
    }
}
