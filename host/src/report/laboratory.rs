//! Laboratory runs as tables and as JSON.

use std::io::{self, Write};
use std::ops::Range;

use serde_json::{Map, Value, json};
use tilewright_core::cache::{Counters, Resident};
use tilewright_core::lab::Setup;

use super::studies::{self, Studied};
use super::table::{Table, ratio, thousands};
use crate::workload::job::Problem;
use crate::workload::laboratory::{LabRun, Step, WORD_BYTES};

/// A result with more entries than this is left to `--json`.
const SHOWN_ENTRIES: usize = 64;

/// The eight counters, as scripts know them.
pub fn named(counters: Counters) -> [(&'static str, u64); 8] {
    [
        ("accesses", counters.accesses),
        ("hits", counters.hits),
        ("reads", counters.reads),
        ("eviction_writes", counters.eviction_writes),
        ("flush_writes", counters.flush_writes),
        ("transfers", counters.transfers()),
        ("evictions", counters.evictions),
        ("peak_lines", counters.peak_lines),
    ]
}

fn counters_json(counters: Counters) -> impl Iterator<Item = (String, Value)> {
    named(counters).into_iter().map(|(name, count)| (name.to_owned(), count.into()))
}

fn studied(run: &LabRun) -> Studied<'_> {
    Studied {
        name: run.kernel.name(),
        line_bytes: run.job.setup.line_words as u64 * u64::from(WORD_BYTES),
        lines: run.job.setup.frames,
        misses: run.outcome.counters.misses(),
        miss_curve: run.outcome.miss_curve.as_ref(),
        optimal_misses: run.outcome.optimal_misses,
    }
}

fn compulsory(run: &LabRun) -> u64 {
    run.job.job.compulsory_transfers(run.job.setup.line_words).unwrap_or(0)
}

pub fn json(runs: &[LabRun]) -> Value {
    let run_json = |run: &LabRun| {
        let outcome = &run.outcome;
        let mut object = Map::from_iter([("kernel".to_owned(), run.kernel.name().into())]);
        object.extend(counters_json(outcome.counters));
        let mut add = |key: &str, value| object.insert(key.to_owned(), value);
        add("compulsory_transfers", compulsory(run).into());
        add("tile", json!(run.job.job.tile_text()));
        add("digest", outcome.digest.to_string().into());
        add("values", json!(outcome.values));
        if let Some(order) = &outcome.order {
            add("calls", outcome.recursion.calls.into());
            add("max_depth", outcome.recursion.max_depth.into());
            add("order", json!(order));
        }
        if let Some(steps) = &run.steps {
            add("steps", steps.iter().map(step_json).collect());
        }
        object.extend(studies::json(&studied(run)));
        Value::Object(object)
    };
    json!({ "runs": runs.iter().map(run_json).collect::<Value>() })
}

fn step_json(step: &Step) -> Value {
    let bounds = |range: Range<usize>| json!([range.start, range.end]);
    let resident = |resident: &Resident| json!({ "line": resident.line, "dirty": resident.dirty });
    let mut object = json!({
        "rows": bounds(step.tile.rows()),
        "inner": bounds(step.tile.inner()),
        "cols": bounds(step.tile.cols()),
        "partial": step.partial,
        "resident": step.residents.iter().map(resident).collect::<Value>(),
    });
    counters_json(step.counters).for_each(|(name, count)| object[name] = count);
    object
}

pub fn write(out: &mut impl Write, runs: &[LabRun]) -> io::Result<()> {
    let Some(first) = runs.first() else { return Ok(()) };
    let (problem, Setup { line_words, frames, .. }) = (first.job.job.problem(), first.job.setup);
    let bytes = thousands((line_words * frames) as u64 * u64::from(WORD_BYTES));
    writeln!(out, "{problem} in the laboratory: {frames} frames of {line_words} words ({bytes} bytes)\n")?;
    for run in runs {
        if let Some(steps) = &run.steps {
            writeln!(out, "{}, after each tile:\n{}", run.kernel.name(), steps_table(problem, steps))?;
        }
    }
    writeln!(out, "{}", comparison(runs))?;
    write_result(out, runs, first)?;
    studies::write(out, &runs.iter().map(studied).collect::<Vec<_>>())
}

