//! A replayed trace, as tables and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::levels::{self, CLASS_COLUMNS, COUNT_COLUMNS, REGION_COLUMNS};
use super::studies::{self, Studied};
use super::table::{Table, thousands};
use crate::analysis::Analysis;
use crate::workload::levels::Levels;

pub struct Replay {
    /// The trace's path, as the user gave it.
    pub name: String,
    pub trace: TraceCounts,
    pub levels: Levels,
    pub analysis: Analysis,
}

#[derive(Clone, Copy)]
pub struct TraceCounts {
    pub records: u64,
    pub fetches_left_out: u64,
    /// Lines of a lackey log that the traced program printed.
    pub lines_skipped: u64,
}

pub fn json(replay: &Replay) -> Value {
    let mut object = json!({
        "records": replay.trace.records,
        "fetches_left_out": replay.trace.fetches_left_out,
        "lines_skipped": replay.trace.lines_skipped,
        "levels": levels::json(&replay.levels, &replay.analysis, "regions"),
    });
    studies::json(&Studied::new("trace", &replay.analysis)).into_iter().for_each(|(key, value)| object[key] = value);
    object
}

pub fn write(out: &mut impl Write, replay: &Replay) -> io::Result<()> {
    let Replay { name, trace, analysis, .. } = replay;
    write!(out, "{name}: {} records", thousands(trace.records))?;
    if trace.fetches_left_out > 0 {
        write!(out, "; {} instruction fetches left out (--fetches counts them)", thousands(trace.fetches_left_out))?;
    }
    if trace.lines_skipped > 0 {
        write!(out, "; {} lines of other output skipped", thousands(trace.lines_skipped))?;
    }
    writeln!(out)?;
    levels::write_caches(out, &replay.levels)?;

    let classes = CLASS_COLUMNS.into_iter().filter(|_| analysis.levels[0].classes.is_some());
    let mut table = Table::new(["level"].into_iter().chain(COUNT_COLUMNS).chain(classes));
    for (depth, level) in analysis.levels.iter().enumerate() {
        let classes = levels::class_cells(level).into_iter().flatten();
        table.row([levels::name(depth)].into_iter().chain(levels::count_cells(level)).chain(classes));
    }
    write!(out, "\n{table}")?;

    if !analysis.regions.is_empty() {
        let mut table = Table::new(["level", "region"].into_iter().chain(REGION_COLUMNS)).label_columns(2);
        levels::region_rows(analysis).for_each(|row| table.row(row));
        write!(out, "\n{table}")?;
    }
    studies::write(out, &[Studied::new("trace", analysis)])
}
