//! The results of the two tuners.

use serde::{Serialize, Serializer};
use tilewright_core::schedule::Shape;
use tilewright_gemm::BlockSizes;

use super::bench::{add_machine, figure};
use super::document::{Document, Report, Topic};
use super::levels;
use crate::measure::results::HostDescription;
use crate::measure::tune::blocks::{Contender, Duel, TunedBlocks};
use crate::measure::tune::problem::TileProblem;
use crate::measure::tune::tiles::{Choice, TunedTiles};
use crate::table::{Table, ratio, thousands};
use crate::workload::experiment::CacheSetup;

const CANDIDATES: Topic = Topic { heading: "Candidates", lead: "" };
const USAGE: Topic = Topic { heading: "How to use the best", lead: "" };

#[derive(Serialize)]
pub struct TilesReport {
    #[serde(skip)]
    caches: CacheSetup,
    /// The level whose traffic was minimised, where the first is 1.
    #[serde(skip)]
    level: usize,
    #[serde(skip)]
    shape: Shape,
    #[serde(skip)]
    sampled: bool,
    best: ChoiceReport,
    rule: ChoiceReport,
    untiled: ChoiceReport,
    lower_bound_words: u64,
    candidates: usize,
    estimated: bool,
    flags: String,
    rust: String,
}

#[derive(Serialize)]
struct ChoiceReport {
    tile: Extents,
    order: &'static str,
    pad: usize,
    words: u64,
}

/// Three extents, written as `[rows, inner, cols]`.
#[derive(Clone, Copy, PartialEq)]
struct Extents(Shape);

impl Serialize for Extents {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.0.rows, self.0.inner, self.0.cols].serialize(serializer)
    }
}

impl From<BlockSizes> for Extents {
    fn from(BlockSizes { rows, inner, cols }: BlockSizes) -> Self {
        Self(Shape::new(rows, inner, cols))
    }
}

impl TilesReport {
    pub fn new(caches: CacheSetup, level: usize, problem: &TileProblem, tuned: &TunedTiles) -> Self {
        let [best, rule, untiled] = [tuned.best, tuned.rule, tuned.untiled].map(|Choice { tiling, pad, words }| {
            ChoiceReport { tile: Extents(tiling.tile), order: tiling.order.name(), pad, words }
        });
        let kernel = problem.block.map_or("tiled".into(), |block| format!("register --block {}", block.size()));
        let (tile @ Shape { rows, inner, cols }, order, pad) = (best.tile.0, tuned.best.tiling.order, best.pad);
        Self {
            caches,
            level,
            shape: problem.shape,
            sampled: tuned.sampled,
            best,
            rule,
            untiled,
            lower_bound_words: tuned.lower_bound_words,
            candidates: tuned.trials,
            estimated: tuned.estimated,
            flags: format!("--kernel {kernel} --tile {tile} --order {} --pad {pad}", order.name()),
            rust: format!(
                "const TILING: Tiling = Tiling::new(Shape::new({rows}, {inner}, {cols}), Order::{order:?});\n\
                 const PAD: usize = {pad};"
            ),
        }
    }
}

impl Report for TilesReport {
    fn document(&self) -> Document {
        let mut document = Document::new("tune", format!("Tiles for matmul {}", self.shape));
        match &self.caches {
            CacheSetup::Laboratory { line_words, frames } => {
                document.fact("laboratory", format!("{frames} frames of {line_words} words"));
            }
            CacheSetup::Hardware { machine, word_bytes } => {
                levels::add_machine(&mut document, machine);
                document.fact(
                    "traffic",
                    format!("words of {word_bytes} bytes between L{} and what is below it", self.level),
                );
            }
        }
        let mut table = Table::new(["", "tile", "order", "pad", "words moved", "vs bound", "vs rule"]).label_columns(3);
        for (name, choice) in [("best", &self.best), ("3T² rule", &self.rule), ("untiled", &self.untiled)] {
            let cells = [name.into(), choice.tile.0.to_string(), choice.order.into(), choice.pad.to_string()];
            let ratios = [self.lower_bound_words, self.rule.words].map(|unit| ratio(choice.words, unit));
            table.row(cells.into_iter().chain([thousands(choice.words)]).chain(ratios));
        }
        table.row(["lower bound", "", "", "", &thousands(self.lower_bound_words)]);

        let section = document.section(CANDIDATES);
        section.table(table);
        let how = if self.sampled { ", each by its first tiles" } else { "" };
        section.note(format!("{} candidates were simulated{how}.", thousands(self.candidates as u64)));
        if self.estimated {
            section.note("The words moved are extrapolated from the first tiles too. `sim` counts them exactly.");
        }
        let section = document.section(USAGE);
        section.note("For `tilewright sim`:");
        section.code(&self.flags);
        section.note("In Rust:");
        let import = "use tilewright_core::schedule::{Order, Shape, Tiling};";
        section.code(format!("{import}\n{} // rows start `cols + PAD` elements apart", self.rust));
        document
    }
}

