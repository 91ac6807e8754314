//! Tiles, their order and padding for a simulated cache.

use std::cell::Cell;

use indicatif::ProgressBar;
use rayon::prelude::*;
use tilewright_core::cache::{CacheConfig, Policies, Replacement, Slot, StoreMiss, Ways, WritePolicy};
use tilewright_core::kernel::matmul::{AnyBlock, Rows, Scheduled};
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Order, Schedule, Shape, Tile, Tiling};
use tilewright_core::{ShapeError, laws};

use super::search::{Candidate, Search};
use crate::measure::Result;
use crate::measure::traffic::{Model, Placement, RowsByLine, Word};

/// Up to so many multiply-adds, the search simulates each candidate whole: the laboratory's largest product.
const SEARCHED_WHOLE: u64 = 64 * 64 * 64;
/// Up to so many, the figures that are reported come from whole simulations. Beyond, from this many.
const REPORTED_WHOLE: u64 = 512 * 512 * 512;
/// The accesses that a search may simulate, which is a few seconds' worth.
const ACCESS_BUDGET: u64 = 1_000_000_000;
const FEWEST_TRIALS: u64 = 32;
const MOST_TRIALS: u64 = 4000;
/// After a search by samples, so many of the best are compared by longer ones.
const FINALISTS: usize = 6;

/// The caches down to the one whose traffic is to be least.
#[derive(Clone, Debug)]
pub struct Target {
    levels: Vec<CacheConfig>,
    word: Word,
    /// Each operand starts at a multiple of this many words.
    alignment: usize,
    pub(super) line_words: usize,
    pub(super) lines: usize,
}

impl Target {
    /// `levels[depth]`, behind those before it.
    pub fn hardware(levels: &[CacheConfig], depth: usize, word_bytes: u32) -> Self {
        let words = |level: &CacheConfig| level.line_bytes().div_ceil(word_bytes.into()) as usize;
        let (level, word) = (levels[depth], Word::Bytes(word_bytes));
        let (alignment, line_words) = (levels.iter().map(words).fold(1, usize::max), words(&level));
        let lines = (level.size() / u64::from(word_bytes)) as usize / line_words;
        Self { levels: levels[..=depth].to_vec(), word, alignment, line_words, lines }
    }

    pub fn laboratory(line_words: usize, frames: usize) -> Result<Self> {
        let policies = Policies::new(Replacement::Lru, WritePolicy::Back, StoreMiss::Fetch);
        // Dividing each address costs a search a good part of its time, so only odd lines do it.
        let (word, line) = if line_words.is_power_of_two() {
            (Word::Bytes(8), 8 * line_words)
        } else {
            (Word::InLinesOf(line_words), 8)
        };
        let level = CacheConfig::new((frames * line) as u64, Ways::Full, line as u64)?.with_policies(policies)?;
        Ok(Self { levels: vec![level], word, alignment: line_words, line_words, lines: frames })
    }

    /// Padding can align rows with lines, which takes less than a line, and can spread them over the sets.
    pub fn useful_padding(&self) -> usize {
        if self.levels.iter().all(|level| level.sets() == 1) { self.line_words - 1 } else { 4 * self.line_words }
    }

    fn capacity_words(&self) -> u64 {
        (self.lines * self.line_words) as u64
    }
}

/// What to tune.
#[derive(Clone, Debug)]
pub struct TileProblem {
    /// Not empty.
    pub shape: Shape,
    /// The block of `register`, or `None` for `tiled`.
    pub block: Option<AnyBlock>,
    pub target: Target,
    pub max_pad: usize,
}

/// A way to run the product, and the words that it moves to and from the target.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub tiling: Tiling,
    pub pad: usize,
    pub words: u64,
}

#[derive(Clone, Debug)]
pub struct Tuned {
    pub best: Choice,
    /// The largest cubes with 3T² ≤ capacity.
    pub rule: Choice,
    pub untiled: Choice,
    pub lower_bound_words: u64,
    pub trials: usize,
    /// Whether the search compared candidates by their first tiles alone.
    pub sampled: bool,
    /// Whether even the figures here are scaled up from the first tiles.
    pub estimated: bool,
}

impl TileProblem {
    pub fn tune(&self, progress: &ProgressBar) -> Result<Tuned> {
        let side = (laws::largest_tile(self.target.capacity_words()) as usize).max(1);
        let longest = self.shape.rows.max(self.shape.inner).max(self.shape.cols);
        let rule = Candidate { tiling: Tiling::cubes(side.min(longest)), pad: 0 };
        let untiled = Candidate { tiling: Tiling::new(self.shape, Order::Ijk), pad: 0 };

        let sample = self.sample();
        let trials = (ACCESS_BUDGET / self.accesses(sample)).clamp(FEWEST_TRIALS, MOST_TRIALS);
        progress.set_message("searching");
        progress.set_length(trials);
        let ranking = Search::new(self, trials as usize).run([rule, untiled], |batch| {
            let words = self.words_of_all(batch, sample);
            progress.inc(batch.len() as u64);
            words
        })?;

        progress.set_message("simulating the best");
        let mut best = ranking[0];
        if let Some(sample) = sample {
            let finalists = &ranking[..ranking.len().min(FINALISTS)];
            let words = self.words_of_all(finalists, Some((8 * sample).min(REPORTED_WHOLE)))?;
            best = words.into_iter().zip(finalists).min_by_key(|&(words, _)| words).map_or(best, |(_, &best)| best);
        }
        let compared = [best, rule, untiled];
        let estimate = Some(REPORTED_WHOLE).filter(|&limit| multiply_adds(self.shape) > limit);
        let words = self.words_of_all(&compared, estimate)?;
        let choice =
            |index: usize| Choice { tiling: compared[index].tiling, pad: compared[index].pad, words: words[index] };
        Ok(Tuned {
            best: choice((0..words.len()).min_by_key(|&index| words[index]).unwrap_or(0)),
            rule: choice(1),
            untiled: choice(2),
            lower_bound_words: self.lower_bound_words(),
            trials: ranking.len(),
            sampled: sample.is_some(),
            estimated: estimate.is_some(),
        })
    }

