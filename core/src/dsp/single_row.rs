//! The fixed-point products a row at a time, on a Cortex-M with the DSP instructions. It reads B where it
//! lies, so it suits a single row, which would not repay packing. The small build uses it for all rows.

use core::{arch::asm, hint::black_box};

use super::portable::{add_step, store};
use super::raw::{Product, keep_rolled, unrolled};
use super::words::Packed;

/// The number of words of A that one iteration of the inner loop handles.
const UNROLLED_WORDS: usize = 4;

/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`.
#[inline(never)]
pub unsafe fn multiply<T: Packed>(product: &Product<T>, rows: usize, cols: usize) {
    if cols == 1 {
        // SAFETY: each tile is one of the `rows` entries.
        return (0..rows).for_each(|row| unsafe { tile::<T, 1>(product.at(row, 0)) });
    }
    for row in 0..rows {
        let mut cols_left = cols;
        while cols_left > 0 {
            // The last pair may overlap the one before.
            cols_left = cols_left.saturating_sub(2);
            // The assembly needs all the registers. Reading the product anew costs less than spilling what is derived from it.
            // SAFETY: the tile lies within `rows` and `cols`.
            unsafe { tile::<T, 2>(black_box(product).at(row, cols_left)) }
        }
    }
}

/// Adds the products of a word of A with two columns of B, or with one that is dense.
macro_rules! step {
    () => {
        concat!(
            ".if {COLS} == 1\n",
            "ldr {left}, [{b}], #4\n",
            "ldr {word}, [{a}], #4\n",
            ".if {PER_WORD} == 2\n",
            "smlald {low0}, {high0}, {word}, {left}\n",
            ".else\n",
            "smlal {low0}, {high0}, {word}, {left}\n",
            ".endif\n",
            ".else\n",
            "ldr {left}, [{b}]\n",
            ".if {PER_WORD} == 2\n",
            "ldr {right}, [{b}, {b_stride}]\n",
            "ldr {word}, [{a}], #4\n",
            "add {b}, {b}, {b_stride}, lsl #1\n",
            // Two rows of two entries become two columns.
            "pkhbt {column}, {left}, {right}, lsl #16\n",
            "smlald {low0}, {high0}, {word}, {column}\n",
            "pkhtb {column}, {right}, {left}, asr #16\n",
            "smlald {low1}, {high1}, {word}, {column}\n",
            ".else\n",
            "ldr {right}, [{b}, #4]\n",
            "ldr {word}, [{a}], #4\n",
            "add {b}, {b_stride}\n",
            "smlal {low0}, {high0}, {word}, {left}\n",
            "smlal {low1}, {high1}, {word}, {right}\n",
            ".endif\n",
            ".endif",
        )
    };
}

/// # Safety
/// The tile is valid for one row and `COLS` columns.
#[inline(always)]
unsafe fn tile<T: Packed, const COLS: usize>(mut tile: Product<T>) {
    let iterations = if COLS == 1 && tile.b.stride != 1 { 0 } else { tile.inner / (UNROLLED_WORDS * T::PER_WORD) };
    let (mut low, mut high) = ([T::EMPTY as u32; 2], [(T::EMPTY >> 32) as i32; 2]);
    if iterations > 0 {
        // SAFETY: the loop reads the first `iterations * UNROLLED_WORDS` words of the row, and as many entries of the
        // columns as those hold. `ldr` needs no alignment on these targets.
        unsafe {
            asm!(
                "2:", step!(), step!(), step!(), step!(),
                "subs {iterations}, #1",
                "bne 2b",
                COLS = const COLS,
                PER_WORD = const T::PER_WORD,
                low0 = inout(reg) low[0], high0 = inout(reg) high[0],
                low1 = inout(reg) low[1], high1 = inout(reg) high[1],
                iterations = inout(reg) iterations => _,
                a = inout(reg) tile.a.start,
                b = inout(reg) tile.b.start,
                b_stride = in(reg) tile.b.stride_in_bytes(),
                word = out(reg) _, left = out(reg) _, right = out(reg) _, column = out(reg) _,
                options(nostack, readonly),
            );
        }
    }
    let mut sums = [[0; COLS]];
    unrolled!(COLS, |col| sums[0][col] = (i64::from(high[col]) << 32) | i64::from(low[col]));
    // SAFETY: there are `inner` steps in all, and the tile's entries of C are writable.
    unsafe {
        for _ in iterations * UNROLLED_WORDS * T::PER_WORD..tile.inner {
            keep_rolled();
            add_step(&mut sums, tile, 0);
            (tile.a, tile.b) = (tile.a.at(0, 1), tile.b.at(1, 0));
        }
        store(sums, tile.c);
    }
}
