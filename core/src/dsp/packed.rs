//! The fixed-point products on a Cortex-M with the DSP instructions.
//!
//! Both work on 32-bit *words* along the inner dimension. A word is one Q31 entry or two Q15 entries, and one
//! instruction multiplies two words and adds the result. A row of A already is a sequence of such words. Two columns of
//! B are packed into a panel on the stack to get the same form, which also frees enough registers for a 2×2 tile of
//! 64-bit sums.

use core::{arch::asm, mem::MaybeUninit};

use super::portable::{self, add_step, store};
use super::raw::{Cursor, Product, in_pieces, keep_rolled, unrolled};
use super::single_row;
use super::words::Packed;

/// Words of each column that the panel holds.
const PANEL_WORDS: usize = 64;
/// If the columns are longer than the panel, this many rows keep their sums while the panel is refilled.
const BLOCK_ROWS: usize = 16;

type Room<const COLS: usize> = [MaybeUninit<[u32; COLS]>; PANEL_WORDS];

/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`.
#[inline]
pub unsafe fn multiply<T: Packed>(product: &Product<T>, rows: usize, cols: usize) {
    // SAFETY: the product is valid, the pieces lie within `cols`, and the last branch has at least one word.
    unsafe {
        if product.inner <= portable::SHORT_SUM && rows <= portable::SHORT_SUM {
            portable::by_entries(product, rows, cols);
        } else if cfg!(feature = "small") || rows == 1 || product.inner < T::PER_WORD {
            single_row::multiply(product, rows, cols);
        } else {
            in_pieces!(cols, [2, 1], |col, COLS| strip::<T, COLS>(product, rows, col));
        }
    }
}

/// Computes `COLS` columns of C, from column `col` on.
///
/// # Safety
/// The product is valid for `rows` and those columns, and has at least one word.
#[inline(never)]
unsafe fn strip<T: Packed, const COLS: usize>(product: &Product<T>, rows: usize, col: usize) {
    let (strip, words) = (product.at(0, col), product.inner / T::PER_WORD);
    let mut room = [MaybeUninit::uninit(); PANEL_WORDS];
    if words > PANEL_WORDS {
        // SAFETY: `long_strip` has the same contract as this function.
        return unsafe { long_strip::<T, COLS>(product, rows, col, &mut room) };
    }
    // SAFETY: the panel takes the strip's words, and the pieces lie within `rows`.
    unsafe {
        let panel = pack::<T, COLS>(&mut room, strip.b, words);
        in_pieces!(rows, [2, 1], |row, ROWS| {
            let tile = strip.at(row, 0);
            finish(add_panel([[T::EMPTY; COLS]; ROWS], tile.a, panel), tile);
        });
    }
}

/// Does the work of [`strip`] a block of rows at a time, refilling the panel along B's columns.
///
/// # Safety
/// As for [`strip`].
#[inline(never)]
unsafe fn long_strip<T: Packed, const COLS: usize>(
    product: &Product<T>,
    rows: usize,
    col: usize,
    room: &mut Room<COLS>,
) {
    let words = product.inner / T::PER_WORD;
    for first_row in (0..rows).step_by(BLOCK_ROWS) {
        let (block, rows) = (product.at(first_row, col), BLOCK_ROWS.min(rows - first_row));
        let mut sums = [[T::EMPTY; COLS]; BLOCK_ROWS];
        for first_word in (0..words).step_by(PANEL_WORDS) {
            let k = first_word * T::PER_WORD;
            // SAFETY: the panel takes words of the strip, and the pieces lie within `rows`, so within `sums` too.
            unsafe {
                let panel = pack::<T, COLS>(room, block.b.at(k, 0), words - first_word);
                in_pieces!(rows, [2, 1], |row, ROWS| {
                    let sums = &mut *sums.as_mut_ptr().add(row).cast::<[[i64; COLS]; ROWS]>();
                    *sums = add_panel(*sums, block.a.at(row, k), panel);
                });
            }
        }
        for (row, &sums) in sums.iter().take(rows).enumerate() {
            keep_rolled();
            // SAFETY: the row lies within the block.
            unsafe { finish([sums], block.at(row, 0)) };
        }
    }
}

/// Copies the first `words` words of `COLS` columns, or as many as there is room for.
///
/// # Safety
/// `words` words of each of the `COLS` columns must be readable at `b`.
#[inline(always)]
unsafe fn pack<T: Packed, const COLS: usize>(
    room: &mut Room<COLS>,
    mut b: Cursor<T>,
    words: usize,
) -> &[MaybeUninit<[u32; COLS]>] {
    let panel = &mut room[..words.min(PANEL_WORDS)];
    for slot in &mut *panel {
        keep_rolled();
        // SAFETY: the panel has at most `words` slots, so this word is readable.
        let (words, mut columns) = (unsafe { T::words::<COLS>(b) }, [0; COLS]);
        unrolled!(COLS, |col| columns[col] = words[col]);
        slot.write(columns);
        b = b.at(T::PER_WORD, 0);
    }
    panel
}

/// Adds the last entry of an odd inner dimension, which is in no word, and stores the tile.
///
/// # Safety
/// The tile is valid for `ROWS` and `COLS`.
#[inline(always)]
unsafe fn finish<T: Packed, const ROWS: usize, const COLS: usize>(mut sums: [[i64; COLS]; ROWS], tile: Product<T>) {
    // SAFETY: `inner - 1` is a valid step of the tile, and its block of C is writable.
    unsafe {
        if !tile.inner.is_multiple_of(T::PER_WORD) {
            add_step(&mut sums, tile, tile.inner - 1);
        }
        store(sums, tile.c);
    }
}

/// Adds `r6` times register `$b` to the sum in registers `$sum`, if the tile has that column.
macro_rules! multiply_add {
    ($col:literal, $sum:literal, $b:literal) => {
        concat!(
            ".if {COLS} > ",
            $col,
            " && {PER_WORD} == 2\n",
            "smlald ",
            $sum,
            ", r6, ",
            $b,
            "\n",
            ".elseif {COLS} > ",
            $col,
            "\n",
            "smlal ",
            $sum,
            ", r6, ",
            $b,
            "\n",
            ".endif\n",
        )
    };
}

/// Adds the products of the word that lies `$back` words before the panel's cursor. Loads that are neighbours
/// overlap, so they are kept together.
macro_rules! step {
    ($back:literal) => {
        concat!(
            "ldr r7, [r12, #-4 * {COLS} * ",
            $back,
            "]\n",
            ".if {COLS} > 1\n",
            "ldr lr, [r12, #4 - 4 * {COLS} * ",
            $back,
            "]\n",
            ".endif\n",
            "ldr r6, [r10], #4\n",
            multiply_add!(0, "r0, r1", "r7"),
            multiply_add!(1, "r2, r3", "lr"),
            ".if {ROWS} > 1\n",
            "ldr r6, [r11], #4\n",
            multiply_add!(0, "r4, r5", "r7"),
            multiply_add!(1, "r8, r9", "lr"),
            ".endif",
        )
    };
}

/// Adds the products of `ROWS` rows of A with the panel's columns.
///
/// All 14 registers are in use: eight for the sums, r10 and r11 for the rows of A, r12 for the panel, r6 for a word
/// of A, and r7 and lr for words of the panel. The panel's end waits on the stack.
///
/// # Safety
/// The panel is filled and not empty, and as many words are readable in each row at `a`.
#[inline(always)]
unsafe fn add_panel<T: Packed, const ROWS: usize, const COLS: usize>(
    mut sums: [[i64; COLS]; ROWS],
    a: Cursor<T>,
    panel: &[MaybeUninit<[u32; COLS]>],
) -> [[i64; COLS]; ROWS] {
    let mut halves = [[[MaybeUninit::<u32>::uninit(); 2]; 2]; 2];
    unrolled!(ROWS, |row| unrolled!(COLS, |col| {
        halves[row][col] = [MaybeUninit::new(sums[row][col] as u32), MaybeUninit::new((sums[row][col] >> 32) as u32)]
    }));
    let panel = panel.as_ptr_range();
    // SAFETY: the loop reads the panel, and a word of each row for each of the panel's. A Q15 row may start between
    // words, which `ldr` allows on these targets. It restores r6 and r7, which cannot be named as operands.
    unsafe {
        asm!(
            "push {{r6, r7, lr}}",
            // Each iteration makes eight steps. The first jumps part way in, through a table, to handle the remainder.
            "sub r6, lr, r12",
            "ands r6, #7 * 4 * {COLS}",
            "beq 28f",
            "add r12, r6",
            "lsrs r6, #1 + {COLS}",
            "tbb [pc, r6]",
            "20: .byte 0, (21f - 20b) / 2, (22f - 20b) / 2, (23f - 20b) / 2",
            ".byte (24f - 20b) / 2, (25f - 20b) / 2, (26f - 20b) / 2, (27f - 20b) / 2",
            ".p2align 2",
            "28:", "add r12, #8 * 4 * {COLS}", step!(8),
            "27:", step!(7),
            "26:", step!(6),
            "25:", step!(5),
            "24:", step!(4),
            "23:", step!(3),
            "22:", step!(2),
            "21:", step!(1),
            "ldr r6, [sp, #8]",
            "cmp r6, r12",
            "bne 28b",
            "pop {{r6, r7, lr}}",
            ROWS = const ROWS,
            COLS = const COLS,
            PER_WORD = const T::PER_WORD,
            inout("r0") halves[0][0][0], inout("r1") halves[0][0][1],
            inout("r2") halves[0][1][0], inout("r3") halves[0][1][1],
            inout("r4") halves[1][0][0], inout("r5") halves[1][0][1],
            inout("r8") halves[1][1][0], inout("r9") halves[1][1][1],
            inout("r10") a.start => _,
            inout("r11") a.at(1, 0).start => _,
            inout("r12") panel.start => _,
            in("lr") panel.end,
            options(readonly),
        );
    }
    unrolled!(ROWS, |row| unrolled!(COLS, |col| {
        let [low, high] = halves[row][col];
        // SAFETY: the sums within `ROWS × COLS` went in initialised.
        sums[row][col] = unsafe { (i64::from(high.assume_init()) << 32) | i64::from(low.assume_init()) }
    }));
    sums
}