#[derive(Serialize)]
pub struct BlocksReport {
    #[serde(skip)]
    shape: Shape,
    #[serde(skip)]
    duel_was_won: bool,
    machine: HostDescription,
    best: Extents,
    defaults: Extents,
    modelled: usize,
    timed: Vec<TimedBlocks>,
    rank_correlation: Option<f64>,
    confirmation: Option<Confirmation>,
    flags: String,
    rust: String,
}

#[derive(Serialize)]
struct TimedBlocks {
    blocks: Extents,
    model_rank: usize,
    model_seconds: f64,
    gflops: f64,
    speedup: f64,
}

#[derive(Serialize)]
struct Confirmation {
    blocks: Extents,
    pairs: usize,
    wins: usize,
    speedup: f64,
}

impl BlocksReport {
    pub fn new(shape: Shape, tuned: TunedBlocks) -> Self {
        let timed = |&Contender { blocks, model_rank, model_seconds, gflops, speedup }| TimedBlocks {
            blocks: blocks.into(),
            model_rank,
            model_seconds,
            gflops,
            speedup,
        };
        let confirmation = |Duel { challenger, pairs, wins, speedup }| Confirmation {
            blocks: challenger.into(),
            pairs,
            wins,
            speedup,
        };
        let best = Extents::from(tuned.best());
        Self {
            shape,
            duel_was_won: tuned.duel.as_ref().is_some_and(Duel::is_won),
            best,
            defaults: tuned.defaults().into(),
            modelled: tuned.modelled,
            timed: tuned.contenders.iter().map(timed).collect(),
            rank_correlation: tuned.rank_correlation,
            confirmation: tuned.duel.map(confirmation),
            flags: format!("--blocks {}", best.0),
            rust: format!("let engine = Engine::new().with_blocks({:?});", tuned.best()),
            machine: tuned.machine,
        }
    }
}

impl Report for BlocksReport {
    fn document(&self) -> Document {
        let mut document =
            Document::new("tune", format!("Block sizes for the GEMM on {}, in f64 on one thread", self.shape));
        document.fact("processor", &self.machine.cpu);
        add_machine(&mut document, &self.machine);
        document.fact("back end", &self.machine.backend);
        let gain = |speedup: f64| format!("{:+.1}%", 100.0 * (speedup - 1.0));
        let rows = self.timed.iter().map(|&TimedBlocks { blocks, model_rank, model_seconds, gflops, speedup }| {
            let speedup = if blocks == self.defaults { "defaults".into() } else { gain(speedup) };
            [blocks.0.to_string(), model_rank.to_string(), figure(1e3 * model_seconds), figure(gflops), speedup]
        });

        let section = document.section(CANDIDATES);
        section.table(Table::new(["blocks", "model rank", "model ms", "best GFLOP/s", "median gain"]).rows(rows));
        section.note(format!("{} block sizes were modelled, and {} were timed.", self.modelled, self.timed.len()));
        if let Some(correlation) = self.rank_correlation {
            section.note(format!(
                "The model's ranking and the measured one have a correlation of {correlation:.2} (Spearman's; 1 is the \
                 same order, and 0 is unrelated)."
            ));
        }
        section.note(match self.confirmation {
            None => "Nothing was faster than the defaults: keep them.".into(),
            Some(Confirmation { blocks, pairs, wins, speedup }) => {
                let verdict = if self.duel_was_won { "use it" } else { "no clear gain, so keep the defaults" };
                format!(
                    "In {pairs} new pairs of runs, {} won {wins} and gained {}: {verdict}.",
                    blocks.0,
                    gain(speedup)
                )
            }
        });
        let section = document.section(USAGE);
        section.note("For `tilewright multiply`, `bench` and `sim --kernel packed`:");
        section.code(&self.flags);
        section.note("In Rust:");
        section.code(format!("use tilewright::{{BlockSizes, Engine}};\n{}", self.rust));
        document
    }
}
