//! What the tuners found, as text and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};
use tilewright_core::schedule::Shape;

use super::bench::figure;
use super::table::{Table, ratio, thousands};
use crate::BlockSizes;
use crate::measure::tune::blocks::{self, Contender};
use crate::measure::tune::tiles::{self, Choice};

/// As `sim` takes them.
fn tile_flags(problem: &tiles::TileProblem, choice: Choice) -> String {
    let kernel = problem.block.map_or("tiled".into(), |block| format!("register --block {}", block.size()));
    format!(
        "--kernel {kernel} --tile {} --order {} --pad {}",
        choice.tiling.tile,
        choice.tiling.order.name(),
        choice.pad
    )
}

fn tile_constants(Choice { tiling, pad, .. }: Choice) -> String {
    let (Shape { rows, inner, cols }, order) = (tiling.tile, tiling.order);
    format!(
        "const TILING: Tiling = Tiling::new(Shape::new({rows}, {inner}, {cols}), Order::{order:?});\n\
         const PAD: usize = {pad};"
    )
}

pub fn write_tiles(out: &mut impl Write, problem: &tiles::TileProblem, tuned: &tiles::Tuned) -> io::Result<()> {
    let mut table = Table::new(["", "tile", "order", "pad", "words moved", "vs bound", "vs rule"]).label_columns(3);
    for (name, Choice { tiling, pad, words }) in
        [("best", tuned.best), ("3T² rule", tuned.rule), ("untiled", tuned.untiled)]
    {
        let ratios = [tuned.lower_bound_words, tuned.rule.words].map(|unit| ratio(words, unit));
        let cells =
            [name.into(), tiling.tile.to_string(), tiling.order.name().into(), pad.to_string(), thousands(words)];
        table.row(cells.into_iter().chain(ratios));
    }
    table.row(["lower bound", "", "", "", &thousands(tuned.lower_bound_words)]);
    let by = if tuned.sampled { ", each by its first tiles" } else { "" };
    writeln!(out, "Simulated {} candidates for matmul {}{by}.", thousands(tuned.trials as u64), problem.shape)?;
    if tuned.estimated {
        writeln!(out, "The words moved are scaled up from the first tiles too; `sim` counts them exactly.")?;
    }
    writeln!(out, "\n{table}\nFor `tilewright sim`:\n    {}\n\nIn Rust:", tile_flags(problem, tuned.best))?;
    writeln!(out, "    use tilewright_core::schedule::{{Order, Shape, Tiling}};")?;
    writeln!(
        out,
        "    {} // rows start `cols + PAD` elements apart",
        tile_constants(tuned.best).replace('\n', "\n    ")
    )
}

pub fn tiles_json(problem: &tiles::TileProblem, tuned: &tiles::Tuned) -> Value {
    let choice = |Choice { tiling, pad, words }| {
        let Shape { rows, inner, cols } = tiling.tile;
        json!({"tile": [rows, inner, cols], "order": tiling.order.name(), "pad": pad, "words": words})
    };
    json!({
        "best": choice(tuned.best),
        "rule": choice(tuned.rule),
        "untiled": choice(tuned.untiled),
        "lower_bound_words": tuned.lower_bound_words,
        "candidates": tuned.trials,
        "estimated": tuned.estimated,
        "flags": tile_flags(problem, tuned.best),
        "rust": tile_constants(tuned.best),
    })
}

fn block_text(BlockSizes { rows, inner, cols }: BlockSizes) -> String {
    Shape::new(rows, inner, cols).to_string()
}

fn block_code(BlockSizes { rows, inner, cols }: BlockSizes) -> String {
    format!("let engine = Engine::new().with_blocks(BlockSizes {{ rows: {rows}, inner: {inner}, cols: {cols} }});")
}

fn gain(speedup: f64) -> String {
    format!("{:+.1}%", 100.0 * (speedup - 1.0))
}

pub fn write_blocks(out: &mut impl Write, shape: Shape, tuned: &blocks::Tuned) -> io::Result<()> {
    let mut table = Table::new(["blocks", "model rank", "model ms", "best GFLOP/s", "median gain"]);
    for &Contender { blocks, model_rank, model_seconds, gflops, speedup } in &tuned.contenders {
        let speedup = if blocks == tuned.defaults() { "defaults".into() } else { gain(speedup) };
        table.row([block_text(blocks), model_rank.to_string(), figure(1e3 * model_seconds), figure(gflops), speedup]);
    }
    let (modelled, timed) = (tuned.modelled, tuned.contenders.len());
    writeln!(out, "{}", tuned.machine)?;
    writeln!(
        out,
        "The GEMM on {shape} in f64, on one thread. Block sizes modelled: {modelled}; timed: {timed}.\n\n{table}"
    )?;
    if let Some(correlation) = tuned.rank_correlation {
        writeln!(
            out,
            "The model's ranking against the clock's: {correlation:.2} (Spearman; 1 is the same, 0 unrelated)."
        )?;
    }
    match tuned.duel {
        None => writeln!(out, "Nothing was faster than the defaults: keep them.")?,
        Some(duel) => {
            let (name, gain) = (block_text(duel.challenger), gain(duel.speedup));
            let verdict = if duel.is_won() { "use it" } else { "no clear gain, so keep the defaults" };
            writeln!(
                out,
                "In {} new pairs of runs, {name} won {} and gained {gain}: {verdict}.",
                duel.pairs, duel.wins
            )?;
        }
    }
    writeln!(
        out,
        "\nFor `tilewright multiply`, `bench` and `sim --kernel packed`:\n    --blocks {}",
        block_text(tuned.best())
    )?;
    writeln!(out, "\nIn Rust:\n    use tilewright::{{BlockSizes, Engine}};\n    {}", block_code(tuned.best()))
}

pub fn blocks_json(tuned: &blocks::Tuned) -> Value {
    let extents = |BlockSizes { rows, inner, cols }| [rows, inner, cols];
    let contender = |&Contender { blocks, model_rank, model_seconds, gflops, speedup }| {
        json!({
            "blocks": extents(blocks),
            "model_rank": model_rank,
            "model_seconds": model_seconds,
            "gflops": gflops,
            "speedup": speedup,
        })
    };
    let duel = |duel: blocks::Duel| json!({"blocks": extents(duel.challenger), "pairs": duel.pairs, "wins": duel.wins, "speedup": duel.speedup});
    json!({
        "machine": tuned.machine,
        "best": extents(tuned.best()),
        "defaults": extents(tuned.defaults()),
        "modelled": tuned.modelled,
        "timed": tuned.contenders.iter().map(contender).collect::<Value>(),
        "rank_correlation": tuned.rank_correlation,
        "confirmation": tuned.duel.map(duel),
        "flags": format!("--blocks {}", block_text(tuned.best())),
        "rust": block_code(tuned.best()),
    })
}
