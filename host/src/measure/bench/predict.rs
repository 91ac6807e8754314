//! The cache traffic that the simulator predicts for a kernel of the benchmark.

use tilewright_core::cache::CacheConfig;
use tilewright_core::kernel::matmul::AnyBlock;
use tilewright_core::laws;
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Halving, Shape, Tiling};
use tilewright_gemm::internals::Array;
use tilewright_gemm::{Engine, Isa};

use super::ladder::{LEAF, REGISTER, Rung, TILED};
use super::wide_blocks::{WIDE_LEAF, WIDE_TILING, wide_block};
use crate::measure::error::Result;
use crate::measure::number::Precision;
use crate::measure::results::PredictedTraffic;
use crate::measure::sampling::{Loop, Sampler, place_as_timed, plus};
use crate::source::kernel::job::{COL_PANEL, Job, PANEL, Product, Visit, multiply_adds};

/// One kernel on one product.
#[derive(Clone, Copy)]
pub struct Subject {
    pub rung: Rung,
    pub shape: Shape,
    pub precision: Precision,
    pub pad: usize,
    pub engine: Engine,
}

impl Subject {
    /// The traffic of each level, starting with cold caches.
    pub fn traffic(self, levels: &[CacheConfig]) -> Result<Vec<PredictedTraffic>> {
        let job = place_as_timed(self.job()?, self.pad, self.precision)?;
        let footprint = job.arrays[2].span.addresses().end as u64 * u64::from(self.precision.bytes());
        let (small, roomy) = levels.split_at(levels.partition_point(|level| level.size() < footprint));
        let mut traffic =
            if small.is_empty() { Vec::new() } else { self.sample(Sampler { levels: small, job: &job })? };
        traffic.extend(roomy.iter().map(|level| self.compulsory(level.line_bytes())));
        Ok(traffic)
    }

    /// The bytes that the kernel's own loads and stores move.
    pub fn accessed_bytes(self) -> Result<f64> {
        let shape @ Shape { rows, inner, cols } = self.shape;
        let [a, b, c] = shape.operands().map(|size| (size.rows * size.cols) as f64);
        let pieces = |length: usize, extent: usize| length.div_ceil(extent) as f64;
        // A is loaded once for each register block across, and B once for each one down. C is loaded and stored once
        // for each tile along k.
        let blocked = |block: Size, depth| {
            a * pieces(cols, block.cols) + b * pieces(rows, block.rows) + 2.0 * c * pieces(inner, depth)
        };
        let by_rows = |cols| laws::tiled_accesses(shape, cols).unwrap_or(u64::MAX) as f64;
        let accesses = match self.rung {
            Rung::Ijk => laws::ijk_accesses(shape).unwrap_or(u64::MAX) as f64,
            Rung::Untiled => by_rows(usize::MAX),
            Rung::Tiled => by_rows(TILED.tile.cols),
            Rung::Panel => by_rows(PANEL.tile.cols),
            Rung::Register => blocked(self.block_or(6, 8), self.register_tiling().tile.inner),
            Rung::ColPanel => blocked(Size::new(4, 4), COL_PANEL.tile.inner),
            Rung::Recursive => {
                blocked(self.block_or(4, 8), self.halved_until(|part| longest(part) <= self.leaf()).inner)
            }
            Rung::Packed => place_as_timed(self.job()?, self.pad, self.precision)?.packed.map_or(0.0, |trace| {
                let (blocking, copies) = (trace.blocking, |buffer| f64::from(trace.length(buffer) > 0) * 2.0);
                let packing =
                    copies(Array::PackedA) * a * pieces(cols, blocking.blocks.cols) + copies(Array::PackedB) * b;
                blocked(Size::new(blocking.tile_rows, blocking.tile_cols), blocking.blocks.inner) + packing
            }),
        };
        Ok(accesses * f64::from(self.precision.bytes()))
    }

    /// The register block of `register` or `recursive`, which has this size except with AVX-512.
    fn block_or(self, rows: usize, cols: usize) -> Size {
        if self.has_wide_blocks() { wide_block(self.precision.bytes() as usize) } else { Size::new(rows, cols) }
    }

    fn register_tiling(self) -> Tiling {
        if self.has_wide_blocks() { WIDE_TILING } else { REGISTER }
    }

    fn leaf(self) -> usize {
        if self.has_wide_blocks() { WIDE_LEAF } else { LEAF }
    }

    fn has_wide_blocks(self) -> bool {
        self.engine.isa() == Isa::Avx512
    }

    fn job(self) -> Result<Job> {
        let tiles = |tiling: Tiling| Visit::Tiles(vec![tiling]);
        // The widest block is simulated as two halves. The second finds its rows of A in L1, so it adds hardly any misses.
        let blocks = |visit, Size { rows, cols }| {
            AnyBlock::new(Size::new(rows, cols.min(AnyBlock::MAX_SIDE))).map(|block| Product::Blocks(visit, block))
        };
        let product = match self.rung {
            Rung::Ijk => Product::Ijk,
            Rung::Untiled => Product::Rows(Visit::Whole),
            Rung::Tiled => Product::Rows(tiles(TILED)),
            Rung::Panel => Product::Rows(tiles(PANEL)),
            Rung::Register => blocks(tiles(self.register_tiling()), self.block_or(6, 8))?,
            Rung::ColPanel => blocks(tiles(COL_PANEL), Size::new(4, 4))?,
            Rung::Recursive => blocks(Visit::Halving(Halving::new(self.leaf())), self.block_or(4, 8))?,
            Rung::Packed => return Ok(Job::Packed(self.shape, self.engine, None)),
        };
        Ok(Job::Matmul(self.shape, product))
    }

