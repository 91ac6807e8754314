//! Asks for a small matrix all at once, before a kernel needs it.
//!
//! A kernel that finds its operands in no cache waits for one miss after another, and the first in each page also waits for
//! the page tables. Prefetches overlap all those waits. Where the lines are in a cache, each costs a fraction of a cycle.

use super::product::Product;
use crate::arch::{LINE_BYTES, Scalar, opaque, prefetch_to_l1};
use crate::tuning::Tuning;
use crate::view::raw::RawMatrix;

/// One iteration of the loop prefetches this much.
const GROUP_BYTES: usize = 4 * LINE_BYTES;

/// If C and the sums together are no longer than this, each operand is only a few lines.
const TINY_SIDES_BYTES: usize = 192;

/// Prefetches the start of each operand, which may be empty. The table is looked up only if the product isn't tiny.
#[inline(always)]
pub(crate) fn fetch_first<T: Scalar>(
    product @ Product { a, b, c, .. }: &Product<T>,
    tuning: impl FnOnce() -> &'static Tuning,
) {
    if c.rows.wrapping_add(c.cols).wrapping_add(a.cols) > TINY_SIDES_BYTES / size_of::<T>() {
        return fetch_starts(product, tuning);
    }
    // The product takes a few dozen cycles if it is hot, so this must take next to none. What counts is finding the pages.
    for matrix in [b, a, c] {
        prefetch_to_l1(matrix.origin);
        prefetch_to_l1(matrix.origin.wrapping_add(matrix.rows * matrix.cols).wrapping_sub(1));
    }
}

#[inline(never)]
fn fetch_starts<T: Scalar>(product: &Product<T>, tuning: impl FnOnce() -> &'static Tuning) {
    fetch_operands(product, tuning().fetching.before_planning.bytes());
}

/// Prefetches up to `most_bytes` of each operand of a product.
#[inline(always)]
pub(crate) fn fetch_operands<T: Scalar>(Product { a, b, c, .. }: &Product<T>, most_bytes: usize) {
    fetch(*b, most_bytes);
    fetch(*a, most_bytes);
    fetch(*c, most_bytes);
}

/// Prefetches the first `most_bytes` of a matrix, if its rows or its columns are dense.
#[inline(always)]
pub(crate) fn fetch<T: Copy>(
    RawMatrix { origin, rows, cols, row_stride, col_stride }: RawMatrix<T>,
    most_bytes: usize,
) {
    let (runs, length, stride) = if col_stride == 1 { (rows, cols, row_stride) } else { (cols, rows, col_stride) };
    if stride == length as isize {
        fetch_run(
            origin.cast(),
            (runs.wrapping_mul(length).wrapping_mul(size_of::<T>()).saturating_sub(1)).min(most_bytes),
        );
    } else if row_stride == 1 || col_stride == 1 {
        fetch_runs(origin, runs, length, stride, most_bytes);
    }
}

#[inline(never)]
fn fetch_runs<T>(mut start: *const T, runs: usize, length: usize, stride: isize, mut most_bytes: usize) {
    for _ in 0..runs {
        let last = length.wrapping_mul(size_of::<T>()).saturating_sub(1).min(most_bytes);
        fetch_run(start.cast(), last);
        let Some(left) = most_bytes.checked_sub(last + LINE_BYTES) else { return };
        (start, most_bytes) = (start.wrapping_offset(stride), left);
    }
}

/// Prefetches the lines from `start` to the byte at offset `last`. It never goes past that, where a page might be missing,
/// as the search for one is slow.
#[inline(always)]
fn fetch_run(start: *const u8, last: usize) {
    let end = start.wrapping_add(last);
    prefetch_to_l1(end);
    if last < GROUP_BYTES {
        prefetch_to_l1(start);
        prefetch_to_l1(start.wrapping_add(last / 2));
        return;
    }
    let (mut group, last_group) = (start.cast_mut(), end.wrapping_sub(GROUP_BYTES));
    let fetch_group = |group: *const u8| (0..4).for_each(|line| prefetch_to_l1(group.wrapping_add(line * LINE_BYTES)));
    while group.cast_const() < last_group {
        fetch_group(group);
        group = opaque(group.wrapping_add(GROUP_BYTES));
    }
    fetch_group(last_group);
}