fn comparison(runs: &[LabRun]) -> Table {
    let transposes = runs.iter().any(|run| run.outcome.order.is_some());
    let counters = named(Counters::default()).map(|(name, _)| name);
    let recursion = ["calls", "max_depth"].into_iter().filter(|_| transposes);
    let header = ["kernel", "tile"].into_iter().chain(counters).chain(recursion).chain([
        "vs best",
        "compulsory",
        "vs compulsory",
    ]);
    let mut table = Table::new(header).label_columns(2);
    let best = runs.iter().map(|run| run.outcome.counters.transfers()).min().unwrap_or(0);
    for run in runs {
        let (counters, recursion) = (run.outcome.counters, run.outcome.recursion);
        let mut row = vec![run.kernel.name().to_owned(), run.job.job.tile_text().unwrap_or_else(|| "-".into())];
        row.extend(named(counters).map(|(_, count)| thousands(count)));
        row.extend([recursion.calls, recursion.max_depth as u64].map(thousands).into_iter().filter(|_| transposes));
        row.extend([
            ratio(counters.transfers(), best),
            thousands(compulsory(run)),
            ratio(counters.transfers(), compulsory(run)),
        ]);
        table.row(row);
    }
    table
}

fn write_result(out: &mut impl Write, runs: &[LabRun], first: &LabRun) -> io::Result<()> {
    let values = &first.outcome.values;
    if runs.len() > 1 {
        let agree = runs.iter().all(|run| run.outcome.values == *values);
        write!(out, "The kernels' results {}. ", if agree { "are equal" } else { "DIFFER" })?;
    }
    let (name, cols) = match first.job.job.problem() {
        Problem::Matmul(shape) => ("C", shape.cols),
        Problem::Transpose(size) => ("Aᵀ", size.rows),
        Problem::AxpyDot(_) => ("z·z", 1),
    };
    if values.len() > SHOWN_ENTRIES {
        return writeln!(out, "--json lists the {} entries of {name}.", thousands(values.len() as u64));
    }
    writeln!(out, "{name} = {}", if values.is_empty() { "(empty)".into() } else { matrix_text(values.chunks(cols)) })
}

/// `1 2 / 3 4`.
fn matrix_text<'a>(rows: impl Iterator<Item = &'a [i64]>) -> String {
    rows.map(|row| row.iter().map(i64::to_string).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(" / ")
}

fn steps_table(problem: Problem, steps: &[Step]) -> Table {
    let counters = ["accesses", "hits", "reads", "eviction_writes", "evictions"];
    let lists = ["partial result", "resident lines, oldest first (* dirty)"];
    let mut table =
        Table::new(["tile", "bounds"].into_iter().chain(counters).chain(lists)).label_columns(2).trailing_labels(2);
    for (number, step) in (1..).zip(steps) {
        let (tile, counters) = (step.tile, step.counters);
        let bounds = match problem {
            Problem::Matmul(_) => format!("i={:?} k={:?} j={:?}", tile.rows(), tile.inner(), tile.cols()),
            Problem::Transpose(_) => format!("i={:?} j={:?}", tile.rows(), tile.cols()),
            Problem::AxpyDot(_) => format!("i={:?}", tile.cols()),
        };
        let resident = |resident: &Resident| format!("{}{}", resident.line, if resident.dirty { "*" } else { "" });
        let mut row = vec![thousands(number), bounds];
        row.extend(
            [counters.accesses, counters.hits, counters.reads, counters.eviction_writes, counters.evictions]
                .map(thousands),
        );
        row.push(matrix_text(step.partial.iter().map(Vec::as_slice)));
        row.push(step.residents.iter().map(resident).collect::<Vec<_>>().join(" "));
        table.row(row);
    }
    table
}
