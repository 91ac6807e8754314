//! Estimates how long a band takes, by counting its instructions.
//!
//! A tile takes as long as its busiest kind of unit does, and somewhat longer for each further instruction.

use super::band::{BLOCK_BYTES, Band, Grouping, Registers, Strip};
use crate::arch::{LINE_BYTES, Scalar};
use crate::kernel::product::Product;
use crate::tuning::BandCosts;
use crate::view::raw::RawMatrix;

/// The instructions of a tile, or of the copy of a strip.
#[derive(Clone, Copy, Default)]
struct Counts {
    multiply_adds: usize,
    /// The longest chain of multiply-adds that wait for one another.
    chain: usize,
    /// Shuffles and additions.
    others: usize,
    loads: usize,
    /// The loads that are instructions of their own, and not part of a multiply-add.
    load_instructions: usize,
    /// The bytes that loads and stores move at addresses that may not be aligned. They show how often one straddles two lines.
    unaligned_load_bytes: usize,
    stores: usize,
    unaligned_store_bytes: usize,
}

impl Counts {
    fn load(&mut self, count: usize, bytes: usize) {
        self.loads += count;
        self.load_instructions += count;
        self.unaligned_load_bytes += count * straddling_bytes(bytes);
    }

    fn time(self, costs: &BandCosts) -> usize {
        let loads = self.loads * costs.load + self.unaligned_load_bytes * costs.straddling_load / LINE_BYTES;
        let stores = self.stores * costs.store + self.unaligned_store_bytes * costs.straddling_store / LINE_BYTES;
        let arithmetic = self.multiply_adds * costs.multiply_add + self.others * costs.other;
        let busiest = arithmetic.max(loads).max(stores).max(self.chain * costs.dependent_multiply_add);
        let shares = loads * costs.load_surcharge_percent
            + stores * costs.store_surcharge_percent
            + arithmetic * costs.arithmetic_surcharge_percent;
        costs.tile
            + busiest
            + shares / 100
            + self.load_instructions * costs.separate_load_surcharge
            + self.others * costs.other_surcharge
    }
}

/// An access of an element's size never straddles two lines, and a short one seldom does.
fn straddling_bytes(bytes: usize) -> usize {
    if bytes < BLOCK_BYTES { 0 } else { bytes.next_power_of_two() - 8 }
}

/// The time that a band of the product takes.
pub(super) fn estimate<T: Scalar>(costs: &BandCosts, band: Band, product: &Product<T>) -> usize {
    let of_strip = |strip: Strip| {
        let tiles = strip.tiles().map(|rows| rows.count * tile(strip, rows.length, product).time(costs));
        let copy = if band.copies_b { copy(strip).time(costs) * costs.copy_percent / 100 + costs.copy } else { 0 };
        strip.cols.count * (copy + tiles.sum::<usize>())
    };
    let percent = 100 + costs.width_surcharge_percent * band.lanes * band.element_bytes / Registers::AVX512.bytes;
    band.strips().map(of_strip).sum::<usize>() * percent / 100 + costs.band
}

fn copy(strip: Strip) -> Counts {
    let (band, mut counts) = (strip.band, Counts::default());
    let (length, registers) = (band.chunk_length(band.steps), strip.cols.length.div_ceil(band.lanes));
    let chunks = registers * band.steps.div_ceil(length);
    counts.load(chunks * band.lanes, length * band.element_bytes);
    counts.others = chunks * (band.lanes - length + length * length.ilog2() as usize);
    Counts { stores: registers * band.steps, ..counts }
}

fn tile<T: Scalar>(strip: Strip, rows: usize, product: &Product<T>) -> Counts {
    let (units, vectors, iterations, sets) = (strip.units(rows), strip.vectors(), strip.iterations(), strip.sets(rows));
    let mut counts = Counts {
        multiply_adds: units * vectors * iterations,
        chain: iterations.div_ceil(sets),
        others: (sets - 1) * units * vectors,
        ..Counts::default()
    };
    counts.load(units * iterations, strip.band.grouping.size() * strip.band.element_bytes);
    if strip.multiplies_from_memory() {
        counts.load_instructions = 0;
    }
    count_loads_of_b(&mut counts, strip, product.b);
    count_update(&mut counts, strip, rows, product);
    counts
}

fn count_loads_of_b<T: Copy>(counts: &mut Counts, strip: Strip, b: RawMatrix<T>) {
    let (band, steps) = (strip.band, strip.band.grouping.steps());
    let (cols, vectors) = (band.cols_per_vector().min(strip.cols.length), strip.vectors() * strip.iterations());
    let is_by_columns = !band.copies_b && steps > 1 && b.has_dense_cols();
    let (runs, length) = match (is_by_columns, band.has_one_run_of(b)) {
        (true, _) => (cols, steps),
        (false, true) => (1, steps * cols),
        (false, false) => (steps, cols),
    };
    counts.load(vectors * runs, if band.copies_b { 0 } else { length * band.element_bytes });
    let is_in_order = if is_by_columns { cols == band.cols_per_vector() } else { band.grouping == Grouping::None };
    counts.others += vectors * (runs - 1 + usize::from(!is_in_order));
}

/// Counts the adding up of groups, and the loads and stores of C.
fn count_update<T: Scalar>(counts: &mut Counts, strip: Strip, rows: usize, Product { beta, c, .. }: &Product<T>) {
    let (band, vectors, cols) = (strip.band, strip.vectors(), strip.cols.length);
    let mut registers = strip.units(rows) * vectors;
    for _ in 0..band.grouping.steps().ilog2() {
        registers = registers.div_ceil(2);
        counts.others += 3 * registers;
    }
    let mut update = |runs: usize, length: usize, shuffles_per_run: usize| {
        let bytes = length * band.element_bytes;
        // Without masks, a run is stored in pieces whose lengths are powers of two.
        counts.stores += runs * if band.registers == Registers::AVX2 { bytes.count_ones() as usize } else { 1 };
        counts.unaligned_store_bytes += runs * straddling_bytes(bytes);
        counts.others += runs * shuffles_per_run;
        if *beta != T::ZERO {
            counts.load(runs, bytes);
            counts.others += runs * (1 + shuffles_per_run);
        }
    };
    let has_no_gaps = c.row_stride == cols as isize;
    let runs = match band.grouping {
        Grouping::None => {
            update(rows * (vectors - 1), band.lanes, 0);
            return update(rows, if strip.overlaps_last_vector() { band.lanes } else { strip.last_cols() }, 0);
        }
        Grouping::Steps(_) if has_no_gaps => registers,
        // A run ends with a register, or with a row.
        Grouping::Steps(size) => registers + (1..rows).filter(|row| !(row * vectors).is_multiple_of(size)).count(),
        Grouping::Rows(_) if has_no_gaps && vectors == 1 => registers,
        Grouping::Rows(_) => rows * vectors,
    };
    update(runs, (rows * cols).div_ceil(runs), 1);
}
