//! The fixed-point products a row at a time, on a Cortex-M with the DSP instructions. A single row would not repay
//! packing B, so this reads B where it lies.

use core::arch::asm;

use super::portable::{self, add_step, store};
use super::raw::{Product, keep_rolled};
use super::words::Packed;

/// The number of words of A that one iteration of the inner loop handles.
const UNROLLED_WORDS: usize = 4;

/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`.
#[inline(never)]
pub unsafe fn multiply<T: Packed>(product: &Product<T>, rows: usize, cols: usize) {
    for row in 0..rows {
        // SAFETY: the tiles lie within `rows` and `cols`.
        unsafe {
            for pair in 0..cols / 2 {
                two_columns(product.at(row, 2 * pair));
            }
            if cols % 2 == 1 {
                portable::tile::<T, 1, 1>(product.at(row, cols - 1));
            }
        }
    }
}

/// Adds the products of a word of A with two columns of B.
macro_rules! step {
    () => {
        concat!(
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
            ".endif",
        )
    };
}

/// # Safety
/// The tile is valid for one row and two columns.
#[inline(always)]
unsafe fn two_columns<T: Packed>(tile: Product<T>) {
    let iterations = tile.inner / (UNROLLED_WORDS * T::PER_WORD);
    let (mut low, mut high) = ([T::EMPTY as u32; 2], [(T::EMPTY >> 32) as i32; 2]);
    if iterations > 0 {
        // SAFETY: the loop reads the first `iterations * UNROLLED_WORDS` words of the row, and as many entries of the two
        // columns as those hold. `ldr` needs no alignment on these targets.
        unsafe {
            asm!(
                "2:", step!(), step!(), step!(), step!(),
                "subs {iterations}, #1",
                "bne 2b",
                PER_WORD = const T::PER_WORD,
                low0 = inout(reg) low[0], high0 = inout(reg) high[0],
                low1 = inout(reg) low[1], high1 = inout(reg) high[1],
                iterations = inout(reg) iterations => _,
                a = inout(reg) tile.a.start => _,
                b = inout(reg) tile.b.start => _,
                b_stride = in(reg) tile.b.stride_in_bytes(),
                word = out(reg) _, left = out(reg) _, right = out(reg) _, column = out(reg) _,
                options(nostack, readonly),
            );
        }
    }
    let sum = |col: usize| (i64::from(high[col]) << 32) | i64::from(low[col]);
    let mut sums = [[sum(0), sum(1)]];
    // SAFETY: `k` stays below `inner`, and the tile's two entries of C are writable.
    unsafe {
        for k in iterations * UNROLLED_WORDS * T::PER_WORD..tile.inner {
            keep_rolled();
            add_step(&mut sums, tile, k);
        }
        store(sums, tile.c);
    }
}
