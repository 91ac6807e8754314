//! Chooses the kernel for a product, and which way round it runs, by estimating what each choice costs.
//!
//! The estimates count the cycles of a core that does two multiply-adds and two loads of narrow vectors in each. They leave
//! out the time to fetch the operands from memory, except where one choice waits longer for them than another.

use super::caches::{L1_ROOM_BYTES, L2_ROOM_BYTES};
use crate::arch::Scalar;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;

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

// The costs are in eighths of a cycle.
const MULTIPLY_ADD: u64 = 4;
/// A step of k can't be shorter than the latency of one multiply-add.
const STEP: u64 = 32;
/// Starting a tile of outer products and merging it, and each vector that it stores.
const TILE: u64 = 100;
const STORE: u64 = 8;
const MASKED_STORE: u64 = 16;
/// Adding up the lanes of one dot product, and storing it.
const REDUCTION: u64 = 22;
const DOT_COLUMN: u64 = 120;
/// Setting a copy up, and moving one entry in it that is too narrow for vectors.
const COPY: u64 = 240;
const SCALAR_COPY: u64 = 8;
/// Moving one vector's worth of entries in a transposing copy.
const VECTOR_COPY: u64 = 26;
/// The same in a copy that keeps the order.
const VECTOR_PACK: u64 = 12;
/// Transposing a block of 4 × 4, where that is less than a vector.
const FOURS_COPY: u64 = 52;

/// No estimate overflows if each extent is cut to this. Past it, all that counts is the cost of each further step.
const LONGEST: usize = 1 << 17;

impl Method {
    /// The cheapest method for a product that isn't empty.
    #[inline(always)]
    pub(crate) fn cheapest<T: Scalar>(kernels: &Kernels<T>, product: &Product<T>) -> Self {
        // A matrix times a vector only has to be read in the order that it is stored.
        if product.c.cols == 1 && product.a.cols > 12 && product.b.has_dense_cols() && product.c.has_dense_cols() {
            if product.a.has_dense_rows() {
                return Self { kernel: Kernel::DotProducts, is_transposed: false };
            } else if product.a.has_dense_cols() {
                return Self { kernel: Kernel::OuterProducts, is_transposed: true };
            }
        }
        let (lanes, transposed) = (Lanes::of(kernels), product.transposed());
        let (plain, turned) = (outer_products(lanes, product), outer_products(lanes, &transposed));
        // The dot-product kernel streams A, and copies only B. So A should be the larger, if its rows are dense.
        let Product { a, b, c, .. } = product;
        let dots_are_transposed = b.has_dense_cols() && (c.cols > c.rows || !a.has_dense_rows());
        let dots =
            dot_products(lanes, kernels.dots.len() as u64, if dots_are_transposed { &transposed } else { product });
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
        let narrow = kernels.narrow_lanes.trailing_zeros();
        Self { narrow, widening: kernels.lanes.trailing_zeros() - narrow }
    }

    /// The number of narrow vectors that hold so many elements.
    #[inline(always)]
    fn vectors(self, elements: u64) -> u64 {
        ((elements - 1) >> self.narrow) + 1
    }

    /// The cost of a transposing copy.
    #[inline(always)]
    fn copy(self, rows: u64, cols: u64) -> u64 {
        let side = rows.min(cols);
        COPY + if side >> self.narrow > 0 {
            (self.vectors(rows) * self.vectors(cols) * VECTOR_COPY) << self.narrow
        } else if side >= 4 {
            rows.div_ceil(4) * cols.div_ceil(4) * FOURS_COPY
        } else {
            rows * cols * SCALAR_COPY
        }
    }
}

const fn entries_in<T>(bytes: usize) -> u64 {
    (bytes / size_of::<T>()) as u64
}

#[inline(always)]
fn extents<T: Scalar>(product: &Product<T>) -> [u64; 3] {
    let Shape { rows, inner, cols } = product.shape();
    [rows.min(LONGEST) as u64, inner.min(LONGEST) as u64, cols.min(LONGEST) as u64]
}

#[inline(always)]
fn outer_products<T: Scalar>(lanes: Lanes, product @ Product { a, b, c, .. }: &Product<T>) -> u64 {
    let [rows, inner, cols] = extents(product);
    let widening = if cols > 1 << lanes.narrow { lanes.widening } else { 0 };
    let registers = ((lanes.vectors(cols) - 1) >> widening) + 1;
    let vectors = registers << widening;
    // A tile has up to 8 rows of one register. A wider one has about 12 registers, or 24 full ones, with up to 3 in a row.
    let tiles = if registers == 1 {
        rows.div_ceil(8)
    } else {
        ((rows * registers) >> widening).div_ceil(12).max(registers.div_ceil(3))
    };
    let step = (rows * vectors * (MULTIPLY_ADD + u64::from(vectors == 1))).max(tiles * STEP);
    // An A without dense rows is either packed, or read with a loop that isn't unrolled.
    let step = step + if a.has_dense_rows() { 0 } else { (step / 8).min((rows * VECTOR_COPY) >> lanes.narrow) };
    let stores = rows * vectors * if cols >> lanes.narrow == 0 { MASKED_STORE } else { STORE };
    let copy_b = if !b.has_dense_rows() {
        lanes.copy(inner, cols)
    } else if rows > 12 && inner * cols > entries_in::<T>(L1_ROOM_BYTES) {
        // It is either packed, or read from L2 for every row of tiles.
        inner * vectors * VECTOR_PACK
    } else {
        0
    };
    let copy_c = if c.has_dense_rows() { 0 } else { lanes.copy(rows, cols) << u32::from(product.beta != T::ZERO) };
    // A larger C is computed piece by piece, and each piece packs its operands again.
    let copy_c = if rows * cols > entries_in::<T>(L1_ROOM_BYTES) { copy_c + copy_c / 2 } else { copy_c };
    inner * step + tiles * TILE + stores + copy_b + copy_c
}

#[inline(always)]
fn dot_products<T: Scalar>(lanes: Lanes, widest_tile: u64, product @ Product { a, b, .. }: &Product<T>) -> u64 {
    let [rows, inner, cols] = extents(product);
    if !a.has_dense_rows() {
        return u64::MAX;
    }
    // Each vector of A feeds only a few multiply-adds, so the loads take a little longer than those.
    // They wait longer still if there are several columns of tiles and the sums need several blocks. And a large A is
    // fetched by the first column of tiles alone, so the arithmetic of the others hides none of the wait.
    let has_long_sums = inner > entries_in::<T>(6 << 10) && (cols > 8 || rows * inner > entries_in::<T>(L2_ROOM_BYTES));
    let waits = cols > widest_tile && (has_long_sums || rows * inner > entries_in::<T>(8 << 20));
    let step = (rows * cols * MULTIPLY_ADD * if waits { 21 } else { 18 } / 16).max(STEP);
    let copy_b = if b.has_dense_cols() { 0 } else { lanes.copy(inner, cols) };
    lanes.vectors(inner) * step + rows * cols * REDUCTION + cols.div_ceil(3) * DOT_COLUMN + copy_b
}
