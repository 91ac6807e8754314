//! The miss curve and the optimal misses, for any kind of run.

use serde::Serialize;
use serde::ser::Serializer;

use super::document::{Document, Topic};
use crate::analysis::{Analysis, MissCurve};
use crate::table::{Table, binary_size, ratio, thousands};

pub const CURVES: Topic = Topic {
    heading: "Misses of a fully associative LRU cache, by size",
    lead: "These come from the exact reuse distances. A curve drops where a working set starts to fit. A marker shows \
           the misses of the cache that was simulated. If it is above its curve, conflicts or the replacement policy \
           cost the difference.",
};
const OPTIMAL: Topic = Topic {
    heading: "Optimal replacement",
    lead: "The misses of a fully associative cache with the size of the first level, if it always evicted the line \
           whose next use is furthest away (Belady's rule). No replacement policy can do better.",
};

/// What the studies found out about a run's first level.
#[derive(Serialize)]
pub struct Studied<'a> {
    #[serde(skip)]
    pub name: &'a str,
    #[serde(skip)]
    pub line_bytes: u64,
    #[serde(skip)]
    pub lines: usize,
    #[serde(skip)]
    pub misses: u64,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "steps")]
    pub miss_curve: Option<&'a MissCurve>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimal_misses: Option<u64>,
}

impl<'a> Studied<'a> {
    pub fn new(name: &'a str, analysis: &'a Analysis) -> Self {
        let first = &analysis.levels[0];
        Self {
            name,
            line_bytes: first.config.line_bytes(),
            lines: first.config.lines(),
            misses: first.counts.misses,
            miss_curve: analysis.miss_curve.as_ref(),
            optimal_misses: analysis.optimal_misses,
        }
    }
}

/// Writes a curve as the capacities at which it steps down.
fn steps<S: Serializer>(curve: &Option<&MissCurve>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Step {
        lines: usize,
        misses: u64,
    }
    serializer.collect_seq(curve.iter().flat_map(|curve| {
        let steps = (1..=curve.lines_needed().max(1)).filter(|&lines| lines == 1 || curve.reuses(lines - 1) > 0);
        steps.map(|lines| Step { lines, misses: curve.misses(lines) })
    }))
}

/// Adds a section for each study that was made. All of `runs` used the same cache, and there is at least one.
pub fn add(document: &mut Document, runs: &[&Studied<'_>]) {
    let (first, curves) = (runs[0], || runs.iter().filter_map(|run| run.miss_curve));
    if let Some(needed) = curves().map(MissCurve::lines_needed).max() {
        let mut capacities: Vec<usize> =
            (0..=needed.next_power_of_two().ilog2()).map(|bits| 1 << bits).chain([first.lines]).collect();
        capacities.sort_unstable();
        capacities.dedup();
        let row = |lines: usize| {
            let size = [thousands(lines as u64), binary_size(lines as u64 * first.line_bytes)];
            size.into_iter().chain(curves().map(move |curve| thousands(curve.misses(lines))))
        };
        let table = Table::new(["lines", "capacity"].into_iter().chain(runs.iter().map(|run| run.name)));
        document.section(CURVES).table(table.label_columns(0).rows(capacities.into_iter().map(row)));
    }
    if first.optimal_misses.is_some() {
        let rows = runs.iter().filter_map(|run| {
            let optimal = run.optimal_misses?;
            Some([run.name.to_owned(), thousands(run.misses), thousands(optimal), ratio(run.misses, optimal)])
        });
        document.section(OPTIMAL).table(Table::new(["", "misses", "optimal", "vs optimal"]).rows(rows));
    }
}
