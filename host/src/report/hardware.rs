//! Kernels on hardware caches, as tables and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};
use tilewright_core::matrix::Storage;

use super::levels::{self, CLASS_COLUMNS, COUNT_COLUMNS, REGION_COLUMNS};
use super::studies::{self, Studied};
use super::table::{Table, ratio, thousands};
use crate::workload::hardware::HardwareRun;
use crate::workload::job::Problem;
use crate::workload::levels::Levels;

fn studied(run: &HardwareRun) -> Studied<'_> {
    Studied::new(run.kernel.name(), &run.analysis)
}

pub fn json(asked: &Levels, runs: &[HardwareRun]) -> Value {
    let run_json = |run: &HardwareRun| {
        let mut levels = levels::json(asked, &run.analysis, "operands");
        for (object, level) in levels.iter_mut().zip(&run.analysis.levels) {
            object["compulsory_bytes"] =
                (run.workload.traffic(level).compulsory_words * u64::from(run.workload.word_bytes)).into();
        }
        let mut object = json!({ "kernel": run.kernel.name(), "tile": run.workload.tile_text(), "levels": levels });
        if let Some(trial) = &run.padding {
            object["padding"] =
                json!({ "pad": trial.pad, "misses": trial.misses, "recommended": trial.helps.is_some() });
        }
        studies::json(&studied(run)).into_iter().for_each(|(key, value)| object[key] = value);
        object
    };
    json!({ "runs": runs.iter().map(run_json).collect::<Value>() })
}

pub fn write(out: &mut impl Write, problem: Problem, asked: &Levels, runs: &[HardwareRun]) -> io::Result<()> {
    let Some(first) = runs.first() else { return Ok(()) };
    writeln!(out, "{problem}, {}-byte elements, {}", first.workload.word_bytes, storage_text(first.workload.storage))?;
    levels::write_caches(out, asked)?;
    write!(out, "\n{}", comparison(runs))?;

    let mut operands = Table::new(["kernel", "level", "operand"].into_iter().chain(REGION_COLUMNS)).label_columns(3);
    let mut classes = Table::new(["kernel", "level"].into_iter().chain(CLASS_COLUMNS)).label_columns(2);
    for run in runs {
        let kernel = || std::iter::once(run.kernel.name().to_owned());
        levels::region_rows(&run.analysis).for_each(|row| operands.row(kernel().chain(row)));
        for (depth, level) in run.analysis.levels.iter().enumerate() {
            classes.row(kernel().chain([levels::name(depth)]).chain(levels::class_cells(level).into_iter().flatten()));
        }
    }
    write!(out, "\n{operands}")?;
    if first.analysis.levels[0].classes.is_some() {
        write!(out, "\n{classes}")?;
        runs.iter().try_for_each(|run| write_advice(out, run))?;
    }
    studies::write(out, &runs.iter().map(studied).collect::<Vec<_>>())
}

pub fn storage_text(storage: Storage) -> String {
    let padded = |order: &str, pad| if pad == 0 { order.to_owned() } else { format!("{order} with {pad} of padding") };
    match storage {
        Storage::RowMajor { pad } => padded("row-major", pad),
        Storage::ColMajor { pad } => padded("column-major", pad),
        Storage::TileMajor { side } => format!("stored in tiles of {side}"),
        other => format!("{other:?}"),
    }
}

fn comparison(runs: &[HardwareRun]) -> Table {
    let header = ["kernel", "tile", "level"].into_iter().chain(COUNT_COLUMNS).chain(["vs best", "vs compulsory"]);
    let mut table = Table::new(header).label_columns(3);
    let traffic = |run: &HardwareRun, depth: usize| run.workload.traffic(&run.analysis.levels[depth]);
    for run in runs {
        for (depth, level) in run.analysis.levels.iter().enumerate() {
            let (own, best) =
                (traffic(run, depth), runs.iter().map(|run| traffic(run, depth).words).min().unwrap_or(0));
            let labels = [
                run.kernel.name().to_owned(),
                run.workload.tile_text().unwrap_or_else(|| "-".into()),
                levels::name(depth),
            ];
            let ratios = [ratio(own.words, best), ratio(own.words, own.compulsory_words)];
            table.row(labels.into_iter().chain(levels::count_cells(level)).chain(ratios));
        }
    }
    table
}

fn write_advice(out: &mut impl Write, run: &HardwareRun) -> io::Result<()> {
    let Some(trial) = &run.padding else { return Ok(()) };
    let (kernel, depth) = (run.kernel.name(), trial.helps.unwrap_or(0));
    let (before, after) = (thousands(run.analysis.levels[depth].counts.misses), thousands(trial.misses[depth]));
    let level = levels::name(depth);
    match trial.helps {
        Some(_) => writeln!(
            out,
            "\n{kernel}: --pad {} is recommended. It cuts {level}'s misses from {before} to {after}.",
            trial.pad
        ),
        None => writeln!(
            out,
            "\n{kernel}: a line of padding would leave {level} with {after} misses, which saves less than a fifth."
        ),
    }
}
