//! Chooses the kernel for a product, and which way round it runs, by estimating what each choice costs.
//!
//! The estimates are built from the table's [`Costs`]. They leave out the time to fetch the operands from memory, except
//! where one choice waits longer for them than another.

use crate::arch::Scalar;
use crate::kernel::interleave::LONGEST_INTERLEAVED_ROW;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::tuning::{Costs, Tuning};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kernel {
    /// The vectors run along the rows of B and C.
    OuterProducts,
    /// The vectors run along k.
    DotProducts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Method {
    pub(crate) kernel: Kernel,
    /// Whether the product is computed as `Cᵀ = Bᵀ·Aᵀ`.
    pub(crate) is_transposed: bool,
}

// The shapes of the register tiles, roughly. These are constants so that dividing by them is quick.
/// The most rows in a tile that is one register wide.
const NARROW_TILE_ROWS: u64 = 8;
/// The narrow registers that a wider tile sums in. A tile of full registers has twice as many.
const TILE_REGISTERS: u64 = 12;
/// The most registers in a row of such a tile.
const TILE_WIDTH: u64 = 3;
/// The columns in a tile of dot products.
const DOT_TILE_COLS: u64 = 3;

/// No estimate overflows if each extent is cut to this. Past it, all that counts is the cost of each further step.
const LONGEST: usize = 1 << 17;

impl Method {
    /// The cheapest method for a product that isn't empty.
    #[inline(always)]
    pub(crate) fn cheapest<T: Scalar>(kernels: &Kernels<T>, product: &Product<T>) -> Self {
        let tuning = &kernels.tuning;
        // A matrix times a vector only has to be read in the order that it is stored.
        let is_long_sum = product.a.cols > tuning.costs.vector_most_steps;
        if product.c.cols == 1 && is_long_sum && product.b.has_dense_cols() && product.c.has_dense_cols() {
            if product.a.has_dense_rows() {
                return Self { kernel: Kernel::DotProducts, is_transposed: false };
            } else if product.a.has_dense_cols() {
                return Self { kernel: Kernel::OuterProducts, is_transposed: true };
            }
        }
        // Any other method would copy an operand, only to fill the vectors no better.
        if product.b.has_dense_rows()
            && product.c.has_dense_rows()
            && product.c.cols >= product.c.rows.max(2 * kernels.lanes)
        {
            return Self { kernel: Kernel::OuterProducts, is_transposed: false };
        }
        let (lanes, transposed) = (Lanes::of(kernels), product.transposed());
        let (plain, turned) = (outer_products(tuning, lanes, product), outer_products(tuning, lanes, &transposed));
        // The dot-product kernel streams A, and copies only B. So A should be the larger, if its rows are dense.
        let Product { a, b, c, .. } = product;
        let dots_are_transposed = b.has_dense_cols() && (c.cols > c.rows || !a.has_dense_rows());
        let dots = dot_products(
            tuning,
            lanes,
            kernels.dots.len() as u64,
            if dots_are_transposed { &transposed } else { product },
        );
        if dots < plain.min(turned) {
            Self { kernel: Kernel::DotProducts, is_transposed: dots_are_transposed }
        } else {
            Self { kernel: Kernel::OuterProducts, is_transposed: turned < plain }
        }
    }
}

/// The logarithms of the number of lanes in a narrow vector, and of the narrow vectors in a full one.
#[derive(Clone, Copy)]
struct Lanes {
    narrow: u32,
    widening: u32,
}

impl Lanes {
    #[inline(always)]
    fn of<T>(kernels: &Kernels<T>) -> Self {
        let narrow =
            if kernels.tuning.costs.is_full_width { kernels.lanes } else { kernels.narrow_lanes }.trailing_zeros();
        Self { narrow, widening: kernels.lanes.trailing_zeros() - narrow }
    }

    /// The number of narrow vectors that hold so many elements.
    #[inline(always)]
    fn vectors(self, elements: u64) -> u64 {
        ((elements - 1) >> self.narrow) + 1
    }

    /// The cost of a transposing copy.
    #[inline(always)]
    fn copy(self, costs: &Costs, rows: u64, cols: u64) -> u64 {
        let side = rows.min(cols);
        costs.copy
            + if costs.permutation > 0 && side <= LONGEST_INTERLEAVED_ROW as u64 {
                self.vectors(rows.max(cols)) * side * (side * costs.permutation + costs.vector_pack)
            } else if side >> self.narrow > 0 {
                (self.vectors(rows) * self.vectors(cols) * costs.vector_copy) << self.narrow
            } else if side >= 4 {
                rows.div_ceil(4) * cols.div_ceil(4) * costs.fours_copy
            } else {
                rows * cols * costs.scalar_copy
            }
    }
}

#[inline(always)]
fn extents<T: Scalar>(product: &Product<T>) -> [u64; 3] {
    let Shape { rows, inner, cols } = product.shape();
    [rows.min(LONGEST) as u64, inner.min(LONGEST) as u64, cols.min(LONGEST) as u64]
}

/// The cost of computing a product in tiles of outer products.
#[inline(always)]
fn outer_products<T: Scalar>(
    Tuning { costs, room, .. }: &Tuning,
    lanes: Lanes,
    product @ Product { a, b, c, .. }: &Product<T>,
) -> u64 {
    let ([rows, inner, cols], l1_entries) = (extents(product), room.l1.entries::<T>() as u64);
    let widening = if cols > 1 << lanes.narrow { lanes.widening } else { 0 };
    let registers = ((lanes.vectors(cols) - 1) >> widening) + 1;
    let vectors = registers << widening;
    let tiles = if registers == 1 {
        rows.div_ceil(NARROW_TILE_ROWS)
    } else {
        ((rows * registers) >> widening).div_ceil(TILE_REGISTERS).max(registers.div_ceil(TILE_WIDTH))
    };
    let multiply_add = costs.multiply_add + if vectors == 1 { costs.broadcast } else { 0 };
    let mut step = (rows * vectors * multiply_add).max(tiles * costs.step);
    if !a.has_dense_rows() {
        // A is either read with a loop that isn't unrolled, or packed.
        step += costs.strided_a_surcharge.of_u64(step).min((rows * costs.vector_copy) >> lanes.narrow);
    }
    let stores = rows * vectors * if cols >> lanes.narrow == 0 { costs.masked_store } else { costs.store };
    let copy_b = if !b.has_dense_rows() {
        lanes.copy(costs, inner, cols)
    } else if rows > costs.most_rows_without_packing && inner * cols > l1_entries {
        // B is either packed, or read from L2 for every row of tiles.
        inner * vectors * costs.vector_pack
    } else {
        0
    };
    let copy_c = if c.has_dense_rows() {
        0
    } else {
        // Unless `beta` is zero, C is copied in as well as out.
        let copies = lanes.copy(costs, rows, cols) << u32::from(product.beta != T::ZERO);
        if rows * cols > l1_entries { costs.large_c_copy_factor.of_u64(copies) } else { copies }
    };
    inner * step + tiles * costs.tile + stores + copy_b + copy_c
}

/// The cost of computing a product in tiles of dot products, which have up to `widest_tile` columns.
#[inline(always)]
fn dot_products<T: Scalar>(
    Tuning { costs, room, .. }: &Tuning,
    lanes: Lanes,
    widest_tile: u64,
    product @ Product { a, b, .. }: &Product<T>,
) -> u64 {
    let [rows, inner, cols] = extents(product);
    if !a.has_dense_rows() {
        return u64::MAX;
    }
    // Several columns of tiles wait for A if the sums need several blocks. They also wait for a large A, because the first
    // column alone fetches it, and the arithmetic of the others hides none of that.
    let has_long_sums = || {
        inner > costs.waiting_sum.entries::<T>() as u64
            && (cols > costs.waiting_cols || rows * inner > room.l2.entries::<T>() as u64)
    };
    let waits = cols > widest_tile && (has_long_sums() || rows * inner > costs.waiting_a.entries::<T>() as u64);
    let factor = if waits { costs.waiting_dot_factor } else { costs.dot_factor };
    let step = factor.of_u64(rows * cols * costs.multiply_add).max(costs.step);
    let copy_b = if b.has_dense_cols() { 0 } else { lanes.copy(costs, inner, cols) };
    let columns = cols.div_ceil(DOT_TILE_COLS) * costs.dot_column;
    lanes.vectors(inner) * step + rows * cols * costs.reduction + columns + copy_b
}
