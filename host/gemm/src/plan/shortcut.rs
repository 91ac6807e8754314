//! Recognises the products that are so small that a full plan would take longer than it could save.
//!
//! Such a product has two candidates, which a rough estimate chooses between:
//!
//! | | B has dense rows | B has dense columns |
//! | --- | --- | --- |
//! | outer products | in place | on a copy of B |
//! | if A has dense rows, dot products | on a copy of B | in place |
//! | if A has dense columns, the transposed product | and C is turned back | and C is turned back |

use super::caches::{entries, stays_in_l1};
use crate::arch::Scalar;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::tuning::{RoughCosts, TINY_BUFFER_BYTES, Tuning};
use crate::view::raw::RawMatrix;

/// No small product has a side this long. Checking that first keeps the estimates from overflowing.
const SIDES_BELOW: usize = 1 << 14;

/// The same for a tiny product, give or take the least length of each side. Both are powers of two, so one test covers all sides.
const TINY_SIDES: usize = 1 << 8;

/// A way straight to a kernel, with no cache blocks, no heap and no threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortcut {
    /// `A·B` adds nothing, so only `C = beta·C` remains.
    ScaleC,
    /// The kernel for small products, on the operands where they are. B and C have dense rows.
    Small,
    /// The same with the kernel for large products, whose tiles are wider.
    InPlace,
    /// A short row times a matrix. B and C have dense rows.
    Row,
    /// Dot products on the operands where they are. A has dense rows, and B has dense columns.
    FewDots,
    /// B is copied to dense columns on the stack, for dot products. A has dense rows.
    ThinB,
    /// B is copied to dense rows on the stack. C has dense rows.
    TinyB,
    /// `Cᵀ` is computed, and transposed in registers or else copied from the stack. A has dense columns, and C has dense rows.
    TinyC,
    /// The transposed product is a [`Shortcut::Row`].
    TransposedRow,
    /// The transposed product is [`Shortcut::Small`].
    TransposedSmall,
}

impl Shortcut {
    /// The shortcut that suits the product, if there is one.
    #[inline(always)]
    pub(super) fn find<T: Scalar>(
        kernels: &Kernels<T>,
        product @ Product { a, b, c, .. }: &Product<T>,
    ) -> Option<Self> {
        let tuning = &kernels.tuning;
        if product.only_scales_c() {
            Some(Self::ScaleC)
        } else if c.rows == 1 && c.cols > 1 && b.has_dense_rows() && c.has_dense_rows() {
            Self::for_row::<T>(tuning, c.cols, a.cols, [Self::Small, Self::Row])
        } else if c.cols == 1 && c.rows > 1 && a.has_dense_cols() && c.has_dense_cols() {
            Self::for_row::<T>(tuning, c.rows, a.cols, [Self::TransposedSmall, Self::TransposedRow])
        } else if !c.has_dense_rows() {
            None
        } else if is_small(tuning, product) {
            Self::cheapest(kernels, product)
        } else {
            is_lone_tile(kernels, product).then_some(Self::Small)
        }
    }

    /// For a row of `cols` entries: the first shortcut if the row fits a register tile, and otherwise the second.
    #[inline(always)]
    fn for_row<T>(tuning: &Tuning, cols: usize, steps: usize, [as_tile, as_sums]: [Self; 2]) -> Option<Self> {
        if cols <= tuning.row.longest_in_tile.entries::<T>() {
            (steps <= tuning.lone_tile.most_steps).then_some(as_tile)
        } else {
            (steps.max(cols) <= tuning.row.shortcut_most_side).then_some(as_sums)
        }
    }

    /// The cheaper candidate for a small product whose C has dense rows, unless its operands don't allow it.
    #[inline(always)]
    fn cheapest<T: Scalar>(kernels: &Kernels<T>, product @ Product { a, b, c, .. }: &Product<T>) -> Option<Self> {
        let (tuning, Shape { rows, inner, cols }) = (&kernels.tuning, product.shape());
        let estimate = Estimate { costs: &tuning.rough_costs, lanes: kernels.lanes };
        let turns_in_registers = kernels.transposing(product.beta).is_some();
        let copy_b = estimate.copy(inner, cols);
        let plain = estimate.outer_products(rows, inner, cols) + if b.has_dense_rows() { 0 } else { copy_b };
        let other = if a.has_dense_rows() {
            estimate.dot_products(rows, inner, cols) + if b.has_dense_cols() { 0 } else { copy_b }
        } else if a.has_dense_cols() {
            estimate.outer_products(cols, inner, rows)
                + if turns_in_registers { estimate.turned_stores(rows, cols) } else { estimate.copy(rows, cols) }
        } else {
            usize::MAX
        };
        let fits = |matrix: &RawMatrix<T>| matrix.rows * matrix.cols <= TINY_BUFFER_BYTES / size_of::<T>();
        if plain <= other {
            if rows > tuning.small.most_rows_per_col * cols {
                None
            } else if !b.has_dense_rows() {
                fits(b).then_some(Self::TinyB)
            } else if suits_small_kernel(tuning, product) {
                Some(Self::Small)
            } else {
                stays_in_l1(&tuning.room, b).then_some(Self::InPlace)
            }
        } else if other > estimate.costs.most {
            None
        } else if !a.has_dense_rows() {
            ((turns_in_registers || fits(c)) && !a.transposed().has_conflicting_rows()).then_some(Self::TinyC)
        } else if b.has_dense_cols() {
            Some(Self::FewDots)
        } else {
            fits(b).then_some(Self::ThinB)
        }
    }
}

