//! Plans a small product for a [generated kernel](crate::generated). That takes far longer than the product, so it is only for
//! one that runs many times.
//!
//! The columns of C are one [`Band`], or two if those after the last whole vector are better computed in another way. This
//! lists every band that the strides allow, and takes the one that [`cost`] expects to be fastest.

pub(crate) mod band;
mod cost;

use alloc::vec::Vec;
use core::ops::Range;

use crate::arch::Scalar;
use crate::arch::isa::Isa;
use crate::kernel::product::{Product, Shape};
use crate::tuning::BandCosts;
use crate::view::raw::RawMatrix;
use band::{BLOCK_BYTES, Band, Grouping, Registers, Strip};

/// No side of a product in bands is longer.
const MOST_SIDE: usize = 64;
/// No operand spans more bytes, so that every distance in the code fits 32 bits.
const MOST_SPAN_BYTES: usize = 1 << 28;
/// The copy of a strip of B takes at most this much of the stack.
const MOST_COPY_BYTES: usize = 16 << 10;
/// The widths that are tried for a band's strips, in vectors.
const STRIP_VECTORS: [usize; 5] = [1, 2, 3, 4, 8];
/// The numbers of steps or rows that a group can have.
const GROUP_SIZES: [usize; 4] = [2, 4, 8, 16];

/// How a generated kernel computes a product.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bands {
    /// Whether the bands are those of `Cᵀ = Bᵀ·Aᵀ`.
    pub(crate) is_transposed: bool,
    pub(crate) main: Band,
    pub(crate) edge: Option<Band>,
}

impl Bands {
    /// The cheapest bands for a product, if it is one that a kernel can be generated for.
    pub(crate) fn cheapest<T: Scalar + Into<f64>>(isa: Isa, costs: &BandCosts, product: &Product<T>) -> Option<Self> {
        let registers = match isa {
            Isa::Avx512 => Registers::AVX512,
            Isa::Avx2 => Registers::AVX2,
            Isa::Neon | Isa::Portable => return None,
        };
        let Product { alpha, a, b, beta, c } = *product;
        // The factors also meet spare lanes that hold zero, which an infinity would make raise an exception.
        let has_finite_factors = alpha.into().is_finite() && beta.into().is_finite();
        if product.only_scales_c() || !has_finite_factors || ![a, b, c].into_iter().all(is_small) {
            return None;
        }
        let mut all = Vec::new();
        for is_transposed in [false, true] {
            let product = &product.transposed_if(is_transposed);
            let cols = product.c.cols;
            let cheapest = |cols| {
                let with_cost = |band| (cost::estimate(costs, band, product), band);
                choices(registers, product, cols).into_iter().map(with_cost).min_by_key(|&(cost, _)| cost)
            };
            let bands = |main, edge| Self { is_transposed, main, edge };
            all.extend(cheapest(0..cols).map(|(cost, band)| (cost, bands(band, None))));
            let whole = cols - cols % (registers.bytes / size_of::<T>());
            if (1..cols).contains(&whole)
                && let Some((main, edge)) = cheapest(0..whole).zip(cheapest(whole..cols))
            {
                all.push((main.0 + edge.0, bands(main.1, Some(edge.1))));
            }
        }
        all.into_iter().min_by_key(|&(cost, _)| cost).map(|(_, bands)| bands)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Band> {
        [self.main].into_iter().chain(self.edge)
    }
}

fn is_small<T>(matrix: RawMatrix<T>) -> bool {
    let reach = |length: usize, stride: isize| (length - 1).saturating_mul(stride.unsigned_abs());
    let span = reach(matrix.rows, matrix.row_stride).saturating_add(reach(matrix.cols, matrix.col_stride));
    matrix.rows.max(matrix.cols) <= MOST_SIDE && span < MOST_SPAN_BYTES / size_of::<T>()
}

/// Every band that can compute these columns.
fn choices<T: Scalar>(registers: Registers, product: &Product<T>, cols: Range<usize>) -> Vec<Band> {
    let (Shape { rows, inner: steps, .. }, element_bytes) = (product.shape(), size_of::<T>());
    let of_steps = GROUP_SIZES.into_iter().filter(|&size| product.a.has_dense_rows() && size <= steps);
    let of_rows = GROUP_SIZES.into_iter().filter(|&size| product.a.has_dense_cols() && size <= rows);
    let groupings =
        [Grouping::None].into_iter().chain(of_steps.map(Grouping::Steps)).chain(of_rows.map(Grouping::Rows));
    let mut all = Vec::new();
    for grouping in groupings.filter(|_| product.c.has_dense_rows()) {
        for bytes in [64, 32, BLOCK_BYTES].into_iter().filter(|&bytes| bytes <= registers.bytes) {
            let lanes = bytes / element_bytes;
            // The narrowest register has no permutation for a group.
            let holds_a_group = grouping == Grouping::None || (bytes > BLOCK_BYTES && grouping.size() <= lanes);
            // Narrow registers are only for what one of them holds.
            if !holds_a_group || (bytes < registers.bytes && cols.len() * grouping.size() > lanes) {
                continue;
            }
            let (first_col, cols) = (cols.start, cols.len());
            let band = Band {
                first_col,
                cols,
                rows,
                steps,
                element_bytes,
                registers,
                lanes,
                grouping,
                copies_b: false,
                most_vectors: 1,
            };
            for band in [band, Band { copies_b: true, ..band }]
                .into_iter()
                .filter(|&band| can_load(band, product.b) && pays_for_its_group(band))
            {
                all.extend(with_each_width(band));
            }
        }
    }
    all
}

/// Whether the band can fill a register from B. It does so from one run of entries, or from parts of at least a block.
fn can_load<T: Copy>(band: Band, b: RawMatrix<T>) -> bool {
    let block = BLOCK_BYTES / band.element_bytes;
    let joins_rows = band.grouping.steps() == 1 || band.cols_per_vector() >= block;
    if band.copies_b {
        return joins_rows && b.is_by_columns();
    }
    let joins_cols = band.grouping.steps() >= block;
    (b.has_dense_rows() && (joins_rows || band.has_one_run_of(b))) || (b.has_dense_cols() && joins_cols)
}

/// Whether a group of rows saves multiply-adds. If it doesn't, its shuffles cost more than the loads that it saves.
fn pays_for_its_group(band: Band) -> bool {
    let Grouping::Rows(size) = band.grouping else { return true };
    band.cols.div_ceil(band.cols_per_vector()) < size * band.cols.div_ceil(band.lanes)
}

/// The band with each width of strips that fits, and that cuts it up differently.
fn with_each_width(band: Band) -> impl Iterator<Item = Band> {
    let (vectors, mut strips) = (band.cols.div_ceil(band.cols_per_vector()), 0);
    STRIP_VECTORS.into_iter().map(move |most_vectors| Band { most_vectors, ..band }).filter(move |band| {
        let is_new = core::mem::replace(&mut strips, vectors.div_ceil(band.most_vectors)) != strips;
        is_new && band.strips().all(fits)
    })
}

fn fits(strip: Strip) -> bool {
    let (band, vectors) = (strip.band, strip.vectors());
    let most_vectors = match band.grouping {
        Grouping::None => band.registers.most_plain_vectors,
        // A tile needs a register of sums and one of B for each vector, and two spare ones.
        _ => (band.registers.count - 2) / 2,
    };
    vectors <= most_vectors && strip.copy_bytes() <= MOST_COPY_BYTES
}
