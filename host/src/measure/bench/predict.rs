//! The cache traffic that the simulator expects of a rung. A whole large product would take minutes, so a part stands
//! for it.

use tilewright_core::cache::CacheConfig;
use tilewright_core::kernel::matmul::{self, Matmul, Scheduled};
use tilewright_core::laws;
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Halving, Shape, Tile, Tiling};

use super::ladder::{COL_PANEL, LEAF, PANEL, REGISTER, Rung, TILED};
use crate::Engine;
use crate::gemm::schedule::Source;
use crate::measure::Result;
use crate::measure::results::PredictedTraffic;
use crate::measure::sampling::{Loop, Sampler};
use crate::measure::traffic::{Model, Placement, RowsByLine};

const WORD_BYTES: usize = size_of::<f64>();
const UNTILED: Tiling = Tiling::cubes(usize::MAX);

/// A product of `n × n` matrices.
#[derive(Clone, Copy)]
pub struct Subject {
    pub rung: Rung,
    pub n: usize,
    pub pad: usize,
    pub engine: Engine,
}

impl Subject {
    /// The traffic of each level, from cold.
    pub fn traffic(self, levels: &[CacheConfig]) -> Result<Vec<PredictedTraffic>> {
        let [.., footprint] = self.placement().starts();
        let overflowing = levels.partition_point(|level| level.size() < (footprint * WORD_BYTES) as u64);
        let (small, roomy) = levels.split_at(overflowing);
        let mut traffic = if small.is_empty() { Vec::new() } else { self.sampled(small)? };
        traffic.extend(roomy.iter().map(|level| self.compulsory(level.line_bytes())));
        Ok(traffic)
    }

    /// The bytes that the kernel's own loads and stores move.
    pub fn accessed_bytes(self) -> f64 {
        let (n, shape) = (self.n as f64, Shape::cube(self.n));
        let pieces = |extent: usize| self.n.div_ceil(extent) as f64;
        // A block loads A once for each block across, and B once for each block down; C comes and goes with each tile.
        let blocked = |block: Size, depth| n * n * (pieces(block.cols) + pieces(block.rows) + 2.0 * pieces(depth));
        let by_rows = |tiling: Tiling| laws::tiled_accesses(shape, tiling.tile.cols).unwrap_or(u64::MAX) as f64;
        let accesses = match self.rung {
            Rung::Ijk => laws::ijk_accesses(shape).unwrap_or(u64::MAX) as f64,
            Rung::Untiled => by_rows(UNTILED),
            Rung::Tiled => by_rows(TILED),
            Rung::Panel => by_rows(PANEL),
            Rung::Register => blocked(Size::new(4, 8), REGISTER.tile.inner),
            Rung::ColPanel => blocked(Size::new(4, 4), COL_PANEL.tile.inner),
            Rung::Recursive => blocked(Size::new(4, 8), self.halved_until(|side| side <= LEAF)),
            Rung::Packed => {
                let schedule = self.placement().packed_schedule(self.engine);
                let packed = |source, times: f64| if source == Source::Packed { 2.0 * n * n * times } else { 0.0 };
                let packing = packed(schedule.a, pieces(schedule.blocks.cols)) + packed(schedule.b, 1.0);
                blocked(Size::new(schedule.tile.rows, schedule.tile.cols()), schedule.blocks.inner) + packing
            }
        };
        accesses * WORD_BYTES as f64
    }

    fn placement(self) -> Placement {
        Placement::native(Shape::cube(self.n), self.pad)
    }

    /// A level that holds all three matrices reads each once, and writes C once.
    fn compulsory(self, line_bytes: u64) -> PredictedTraffic {
        let lines = ((self.n * self.n * WORD_BYTES) as u64).div_ceil(line_bytes);
        PredictedTraffic { misses: 3 * lines, bytes: 4 * lines * line_bytes, streamed_bytes: 0 }
    }

