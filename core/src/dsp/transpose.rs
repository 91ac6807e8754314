//! The transpose walks four rows of the source at once, so that each step stores four neighbours.

use super::raw::{Cursor, keep_rolled, unrolled};

const STRIP_ROWS: usize = 4;

/// # Safety
/// `rows × cols` entries are readable at `source`, and `cols × rows` others are writable at `target`. Neither
/// count is 0.
pub unsafe fn transpose<T: Copy>(source: Cursor<T>, target: Cursor<T>, rows: usize, cols: usize) {
    if rows < STRIP_ROWS {
        // SAFETY: the matrix has from one to three rows, and each arm handles exactly that many.
        return unsafe {
            match rows {
                1 => single_row(source, target, cols),
                2 => strip::<T, 2>(source, target, cols),
                _ => strip::<T, 3>(source, target, cols),
            }
        };
    }
    // Entries of 16 bits are moved in pairs of columns, so an odd column is moved by itself.
    let odd_cols = usize::from(cfg!(cortex_m_dsp) && size_of::<T>() == 2) & cols;
    let cols = cols - odd_cols;
    for row in 0..rows * odd_cols {
        keep_rolled();
        // SAFETY: these are the last column of the source and the last row of the target.
        unsafe { target.write(cols, row, source.read(row, cols)) };
    }
    if cols == 0 {
        return;
    }
    // The last strip may overlap the one before, which costs less than a narrower strip would.
    let mut rows_left = rows;
    while rows_left > 0 {
        rows_left = rows_left.saturating_sub(STRIP_ROWS);
        // SAFETY: the strip ends at or before the last row.
        unsafe { full_strip(source.at(rows_left, 0), target.at(0, rows_left), cols) };
    }
}

/// A row that becomes a dense column is only copied, so where loads need no alignment it moves eight bytes at a time.
///
/// # Safety
/// As for [`transpose`], with one row.
#[inline(never)]
unsafe fn single_row<T: Copy>(source: Cursor<T>, target: Cursor<T>, cols: usize) {
    // SAFETY: the steps move whole entries, and the strip has those that are left.
    unsafe {
        let done = match size_of::<T>() {
            #[cfg(cortex_m_dsp)]
            size @ (1 | 2 | 4) if target.stride == 1 && cols >= 8 / size => {
                thumb::copy(source, target, cols / (8 / size));
                cols - cols % (8 / size)
            }
            _ => 0,
        };
        strip::<T, 1>(source.at(0, done), target.at(done, 0), cols - done);
    }
}

/// # Safety
/// As for [`transpose`], with four rows. If the entries have two bytes and there are DSP instructions, `cols` must be even.
#[inline(always)]
unsafe fn full_strip<T: Copy>(source: Cursor<T>, target: Cursor<T>, cols: usize) {
    // SAFETY: the strip has four rows, and each arm checks the entry size that its loop needs.
    unsafe {
        match (size_of::<T>(), align_of::<T>()) {
            #[cfg(cortex_m_dsp)]
            (4, 4) => thumb::words(source, target, cols),
            #[cfg(cortex_m_dsp)]
            (2, _) => thumb::halfwords(source, target, cols / 2),
            _ => strip::<T, STRIP_ROWS>(source, target, cols),
        }
    }
}

/// # Safety
/// As for [`transpose`], with `ROWS` rows.
#[inline(always)]
unsafe fn strip<T: Copy, const ROWS: usize>(source: Cursor<T>, target: Cursor<T>, cols: usize) {
    for col in 0..cols {
        keep_rolled();
        // SAFETY: `row` is below `ROWS` and `col` is below `cols`, so both entries exist.
        unsafe {
            let mut column = [source.read(0, col); ROWS];
            unrolled!(ROWS, |row| column[row] = source.read(row, col));
            unrolled!(ROWS, |row| target.write(col, row, column[row]));
        }
    }
}

#[cfg(cortex_m_dsp)]
mod thumb {
    use super::Cursor;

    /// Runs the lines with `{row0}` to `{row3}` at the rows of `$source`, and r0 to r4 free.
    macro_rules! over_four_rows {
        ($source:ident, $target:ident, $count:ident, $($line:expr),+ $(,)?) => {
            core::arch::asm!(
                $($line,)+
                row0 = inout(reg) $source.start => _,
                row1 = inout(reg) $source.at(1, 0).start => _,
                row2 = inout(reg) $source.at(2, 0).start => _,
                row3 = inout(reg) $source.at(3, 0).start => _,
                target = inout(reg) $target.start => _,
                stride = in(reg) $target.stride_in_bytes(),
                count = inout(reg) $count => _,
                out("r0") _, out("r1") _, out("r2") _, out("r3") _, out("r4") _,
                options(nostack),
            )
        };
    }

    /// # Safety
    /// There must be at least one step, and eight bytes for each must be readable at `source` and writable at `target`.
    #[inline(always)]
    pub unsafe fn copy<T>(source: Cursor<T>, target: Cursor<T>, steps: usize) {
        // SAFETY: the loop moves just those bytes. `ldr` and `str` need no alignment on these targets.
        unsafe {
            core::arch::asm!(
                "2:",
                "ldr {second}, [{source}, #4]",
                "ldr {first}, [{source}], #8",
                "str {second}, [{target}, #4]",
                "str {first}, [{target}], #8",
                "subs {steps}, #1",
                "bne 2b",
                source = inout(reg) source.start => _,
                target = inout(reg) target.start => _,
                steps = inout(reg) steps => _,
                first = out(reg) _,
                second = out(reg) _,
                options(nostack),
            );
        }
    }

    macro_rules! load_column {
        () => {
            "ldr r0, [{row0}], #4\n ldr r1, [{row1}], #4\n ldr r2, [{row2}], #4\n ldr r3, [{row3}], #4"
        };
    }

    /// # Safety
    /// As for `full_strip`, and an entry is an aligned word.
    #[inline(always)]
    pub unsafe fn words<T: Copy>(source: Cursor<T>, target: Cursor<T>, cols: usize) {
        // SAFETY: the loop moves `cols` columns of four entries.
        unsafe {
            over_four_rows!(
                source,
                target,
                cols,
                // Each iteration moves two columns. If the count is odd, the first iteration starts half way.
                "adds {count}, #1",
                "lsrs {count}, {count}, #1",
                "bcc 3f",
                "2:",
                load_column!(),
                "stm {target}, {{r0-r3}}",
                "add {target}, {stride}",
                "3:",
                load_column!(),
                "stm {target}, {{r0-r3}}",
                "add {target}, {stride}",
                "subs {count}, #1",
                "bne 2b",
            );
        }
    }

    /// # Safety
    /// As for `full_strip` with `2 * pairs` columns, and an entry has two bytes.
    #[inline(always)]
    pub unsafe fn halfwords<T: Copy>(source: Cursor<T>, target: Cursor<T>, pairs: usize) {
        // SAFETY: the loop moves `pairs` pairs of columns. `ldr` and `str` need no alignment on these targets.
        unsafe {
            over_four_rows!(
                source,
                target,
                pairs,
                "2:",
                load_column!(),
                "pkhbt r4, r0, r1, lsl #16",
                "str r4, [{target}]",
                "pkhbt r4, r2, r3, lsl #16",
                "str r4, [{target}, #4]",
                "add {target}, {stride}",
                "pkhtb r4, r1, r0, asr #16",
                "str r4, [{target}]",
                "pkhtb r4, r3, r2, asr #16",
                "str r4, [{target}, #4]",
                "add {target}, {stride}",
                "subs {count}, #1",
                "bne 2b",
            );
        }
    }
}
