//! Packs a complex B so that the real kernel computes the complex product.
//!
//! A and C are read as real matrices with twice the columns, and each entry of B becomes a block of 2 × 2:
//!
//! ```text
//!                     ┌                ┐
//! [ a.re  a.im ]  ×   │  b.re    b.im  │  =  [ (a·b).re  (a·b).im ]
//!                     │ −b.im    b.re  │
//!                     └                ┘
//! ```
//!
//! This is Van Zee's 1m method (SIAM Journal on Scientific Computing 42(5), 2020). It wastes no multiplication.

use super::pack::Panels;
use crate::arch::{Scalar, Vector};
use crate::view::raw::{RawMatrix, pieces};

/// The factors that make a block from an entry. They take care of conjugation, and of an `alpha` that isn't real.
#[derive(Clone, Copy, Debug)]
pub struct Expansion<T> {
    /// The block's first row is the entry times `direct`, plus the entry with its parts exchanged times `crossed`.
    pub(crate) direct: [T; 2],
    pub(crate) crossed: Option<[T; 2]>,
    /// The second row is the first with its parts exchanged, times this.
    pub(crate) second: [T; 2],
    /// The number of real columns in a panel, which is a whole number of vectors.
    pub(crate) width: usize,
}

/// Writes two rows of the panels for each row of `from`, whose entries are a real and an imaginary part.
///
/// # Safety
///
/// The processor must support `V`, `from` must be readable, and `to` must have room for whole panels.
pub(crate) unsafe fn expand<V: Vector>(
    expansion: &Expansion<V::Element>,
    from: RawMatrix<[V::Element; 2]>,
    to: Panels<V::Element>,
) {
    // SAFETY: only entries of `from` are read, and every store stays within a whole panel.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let &Expansion { direct, crossed, second, width } = expansion;
                let (direct, second) = (load_pairs::<V>(|_| direct), load_pairs::<V>(|_| second));
                let is_crossed = crossed.is_some();
                let crossed = load_pairs::<V>(|_| crossed.unwrap_or(expansion.direct));
                // A few rows go together, so that the source is read in a few long runs. Dense columns are such runs.
                for rows in pieces(from.rows, if from.has_dense_rows() { 8 } else { 64 }) {
                    for (index, panel_cols) in pieces(from.cols, width / 2).enumerate() {
                        for cols in pieces(panel_cols.len(), V::LANES / 2) {
                            let mut source = from.at(rows.start, panel_cols.start + cols.start);
                            let mut target = to.skip(index, 2 * rows.start).origin.wrapping_add(2 * cols.start);
                            macro_rules! expand_rows {
                                ($entries:expr) => {
                                    for _ in rows.clone() {
                                        let entries: V = $entries;
                                        let mut first = entries.mul(direct);
                                        if is_crossed {
                                            first = entries.swap_pairs().mul_add(crossed, first);
                                        }
                                        first.store(target);
                                        first.swap_pairs().mul(second).store(target.wrapping_add(width));
                                        source = source.wrapping_offset(from.row_stride);
                                        target = target.wrapping_add(2 * width);
                                    }
                                };
                            }
                            // Lanes past the last column repeat it, which raises no exception that it doesn't raise itself.
                            let offset = |col: usize| col.min(cols.len() - 1) as isize * from.col_stride;
                            if from.has_dense_rows() && cols.len() == V::LANES / 2 {
                                expand_rows!(V::load(source.cast()));
                            } else {
                                expand_rows!(load_pairs(|col| source.wrapping_offset(offset(col)).read()));
                            }
                        }
                    }
                }
            },
        )
    }
}

/// The vector that has `pair(0)`, `pair(1)` and so on side by side.
///
/// # Safety
///
/// The processor must support `V`.
#[inline(always)]
unsafe fn load_pairs<V: Vector>(pair: impl Fn(usize) -> [V::Element; 2]) -> V {
    // No vector has more than 8 pairs.
    let mut pairs = [[V::Element::ZERO; 2]; 8];
    for (index, slot) in pairs.iter_mut().enumerate().take(V::LANES / 2) {
        *slot = pair(index);
    }
    // SAFETY: the array is at least a vector long.
    unsafe { V::load(pairs.as_ptr().cast()) }
}
