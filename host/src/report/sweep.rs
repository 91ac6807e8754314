//! A sweep as a table, as CSV and as JSON. All three have a row for each point, kernel and level.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::levels;
use super::table::{Table, ratio, thousands};
use crate::workload::experiment::{CacheSetup, Experiment};
use crate::workload::sweep::{Axis, Cost, Parameter, Point};

pub struct SweepResult {
    /// What the axes vary from.
    pub plan: Experiment,
    pub axes: Vec<Axis>,
    pub points: Vec<Point>,
}

struct Row {
    cells: Map<String, Value>,
    cost: Cost,
}

fn rows(result: &SweepResult) -> impl Iterator<Item = Row> {
    let row = |point: &Point, depth: usize, cost: Cost| {
        let names = result.axes.iter().map(|axis| axis.parameter.name().to_owned());
        let mut cells: Map<_, _> = names.zip(point.values.iter().map(|&value| value.into())).collect();
        let mut add = |key: &str, value| cells.insert(key.to_owned(), value);
        add("kernel", point.kernel.name().into());
        add("kernel_tile", json!(point.tile));
        add("level", (depth + 1).into());
        add("accesses", cost.accesses.into());
        add("misses", cost.misses.into());
        if point.optimal_misses.is_some() {
            add("optimal_misses", json!(point.optimal_misses.filter(|_| depth == 0)));
        }
        add("words", cost.traffic.words.into());
        add("compulsory_words", cost.traffic.compulsory_words.into());
        if let Some(words) = cost.traffic.io_bound_words {
            add("io_bound_words", words.into());
        }
        Row { cells, cost }
    };
    result
        .points
        .iter()
        .flat_map(move |point| point.levels.iter().enumerate().map(move |(depth, &cost)| row(point, depth, cost)))
}

pub fn json(result: &SweepResult) -> Value {
    json!({ "rows": rows(result).map(|row| Value::Object(row.cells)).collect::<Value>() })
}

fn text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}

pub fn write_csv(out: &mut impl Write, result: &SweepResult) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for (index, row) in rows(result).enumerate() {
        if index == 0 {
            writer.write_record(row.cells.keys())?;
        }
        writer.write_record(row.cells.values().map(text))?;
    }
    Ok(writer.flush()?)
}

pub fn write(out: &mut impl Write, result: &SweepResult) -> io::Result<()> {
    let varies = |parameter| result.axes.iter().any(|axis| axis.parameter == parameter);
    let problem = result.plan.problem;
    write!(out, "{}", if varies(Parameter::Size) { problem.name().to_owned() } else { problem.to_string() })?;
    match &result.plan.machine {
        CacheSetup::Laboratory { line_words, .. } if varies(Parameter::Frames) => {
            writeln!(out, " in the laboratory: lines of {line_words} words")?
        }
        CacheSetup::Laboratory { line_words, frames } => {
            writeln!(out, " in the laboratory: {frames} frames of {line_words} words")?
        }
        CacheSetup::Hardware { levels, word_bytes } => {
            writeln!(
                out,
                ", {word_bytes}-byte words{}",
                if varies(Parameter::Capacity) { "; capacity replaces L1's size" } else { "" }
            )?;
            levels::write_caches(out, levels)?;
        }
    }

    let mut rows = rows(result).peekable();
    let Some(first) = rows.peek() else { return Ok(()) };
    let bound = first.cost.traffic.io_bound_words.map(|_| "vs io_bound");
    let header = first.cells.keys().map(String::as_str).chain(["vs compulsory"]).chain(bound);
    let mut table = Table::new(header).label_columns(result.axes.len() + 2);
    for Row { cells, cost: Cost { traffic, .. } } in rows {
        let cells = cells.values().map(|cell| cell.as_u64().map_or_else(|| text(cell), thousands));
        let bounds = [Some(traffic.compulsory_words), traffic.io_bound_words].into_iter().flatten();
        table.row(cells.chain(bounds.map(|bound| ratio(traffic.words, bound))));
    }
    write!(out, "\n{table}")?;
    if bound.is_some() {
        writeln!(out, "\nio_bound_words is 2·r·k·c/√M, the leading term of the lower bound for a cache of M words.")?;
    }
    Ok(())
}
