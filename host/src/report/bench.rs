//! A benchmark as text.

use std::fmt::{self, Display, Formatter};

use super::table::{Table, thousands};
use crate::measure::results::{Bench, HostDescription, Roofline, Run, Variant};

impl Display for HostDescription {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.cpu, self.system)?;
        for cache in &self.caches {
            write!(f, ", {} {} KiB", cache.name, thousands(cache.bytes as u64 >> 10))?;
        }
        write!(f, "\nBack end {}, built by {}", self.backend, self.compiler)
    }
}

impl Display for Bench {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\nPeak of one core: {:.1} GFLOP/s", self.machine, self.peak_gflops)?;
        writeln!(f, "\nThe ladder at n = {}, in GFLOP/s\n{}", self.focus, self.ladder())?;

        let sized = || self.runs.iter().filter(|run| matches!(run.variant, Variant::Plain | Variant::Padded));
        let by_size = |figure: &dyn Fn(&Run) -> Option<String>| {
            grid(sized().filter_map(|run| Some((run.kernel, size(run.n, !run.default), figure(run)?))))
        };
        let legend = if sized().all(|run| run.default) { "" } else { " (+ has a line of padding after each row)" };
        if sized().any(|run| run.n != self.focus || !run.default) {
            section(f, &format!("GFLOP/s by size{legend}"), by_size(&|run| Some(figure(run.gflops))))?;
        }
        if sized().all(|run| !run.predicted.is_empty()) {
            for (depth, cache) in self.machine.caches.iter().enumerate() {
                let rate = |run: &Run| Some(1e3 * run.predicted.get(depth)?.misses as f64 / (run.n as f64).powi(3));
                let title = format!("Predicted {} misses for each 1,000 multiply-adds", cache.name);
                section(f, &title, by_size(&|run| rate(run).map(figure)))?;
            }
        }

        let swept = self.tile_sweep.iter().map(|point| (point.kernel, point.tile.to_string(), figure(point.gflops)));
        section(f, &format!("GFLOP/s by the side of a run-time tile, at n = {}", self.focus), grid(swept))?;
        let moved =
            self.transposes.iter().map(|run| (run.kernel, size(run.n, run.padded), figure(run.gigabytes_per_second)));
        section(f, "Transposes, in GB/s read and written", grid(moved))?;
        if let Some(roofline) = &self.roofline {
            write_roofline(f, roofline, self.focus)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

impl Bench {
    fn ladder(&self) -> Table {
        let mut cells = Vec::new();
        for run in self.runs.iter().filter(|run| run.n == self.focus) {
            let column = match run.variant {
                Variant::Plain => "plain",
                Variant::Padded => "padded",
                Variant::Scalar => "scalar",
                Variant::RuntimeTile => "run-time tile",
            };
            cells.push((run.kernel, column.to_owned(), figure(run.gflops)));
            if run.default {
                cells.push((run.kernel, "of peak".into(), format!("{:.0}%", 100.0 * run.gflops / self.peak_gflops)));
            }
        }
        for run in self.runs.iter().filter(|run| run.n == self.focus && run.default) {
            cells.push((run.kernel, "ms".into(), figure(1e3 * run.seconds)));
            for (cache, traffic) in self.machine.caches.iter().zip(&run.predicted) {
                cells.push((run.kernel, format!("predicted {} misses", cache.name), thousands(traffic.misses)));
            }
            let counted = run.counted.unwrap_or_default();
            let events = [
                ("counted L1 read misses", counted.l1_read_misses),
                ("counted last-level misses", counted.last_level_misses),
                ("cycles", counted.cycles),
                ("instructions", counted.instructions),
            ];
            cells.extend(events.iter().filter_map(|&(name, count)| Some((run.kernel, name.into(), thousands(count?)))));
        }
        grid(cells.into_iter()).unwrap_or_else(|| Table::new(["kernel"]))
    }
}

fn write_roofline(f: &mut Formatter<'_>, roofline: &Roofline, n: usize) -> fmt::Result {
    let mut ceilings = Table::new(["triad in", "KiB", "GB/s"]);
    for level in &roofline.bandwidths {
        let kibibytes = thousands(level.working_set_bytes as u64 >> 10);
        ceilings.row([level.level.clone(), kibibytes, figure(level.gigabytes_per_second)]);
    }
    writeln!(f, "Ceilings: one chain of multiply-adds does {} GFLOP/s\n{ceilings}", figure(roofline.chain_gflops))?;

    let mut cells = Vec::new();
    for points in roofline.points.chunk_by(|first, second| first.kernel == second.kernel) {
        cells.extend(points.iter().map(|point| (point.kernel, point.level.clone(), figure(point.intensity))));
        let roofs = || points.iter().map(|point| point.roof_gflops);
        let lowest = points.iter().min_by(|first, second| first.roof_gflops.total_cmp(&second.roof_gflops));
        if let Some(point) = lowest {
            // Where no level lowers the roof, all of them are the peak.
            let bound = if roofs().all(|roof| roof == point.roof_gflops) { "peak" } else { &point.level };
            cells.push((point.kernel, "lowest roof".into(), bound.into()));
            cells.push((point.kernel, "its GFLOP/s".into(), figure(point.roof_gflops)));
            cells.push((point.kernel, "measured".into(), figure(point.gflops)));
        }
    }
    let ideal = figure(roofline.ideal_intensity);
    let title =
        format!("Roofline at n = {n}: flops for each simulated byte that a level serves; the ideal n/16 is {ideal}");
    section(f, &title, grid(cells.into_iter()))
}

fn section(f: &mut Formatter<'_>, title: &str, table: Option<Table>) -> fmt::Result {
    table.map_or(Ok(()), |table| writeln!(f, "{title}\n{table}"))
}

/// Arranges cells by their kernel and their column, each in the order of first mention. `None` without cells.
fn grid(cells: impl Iterator<Item = (&'static str, String, String)>) -> Option<Table> {
    let (mut header, mut rows) = (vec!["kernel".to_owned()], Vec::<Vec<String>>::new());
    for (kernel, column, cell) in cells {
        let column = place(&mut header, |name| *name == column, || column.clone());
        let row = place(&mut rows, |row| row[0] == kernel, || vec![kernel.into()]);
        let row = &mut rows[row];
        row.resize(row.len().max(column + 1), String::new());
        row[column] = cell;
    }
    let mut table = (!rows.is_empty()).then(|| Table::new(header))?;
    rows.into_iter().for_each(|row| table.row(row));
    Some(table)
}

/// The index of the wanted item, which is added if need be.
fn place<T>(items: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> usize {
    items.iter().position(is_wanted).unwrap_or_else(|| {
        items.push(make());
        items.len() - 1
    })
}

fn size(n: usize, padded: bool) -> String {
    format!("{n}{}", if padded { "+" } else { "" })
}

/// With two or three digits that matter.
pub(super) fn figure(value: f64) -> String {
    let decimals = [100.0, 1.0, 0.1].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
