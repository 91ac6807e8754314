//! Fixed-point entries as 32-bit words, which the DSP instructions multiply.

use super::arithmetic::Arithmetic;
use super::raw::Cursor;

/// A fixed-point entry, of which a word holds one or two.
pub trait Packed: Arithmetic<Sum = i64> {
    const PER_WORD: usize;

    /// Reads the first word of each column. If there is one column, the second word is meaningless.
    ///
    /// # Safety
    /// `PER_WORD × COLS` entries are readable at `b`.
    unsafe fn words<const COLS: usize>(b: Cursor<Self>) -> [u32; 2];
}

impl Packed for i32 {
    const PER_WORD: usize = 1;

    #[inline(always)]
    unsafe fn words<const COLS: usize>(b: Cursor<i32>) -> [u32; 2] {
        // SAFETY: the first row's `COLS` entries are readable.
        unsafe { [b.read(0, 0) as u32, b.read(0, COLS - 1) as u32] }
    }
}

impl Packed for i16 {
    const PER_WORD: usize = 2;

    #[inline(always)]
    unsafe fn words<const COLS: usize>(b: Cursor<i16>) -> [u32; 2] {
        // SAFETY: two rows of `COLS` entries are readable, and a pair of entries is read without assuming alignment.
        let (upper, lower) = unsafe {
            match COLS {
                1 => (u32::from(b.read(0, 0) as u16), u32::from(b.read(1, 0) as u16)),
                _ => (b.start.cast::<u32>().read_unaligned(), b.at(1, 0).start.cast::<u32>().read_unaligned()),
            }
        };
        [(upper & 0xffff) | (lower << 16), (upper >> 16) | (lower & 0xffff_0000)]
    }
}
