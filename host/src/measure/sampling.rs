//! The traffic of a large product from simulations of small parts of it.
//!
//! Go through a kernel's loops from the outside in. If one turn of a loop floods the caches, it leaves nothing to the
//! next, so one turn stands for all and can be cut down in the same way. Otherwise, and for the last loop, simulate
//! one turn and two: the first starts cold, and each later one is taken to cost what the second did.

use tilewright_core::cache::CacheConfig;
use tilewright_core::schedule::Shape;

use super::Result;
use super::results::PredictedTraffic;
use super::traffic::{Model, Placement};
use crate::Engine;

/// A loop, and the extent that one turn of it covers.
#[derive(Clone, Copy)]
pub enum Loop {
    Rows(usize),
    Inner(usize),
    Cols(usize),
}

impl Loop {
    /// Its extent in `shape`, and its step.
    fn along(self, shape: &mut Shape) -> (&mut usize, usize) {
        match self {
            Self::Rows(step) => (&mut shape.rows, step),
            Self::Inner(step) => (&mut shape.inner, step),
            Self::Cols(step) => (&mut shape.cols, step),
        }
    }
}

/// Operands of `f64` below at least one level of cache.
pub struct Sampler<'a> {
    pub levels: &'a [CacheConfig],
    pub placement: Placement,
}

impl Sampler<'_> {
    /// The traffic of `shape` under `loops`, outermost first. `run` runs the kernel on a leading part of the product.
    pub fn traffic(
        &self,
        shape: Shape,
        loops: &[Loop],
        run: &dyn Fn(&mut Model, Shape) -> Result,
    ) -> Result<Vec<PredictedTraffic>> {
        self.scale(shape, loops, &|part| self.simulate(part, run))
    }

    fn scale(
        &self,
        shape: Shape,
        loops: &[Loop],
        cost: &dyn Fn(Shape) -> Result<Vec<PredictedTraffic>>,
    ) -> Result<Vec<PredictedTraffic>> {
        let Some((&outer, inner)) = loops.split_first() else { return cost(shape) };
        let cut = |extent| {
            let mut part = shape;
            *outer.along(&mut part).0 = extent;
            part
        };
        let (&mut length, step) = outer.along(&mut { shape });
        if length <= step {
            self.scale(shape, inner, cost)
        } else if !inner.is_empty() && self.is_flooded_by(cut(step)) {
            let rest = self.scale(cut(length % step), inner, cost)?;
            let turn = self.scale(cut(step), inner, cost)?;
            Ok(rest.into_iter().zip(turn).map(|(rest, turn)| rest.plus(turn, (length / step) as f64)).collect())
        } else if length <= 3 * step {
            cost(shape)
        } else {
            let (one, two) = (cost(cut(step))?, cost(cut(2 * step))?);
            let later = length as f64 / step as f64 - 1.0;
            Ok(one.into_iter().zip(two).map(|(one, two)| one.plus(two.plus(one, -1.0), later)).collect())
        }
    }

    /// Of the tuned GEMM.
    pub fn packed_traffic(&self, engine: Engine) -> Result<Vec<PredictedTraffic>> {
        let schedule = self.placement.packed_schedule(engine);
        let (blocks, strips) = (schedule.blocks, Loop::Rows(3 * schedule.tile.rows));
        let loops = [Loop::Cols(blocks.cols), Loop::Inner(blocks.inner), strips];
        // Every turn but the first finds the packing buffers where the last one left them, so no part starts cold there.
        let after_warming = |part| {
            self.simulate(self.placement.shape, &|model, _| {
                model.fill_packing_buffers(engine);
                model.run_packed(engine, part);
                Ok(())
            })
        };
        let warming = after_warming(Shape::cube(0))?;
        self.scale(self.placement.shape, &loops, &|part| {
            Ok(after_warming(part)?.into_iter().zip(&warming).map(|(all, &warming)| all.plus(warming, -1.0)).collect())
        })
    }

    /// Whether the operands of `part` are well beyond the last level.
    pub fn is_flooded_by(&self, part: Shape) -> bool {
        let words: usize = part.operands().iter().map(|size| size.rows * size.cols).sum();
        self.levels.iter().all(|level| 4 * words as u64 > 5 * self.placement.word.words(level.size()))
    }

    fn simulate(&self, part: Shape, run: &dyn Fn(&mut Model, Shape) -> Result) -> Result<Vec<PredictedTraffic>> {
        let mut slots = Vec::new();
        let mut model = Model::new(self.levels, self.placement, &mut slots)?;
        if !part.is_empty() {
            run(&mut model, part)?;
        }
        Ok(model.finish())
    }
}

impl PredictedTraffic {
    pub const NONE: Self = Self { misses: 0, bytes: 0, streamed_bytes: 0 };

    /// `self + other · times`, and no less than nothing.
    pub fn plus(self, other: Self, times: f64) -> Self {
        let sum = |own: u64, other: u64| (own as f64 + other as f64 * times).round() as u64;
        Self {
            misses: sum(self.misses, other.misses),
            bytes: sum(self.bytes, other.bytes),
            streamed_bytes: sum(self.streamed_bytes, other.streamed_bytes),
        }
    }
}