/// The rough costs of the parts of a small product, none of whose sides is zero.
#[derive(Clone, Copy)]
struct Estimate<'a> {
    costs: &'a RoughCosts,
    lanes: usize,
}

impl Estimate<'_> {
    #[inline(always)]
    fn vectors(self, entries: usize) -> usize {
        ((entries - 1) >> self.lanes.trailing_zeros()) + 1
    }

    #[inline(always)]
    fn outer_products(self, rows: usize, steps: usize, cols: usize) -> usize {
        let multiply_add = RoughCosts::MULTIPLY_ADD + if cols <= self.lanes { self.costs.broadcast } else { 0 };
        rows * self.vectors(cols) * (steps * multiply_add + self.costs.store)
    }

    #[inline(always)]
    fn dot_products(self, rows: usize, steps: usize, cols: usize) -> usize {
        self.costs.dots + rows * cols * (self.vectors(steps) * self.costs.dot_step + self.costs.reduction)
    }

    #[inline(always)]
    fn turned_stores(self, rows: usize, cols: usize) -> usize {
        self.costs.turning + rows * cols * self.costs.turned_entry
    }

    #[inline(always)]
    fn copy(self, rows: usize, cols: usize) -> usize {
        self.costs.copy + rows * cols * self.costs.copied_entry
    }
}

/// Whether a product plainly takes [`Shortcut::Small`]. This is the first question, and it takes only a few instructions.
#[inline(always)]
pub(super) fn is_tiny<T: Scalar>(tuning: &Tuning, Product { alpha, a, b, c, .. }: &Product<T>) -> bool {
    let limits = &tuning.small;
    b.col_stride == 1
        && c.col_stride == 1
        && (c.rows.wrapping_sub(2) | a.cols.wrapping_sub(1) | c.cols.wrapping_sub(2)) < TINY_SIDES
        && (c.rows <= limits.tiny_rows
            || (a.cols <= limits.tiny_most_steps && c.rows <= limits.tiny_rows + limits.tiny_rows_per_col * c.cols))
        && c.rows * c.cols * (a.cols + limits.extra_steps) <= limits.most_work.entries::<T>()
        && *alpha != T::ZERO
}

/// Whether the operands are too small to be prefetched as the product goes, which no shortcut does.
#[inline(always)]
fn is_small<T: Scalar>(tuning: &Tuning, Product { a, c, .. }: &Product<T>) -> bool {
    (c.rows | a.cols | c.cols) < SIDES_BELOW
        && (c.rows + c.cols) * a.cols + c.rows * c.cols <= tuning.room.shortcut.entries::<T>()
}

/// Whether the kernel for small products beats that for large ones, on operands that both can take as they are.
#[inline(always)]
pub(crate) fn suits_small_kernel<T: Scalar>(tuning: &Tuning, Product { a, c, .. }: &Product<T>) -> bool {
    let limits = &tuning.small;
    (c.cols <= limits.narrow_row.entries::<T>() && (a.cols <= limits.narrow_most_steps || c.rows <= limits.low_rows))
        || entries(c).saturating_mul(a.cols + limits.extra_steps) <= limits.most_work.entries::<T>()
}

/// Whether a C that has dense rows and isn't empty is one small register tile, with sums too short to be cut up for threads.
#[inline(always)]
fn is_lone_tile<T: Scalar>(kernels: &Kernels<T>, Product { a, b, c, .. }: &Product<T>) -> bool {
    let limits = &kernels.tuning.lone_tile;
    let by_height = if c.cols > kernels.lanes { kernels.small.pairs } else { kernels.small.rest[0] };
    let is_narrow = c.rows > limits.narrow_most_rows && c.cols <= limits.narrow_row.entries::<T>();
    c.rows <= by_height.len()
        && (2..=2 * kernels.narrow_lanes).contains(&c.cols)
        && a.cols <= limits.most_steps
        && !is_narrow
        && b.has_dense_rows()
}

/// Whether the product is a row that is too long for one register tile, times a matrix.
#[inline(always)]
pub(super) fn is_row_times_matrix<T: Scalar>(tuning: &Tuning, Product { b, c, .. }: &Product<T>) -> bool {
    c.rows == 1 && c.cols > tuning.row.longest_in_tile.entries::<T>() && b.has_dense_rows() && c.has_dense_rows()
}