    fn sampled(self, levels: &[CacheConfig]) -> Result<Vec<PredictedTraffic>> {
        use Loop::{Cols, Inner, Rows};
        /// Several register blocks, or whole lines of any cache.
        const FEW: usize = 16;
        let (sampler, whole) = (Sampler { levels, placement: self.placement() }, Shape::cube(self.n));
        let line_words = (levels[0].line_bytes() as usize).div_ceil(WORD_BYTES);
        let by_line = |tiling| on_part(Scheduled::new(tiling, RowsByLine { line_words }));
        match self.rung {
            Rung::Ijk => sampler.traffic(whole, &[Rows(1)], &on_part(matmul::ijk())),
            Rung::Untiled => sampler.traffic(whole, &[Rows(1)], &by_line(UNTILED)),
            Rung::Tiled => {
                let Shape { rows, inner, cols } = TILED.tile;
                sampler.traffic(whole, &[Rows(rows), Inner(inner), Cols(cols)], &by_line(TILED))
            }
            Rung::Panel => {
                sampler.traffic(whole, &[Cols(PANEL.tile.cols), Inner(PANEL.tile.inner), Rows(FEW)], &by_line(PANEL))
            }
            Rung::Register => {
                let loops = [Inner(REGISTER.tile.inner), Cols(REGISTER.tile.cols), Rows(FEW)];
                sampler.traffic(whole, &loops, &on_part(matmul::register::<4, 8, _>(REGISTER)))
            }
            Rung::ColPanel => {
                let loops = [Inner(COL_PANEL.tile.inner), Cols(FEW)];
                sampler.traffic(whole, &loops, &on_part(matmul::register::<4, 4, _>(COL_PANEL)))
            }
            Rung::Recursive => {
                // The recursion repeats itself, so the least corner that floods the caches stands for all.
                let side = self.halved_until(|side| side <= 2 * LEAF || !sampler.is_flooded_by(Shape::cube(side / 2)));
                let kernel = on_part(matmul::register::<4, 8, _>(Halving::new(LEAF)));
                let (corner, corners) = (Shape::cube(side), (self.n as f64 / side as f64).powi(3));
                Ok(sampler
                    .traffic(corner, &[], &kernel)?
                    .into_iter()
                    .map(|level| PredictedTraffic::NONE.plus(level, corners))
                    .collect())
            }
            Rung::Packed => sampler.packed_traffic(self.engine),
        }
    }

    fn halved_until(self, is_small: impl Fn(usize) -> bool) -> usize {
        let mut side = self.n;
        while !is_small(side) {
            side = side.div_ceil(2);
        }
        side
    }
}

fn on_part(kernel: impl Matmul) -> impl Fn(&mut Model, Shape) -> Result {
    move |model, part| model.run(&kernel, Tile::whole(part))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use tilewright_core::cache::Ways;
    use tilewright_core::kernel::matmul::AnyBlock;
    use tilewright_core::matrix::Storage;

    use super::*;
    use crate::workload::hardware::Workload;
    use crate::workload::job::{Job, Product, Visit};
    use crate::{BlockSizes, Isa};

    /// What `tilewright sim` would run: every access of the whole product.
    fn whole_job(Subject { rung, n, engine, .. }: Subject) -> Job {
        let tiles = |tiling| Visit::Tiles(vec![tiling]);
        let blocks = |visit, cols| Product::Blocks(visit, AnyBlock::new(Size::new(4, cols)).unwrap());
        let product = match rung {
            Rung::Ijk => Product::Ijk,
            Rung::Untiled => Product::Rows(Visit::Whole),
            Rung::Tiled => Product::Rows(tiles(TILED)),
            Rung::Panel => Product::Rows(tiles(PANEL)),
            Rung::Register => blocks(tiles(REGISTER), 8),
            Rung::ColPanel => blocks(tiles(COL_PANEL), 4),
            Rung::Recursive => blocks(Visit::Halving(Halving::new(LEAF)), 8),
            Rung::Packed => return Job::Packed(Shape::cube(n), engine),
        };
        Job::Matmul(Shape::cube(n), product)
    }

    /// The greatest relative error of any count, and which it is.
    fn worst_error(subject: Subject, sizes: [u64; 3]) -> (f64, String) {
        let levels = sizes.map(|size| CacheConfig::new(size, Ways::Count(8), 64).unwrap());
        let workload =
            Workload { job: whole_job(subject), storage: Storage::RowMajor { pad: subject.pad }, word_bytes: 8 };
        let whole = workload.simulate(&levels, &[]).unwrap().levels;
        let mut pairs = vec![("accesses".to_owned(), subject.accessed_bytes() as u64 / 8, whole[0].counts.accesses)];
        for (depth, (predicted, exact)) in subject.traffic(&levels).unwrap().iter().zip(&whole).enumerate() {
            pairs.push((format!("L{} misses", depth + 1), predicted.misses, exact.counts.misses));
            pairs.push((
                format!("L{} bytes", depth + 1),
                predicted.bytes,
                exact.counts.bytes_in + exact.counts.bytes_out,
            ));
        }
        let errors =
            pairs.into_iter().map(|(what, predicted, exact)| ((predicted as f64 / exact as f64 - 1.0).abs(), what));
        errors.max_by(|first, second| first.0.total_cmp(&second.0)).unwrap()
    }

    #[test]
    fn parts_predict_the_whole() {
        // The portable back end has the same register tile on every machine.
        let engine =
            Engine::new().with_isa(Isa::Portable).unwrap().with_blocks(BlockSizes { rows: 512, inner: 64, cols: 48 });
        for &rung in Rung::value_variants() {
            let n = if rung == Rung::Recursive { 288 } else { 208 };
            let (error, what) = worst_error(Subject { rung, n, pad: 8, engine }, [8 << 10, 128 << 10, 8 << 20]);
            assert!(error < 0.15, "{rung:?}: {what} are off by {error}");
        }
    }
}