    /// The entries of C that stay in registers.
    pub(super) fn register_block(&self) -> Size {
        self.block.map_or(Size::new(1, 1), AnyBlock::size)
    }

    /// Each operand must come in and C go out, and no schedule with M words of fast memory reads fewer than
    /// 2·r·k·c/√M − 2M.
    pub(super) fn lower_bound_words(&self) -> u64 {
        let Size { rows, cols } = self.register_block();
        let above: u64 = self.target.levels.iter().rev().skip(1).map(CacheConfig::size).sum();
        let fast = self.target.capacity_words() + self.target.word.words(above) + (rows * cols + rows + cols) as u64;
        let input_output = laws::matmul_io_words(self.shape, fast).unwrap_or(0).saturating_sub(2 * fast);
        let read: u64 =
            self.shape.operands().iter().filter_map(|&size| laws::lines(size, self.target.line_words)).sum();
        input_output.max(read * self.target.line_words as u64 + (self.shape.rows * self.shape.cols) as u64)
    }

    /// The multiply-adds by which the search judges a candidate, unless it can afford them all. Good tiles move some
    /// 2/√M words for each, so these refill the cache many times over.
    fn sample(&self) -> Option<u64> {
        let capacity = self.target.capacity_words();
        let sample = (16 * capacity * capacity.isqrt()).clamp(SEARCHED_WHOLE, REPORTED_WHOLE);
        (multiply_adds(self.shape) > SEARCHED_WHOLE).then_some(sample.min(multiply_adds(self.shape)))
    }

    /// About how many a trial takes.
    fn accesses(&self, sample: Option<u64>) -> u64 {
        let step = if sample.is_some() { self.line_step() as u64 } else { 1 };
        let Size { rows, cols } = self.register_block();
        let for_a_hundred = if self.block.is_some() { (100 / rows + 100 / cols) as u64 + 20 } else { 300 / step + 20 };
        (sample.unwrap_or(multiply_adds(self.shape)) * for_a_hundred).div_ceil(100)
    }

    /// The columns that a sample may step over: a line, unless accesses within one can cause traffic too.
    fn line_step(&self) -> usize {
        let first = self.target.levels[0];
        let is_safe = first.ways() > 1 && first.policies().write == WritePolicy::Back;
        if is_safe { self.target.word.words(first.line_bytes()).max(1) as usize } else { 1 }
    }

    fn words_of_all(&self, candidates: &[Candidate], sample: Option<u64>) -> Result<Vec<u64>> {
        let each = candidates.par_iter().with_max_len(1);
        each.map_init(Vec::new, |slots, &candidate| self.words(candidate, sample, slots)).collect()
    }

    fn words(&self, Candidate { tiling, pad }: Candidate, sample: Option<u64>, slots: &mut Vec<Slot>) -> Result<u64> {
        let Target { ref levels, word, alignment, .. } = self.target;
        let mut model = Model::new(levels, Placement { shape: self.shape, pad, alignment, word }, slots)?;
        let (all, whole, done) = (multiply_adds(self.shape), Tile::whole(self.shape), Cell::new(0));
        let tiles = FirstTiles { tiling, limit: sample.unwrap_or(all), rows: self.register_block().rows, done: &done };
        match (self.block, sample.map(|_| self.line_step())) {
            (Some(block), _) => model.run(&Scheduled::new(tiles, block), whole)?,
            (None, Some(line_words)) => model.run(&Scheduled::new(tiles, RowsByLine { line_words }), whole)?,
            (None, None) => model.run(&Scheduled::new(tiles, Rows), whole)?,
        }
        let words = word.words(model.finish()[levels.len() - 1].bytes);
        Ok((u128::from(words) * u128::from(all) / u128::from(done.get())) as u64)
    }
}

fn multiply_adds(shape: Shape) -> u64 {
    shape.rows as u64 * shape.inner as u64 * shape.cols as u64
}

/// A tiling, cut off once `limit` multiply-adds are `done`. The last tile is cut at a multiple of `rows`.
struct FirstTiles<'a> {
    tiling: Tiling,
    limit: u64,
    rows: usize,
    done: &'a Cell<u64>,
}

impl Schedule for FirstTiles<'_> {
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError> {
        Ok(self.tiling.tiles(whole)?.map_while(|mut tile| {
            let (left, shape) = (self.limit.checked_sub(self.done.get()).filter(|&left| left > 0)?, tile.shape());
            if multiply_adds(shape) > left {
                let rows = (left.div_ceil((shape.inner * shape.cols) as u64) as usize).next_multiple_of(self.rows);
                tile =
                    Tile::new(tile.rows().start..tile.rows().start + rows.min(shape.rows), tile.inner(), tile.cols());
            }
            self.done.set(self.done.get() + multiply_adds(tile.shape()));
            Some(tile)
        }))
    }
}
