//! The page of `sim --cache`.

use tilewright_core::matrix::Layout;

use super::curves::{self, Product};
use super::levels::{self, Run};
use super::{Page, maps, studies};
use crate::report::chart::Hue;
use crate::report::chart::axis::{self, Axis, Spacing};
use crate::report::chart::bars::{self, Bar, Part};
use crate::report::chart::heat::Panel;
use crate::report::hardware::storage_text;
use crate::report::levels::{self as tables, COUNT_COLUMNS};
use crate::report::studies::Studied;
use crate::workload::Error;
use crate::workload::hardware::HardwareRun;
use crate::workload::job::Problem;
use crate::workload::levels::Levels;

/// There must be a run.
pub fn page(asked: &Levels, runs: &[HardwareRun]) -> Result<Page, Error> {
    let workload = &runs[0].workload;
    let problem = workload.job.problem();
    let what = problem.to_string();
    let mut page = Page::new("sim", format!("{problem} on simulated caches"));
    levels::add_facts(&mut page, asked);
    page.fact("elements", format!("{} bytes, {}", workload.word_bytes, storage_text(workload.storage)));

    let named: Vec<Run<'_>> = runs.iter().map(|run| (run.kernel.name(), &run.analysis)).collect();
    add_traffic(&mut page, &what, asked, runs);
    add_operands(&mut page, &what, asked, runs)?;
    levels::add_sets(&mut page, &what, asked, &named);
    levels::add_classes(&mut page, &what, asked, &named);

    let line_bytes = asked.0[0].config.line_bytes();
    let product = match problem {
        Problem::Matmul(shape) => Some(Product { shape, line_words: line_bytes / u64::from(workload.word_bytes) }),
        _ => None,
    };
    let studied: Vec<_> = named.iter().map(|&(name, analysis)| Studied::new(name, analysis)).collect();
    curves::add(&mut page, &format!("{what}, {}", asked.0[0].config), &studied, product);
    Ok(page)
}

fn add_traffic(page: &mut Page, what: &str, asked: &Levels, runs: &[HardwareRun]) {
    let section = page.section(
        "Traffic",
        "The bytes that each level reads from the level below and writes to it, by operand. The compulsory traffic \
         reads every operand once and writes the result once.",
    );
    for (depth, level, subtitle) in levels::each(what, asked) {
        let bar = |run: &HardwareRun| {
            let level = &run.analysis.levels[depth];
            let operands = run.analysis.regions.iter().zip(&level.regions).zip(Hue::ALL);
            let parts = operands.filter(|((region, _), _)| region.bytes > 0).map(|((region, counts), hue)| {
                Part::named(&region.name, hue, (counts.bytes_in + counts.bytes_out) as f64)
            });
            let figure = axis::bytes((level.counts.bytes_in + level.counts.bytes_out) as f64);
            Bar { label: run.kernel.name().into(), parts: parts.collect(), figure }
        };
        let compulsory = runs.iter().map(|run| {
            run.workload.traffic(&run.analysis.levels[depth]).compulsory_words * u64::from(run.workload.word_bytes)
        });
        let mark = compulsory.min().map(|bytes| ("compulsory", bytes as f64));
        let axis = Axis::new("bytes in and out", Spacing::LinearBinary, axis::bytes);
        let drawing = bars::draw(&axis, &runs.iter().map(bar).collect::<Vec<_>>(), mark);
        section.chart(&format!("traffic-{level}"), drawing.titled(format!("{level} traffic"), subtitle));
    }

    let rows = runs.iter().flat_map(|run| {
        run.analysis.levels.iter().enumerate().map(|(depth, level)| {
            let tile = run.workload.tile_text().unwrap_or_else(|| "-".into());
            [run.kernel.name().into(), tile, tables::name(depth)].into_iter().chain(tables::count_cells(level))
        })
    });
    section.table(["kernel", "tile", "level"].into_iter().chain(COUNT_COLUMNS), 3, rows);
}

fn add_operands(page: &mut Page, what: &str, asked: &Levels, runs: &[HardwareRun]) -> Result<(), Error> {
    let section = page.section("Misses by operand", maps::OPERANDS_LEAD);
    if runs[0].analysis.levels[0].line_misses.is_none() {
        section.note(studies::NO_MAPS);
        return Ok(());
    }
    for (depth, level, subtitle) in levels::each(what, asked) {
        let kernels = runs.iter().map(|run| Ok((run.kernel.name(), panels(run, asked, depth)?)));
        maps::add_operands(section, &level, &subtitle, &kernels.collect::<Result<Vec<_>, Error>>()?);
    }
    Ok(())
}

fn panels(run: &HardwareRun, asked: &Levels, depth: usize) -> Result<Vec<Panel>, Error> {
    let level = &run.analysis.levels[depth];
    let lines = level.line_misses.as_deref().unwrap_or_default();
    let mut by_line = vec![0; lines.last().map_or(0, |last| last.line as usize + 1)];
    lines.iter().for_each(|line| by_line[line.line as usize] = line.misses);
    let (word_bytes, line_shift) = (run.workload.word_bytes as usize, level.config.line_bytes().ilog2());

    let arrays = run.workload.arrays(&asked.configs())?;
    let operands = arrays.iter().zip(&run.analysis.regions).zip(&level.regions);
    let panels = operands.filter(|((array, _), _)| !array.size.is_empty()).map(|((array, region), counts)| {
        let line = |row, col| (region.address as usize + array.layout.offset(row, col) * word_bytes) >> line_shift;
        maps::operand(&region.name, array.size, counts.misses, |row, col| *by_line.get(line(row, col)).unwrap_or(&0))
    });
    Ok(panels.collect())
}