    /// A level that holds all three matrices reads each once, and writes C once.
    fn compulsory(self, line_bytes: u64) -> PredictedTraffic {
        let lines =
            |size: Size| ((size.rows * size.cols) as u64 * u64::from(self.precision.bytes())).div_ceil(line_bytes);
        let [a, b, c] = self.shape.operands().map(lines);
        PredictedTraffic { misses: a + b + c, bytes: (a + b + 2 * c) * line_bytes, streamed_bytes: 0 }
    }

    fn sample(self, sampler: Sampler<'_>) -> Result<Vec<PredictedTraffic>> {
        use Loop::{Cols, Inner, Rows};
        /// This covers several register blocks, and whole lines of any cache.
        const FEW: usize = 16;
        let loops = match self.rung {
            Rung::Ijk | Rung::Untiled => vec![Rows(1)],
            Rung::Tiled => vec![Rows(TILED.tile.rows), Inner(TILED.tile.inner), Cols(TILED.tile.cols)],
            Rung::Panel => vec![Cols(PANEL.tile.cols), Inner(PANEL.tile.inner), Rows(FEW)],
            Rung::Register => {
                let tile = self.register_tiling().tile;
                vec![Inner(tile.inner), Cols(tile.cols), Rows(3 * 6)]
            }
            Rung::ColPanel => vec![Inner(COL_PANEL.tile.inner), Cols(FEW)],
            Rung::Packed => sampler.job.packed.map_or(Vec::new(), |trace| Loop::of_gemm(trace.blocking)),
            Rung::Recursive => {
                // All subproblems of one size cost the same, once they are too large for the caches.
                let part = self
                    .halved_until(|part| longest(part) <= 2 * self.leaf() || !sampler.is_overflowed_by(halved(part)));
                let one = sampler.traffic(part, &[])?;
                return Ok(plus(
                    one.clone(),
                    &one,
                    multiply_adds(self.shape) as f64 / multiply_adds(part) as f64 - 1.0,
                ));
            }
        };
        sampler.traffic(self.shape, &loops)
    }

    fn halved_until(self, is_small: impl Fn(Shape) -> bool) -> Shape {
        let mut part = self.shape;
        while !is_small(part) {
            part = halved(part);
        }
        part
    }
}

fn longest(shape: Shape) -> usize {
    shape.rows.max(shape.inner).max(shape.cols)
}

/// Halves the extents that a recursion cuts next, which are those of more than half of the longest.
fn halved(shape: Shape) -> Shape {
    let halve = |extent: usize| if 2 * extent > longest(shape) { extent.div_ceil(2) } else { extent };
    Shape::new(halve(shape.rows), halve(shape.inner), halve(shape.cols))
}

#[cfg(test)]
mod tests {
    use tilewright_core::cache::Ways;
    use tilewright_core::matrix::Storage;
    use tilewright_gemm::BlockSizes;

    use super::*;
    use crate::source::kernel::hardware::Workload;

    #[test]
    fn samples_predict_the_whole_simulation() {
        use Rung::*;
        // The portable back end has the same register tile on every machine.
        let blocks = BlockSizes { rows: 512, inner: 64, cols: 48 };
        let engine = Engine::new().with_isa(Isa::Portable).unwrap().with_blocks(blocks);
        let levels = [8 << 10, 128 << 10, 8 << 20].map(|size| CacheConfig::new(size, Ways::Count(8), 64).unwrap());
        for rung in [Ijk, Untiled, Tiled, Panel, Register, ColPanel, Recursive, Packed] {
            let subject = Subject {
                rung,
                shape: Shape::cube(if rung == Recursive { 288 } else { 208 }),
                precision: Precision::F64,
                pad: 8,
                engine,
            };
            let workload =
                Workload { job: subject.job().unwrap(), storage: Storage::RowMajor { pad: 8 }, word_bytes: 8 };
            let whole = workload
                .simulate(&crate::machine::Machine::new(levels.map(crate::machine::Level::new)), &[])
                .unwrap()
                .levels;
            let assert_near = |what: &str, predicted: u64, exact: u64| {
                assert!((predicted as f64 / exact as f64 - 1.0).abs() < 0.15, "{rung:?} {what}: {predicted}, {exact}");
            };
            assert_near("accesses", subject.accessed_bytes().unwrap() as u64 / 8, whole[0].counts.accesses);
            for (predicted, exact) in subject.traffic(&levels).unwrap().iter().zip(&whole) {
                assert_near("misses", predicted.misses, exact.counts.misses);
                assert_near("bytes", predicted.bytes, exact.counts.bytes_in + exact.counts.bytes_out);
            }
        }
    }
}
