//! The page of `sim` in the laboratory.

use tilewright_core::lab::Setup;

use super::curves::{self, Product};
use super::player::player;
use super::recording::Recording;
use super::{Page, maps};
use crate::report::chart::Hue;
use crate::report::chart::axis::{Axis, Spacing, short};
use crate::report::chart::bars::{self, Bar, Part};
use crate::report::chart::heat::Panel;
use crate::report::hardware::storage_text;
use crate::report::laboratory::named;
use crate::report::studies::Studied;
use crate::report::table::thousands;
use crate::workload::Error;
use crate::workload::experiment::Kernel;
use crate::workload::job::Problem;
use crate::workload::laboratory::{LabJob, Placement, WORD_BYTES};

/// Runs the jobs, of which there must be one.
pub fn page(jobs: &[(Kernel, LabJob)]) -> Result<Page, Error> {
    let runs = jobs.iter().map(|(kernel, job)| Recording::new(*kernel, job)).collect::<Result<Vec<_>, _>>()?;
    let (problem, Setup { line_words, frames, storage, .. }) = (jobs[0].1.job.problem(), jobs[0].1.setup);
    let line_bytes = line_words as u64 * u64::from(WORD_BYTES);
    let cache = format!("{frames} frames of {line_words} words");
    let subtitle = format!("{problem}, {cache}");

    let mut page = Page::new("sim", format!("{problem} in the laboratory"));
    page.fact("cache", format!("{cache} ({} bytes)", thousands(frames as u64 * line_bytes)));
    page.fact("policy", "fully associative, LRU, write-back");
    page.fact("storage", storage_text(storage));

    let section =
        page.section("Player", "Every load and store, as the simulator reported it. Drag along the curves to scrub.");
    if runs.iter().all(|run| run.outcome.counters.accesses == 0) {
        section.note("This problem has no accesses.");
    } else {
        section.block(player(&runs));
    }

    add_traffic(&mut page, &subtitle, &runs);
    let kernels: Vec<_> = runs.iter().map(|run| (run.kernel.name(), panels(run))).collect();
    maps::add_operands(page.section("Misses by operand", maps::OPERANDS_LEAD), "", &subtitle, &kernels);

    let studied = runs.iter().map(|run| Studied {
        name: run.kernel.name(),
        line_bytes,
        lines: frames,
        misses: run.outcome.counters.misses(),
        miss_curve: run.outcome.miss_curve.as_ref(),
        optimal_misses: None,
    });
    let product = match problem {
        Problem::Matmul(shape) => Some(Product { shape, line_words: line_words as u64 }),
        _ => None,
    };
    curves::add(&mut page, &subtitle, &studied.collect::<Vec<_>>(), product);
    Ok(page)
}

fn add_traffic(page: &mut Page, subtitle: &str, runs: &[Recording<'_>]) {
    let section = page.section(
        "Traffic",
        "The lines that move between the cache and memory. The compulsory traffic reads every operand once and writes \
         the result once.",
    );
    let bar = |run: &Recording<'_>| {
        let counters = run.outcome.counters;
        let parts = vec![
            Part::named("reads", Hue::Blue, counters.reads as f64),
            Part::named("eviction writes", Hue::Orange, counters.eviction_writes as f64),
            Part::named("flush writes", Hue::Green, counters.flush_writes as f64),
        ];
        Bar { label: run.kernel.name().into(), parts, figure: thousands(counters.transfers()) }
    };
    let compulsory = runs.iter().filter_map(|run| run.job.job.compulsory_transfers(run.job.setup.line_words)).min();
    let mark = compulsory.map(|lines| ("compulsory", lines as f64));
    let bars: Vec<Bar> = runs.iter().map(bar).collect();
    let drawing = bars::draw(&Axis::new("lines moved", Spacing::Linear, short), &bars, mark);
    section.chart("traffic", drawing.titled("Transfers", subtitle));

    let counters = named(runs[0].outcome.counters).map(|(name, _)| name);
    let rows = runs.iter().map(|run| {
        let labels = [run.kernel.name().into(), run.job.job.tile_text().unwrap_or_else(|| "-".into())];
        labels.into_iter().chain(named(run.outcome.counters).map(|(_, count)| thousands(count)))
    });
    section.table(["kernel", "tile"].into_iter().chain(counters), 2, rows);
}

fn panels(run: &Recording<'_>) -> Vec<Panel> {
    let line_words = run.job.setup.line_words;
    let misses_of = |line: usize| run.line_misses.get(&line).copied().unwrap_or(0);
    let panel = |operand: &Placement| {
        let last = operand.addresses().max()?;
        let misses = (operand.start / line_words..=last / line_words).map(misses_of).sum();
        let line_misses = |row, col| misses_of(operand.address(row, col) / line_words);
        Some(maps::operand(operand.name, operand.size, misses, line_misses))
    };
    run.operands.iter().filter_map(panel).collect()
}
