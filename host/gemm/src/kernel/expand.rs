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
use crate::arch::{Padding, Vector};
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

/// Writes two rows of the panels for each row of `from`, which has the parts of the entries side by side.
///
/// # Safety
///
/// The processor must support `V`, `from` must be readable and have dense rows, and `to` must have room for whole panels.
/// `from` may be the even rows of `to`.
pub(crate) unsafe fn expand<V: Vector>(
    expansion: &Expansion<V::Element>,
    from: RawMatrix<V::Element>,
    to: Panels<V::Element>,
) {
    // SAFETY: the mask keeps the last loads within `from`, and every store stays within a whole panel.
    unsafe {
        V::enabled(
            #[inline(always)]
            move || {
                let &Expansion { direct, crossed, second, width } = expansion;
                // No vector has more than 8 pairs.
                let (direct, second) = (V::load([direct; 8].as_ptr().cast()), V::load([second; 8].as_ptr().cast()));
                let is_crossed = crossed.is_some();
                let crossed = V::load([crossed.unwrap_or(expansion.direct); 8].as_ptr().cast());
                // A few rows go together, so that the source is read in a few long runs.
                for rows in pieces(from.rows, 8) {
                    for (index, panel_cols) in pieces(from.cols, width).enumerate() {
                        for cols in pieces(panel_cols.len(), V::LANES) {
                            let mask = V::mask(cols.len());
                            let mut source = from.at(rows.start, 0).wrapping_add(panel_cols.start + cols.start);
                            let mut target = to.skip(index, 2 * rows.start).origin.wrapping_add(cols.start);
                            for _ in rows.clone() {
                                let entries = if cols.len() == V::LANES {
                                    V::load(source)
                                } else {
                                    V::load_masked(source, mask, Padding::Nan)
                                };
                                let mut first = entries.mul(direct);
                                if is_crossed {
                                    first = entries.swap_pairs().mul_add(crossed, first);
                                }
                                first.store(target);
                                first.swap_pairs().mul(second).store(target.wrapping_add(width));
                                (source, target) =
                                    (source.wrapping_offset(from.row_stride), target.wrapping_add(2 * width));
                            }
                        }
                    }
                }
            },
        )
    }
}
