//! Miss curves, with their bounds.

use tilewright_core::laws;
use tilewright_core::schedule::Shape;

use super::studies;
use crate::report::chart::Hue;
use crate::report::chart::axis::{self, Axis, Spacing, short};
use crate::report::chart::plot::{Plot, Stroke};
use crate::report::document::Document;
use crate::report::studies::{CURVES, Studied};

const SAMPLES_AN_OCTAVE: f64 = 16.0;

const BOUND_NOTE: &str = "The I/O bound is the leading term, 2·r·k·c/√M words for a cache of M words, counted in \
    lines. A kernel's registers add to M, so in a very small cache it can pass under the bound.";

/// A product, which has an I/O bound.
pub struct BoundedProduct {
    pub shape: Shape,
    pub line_words: u64,
}

pub fn add(page: &mut Document, subtitle: &str, runs: &[&Studied<'_>], product: Option<BoundedProduct>) {
    let section = page.section(CURVES);
    let curves = || runs.iter().filter_map(|run| Some((run, run.miss_curve?)));
    let Some(needed) = curves().map(|(_, curve)| curve.lines_needed()).max() else {
        return section.note(studies::NO_CURVE);
    };
    let compulsory = curves().map(|(_, curve)| curve.misses(needed)).min().unwrap_or(0);
    if compulsory == 0 {
        return;
    }

    let bytes = |lines: usize| lines as f64 * runs[0].line_bytes as f64;
    let capacities = capacities(2 * needed.max(runs[0].lines), runs[0].lines);
    let mut plot =
        Plot::new(Axis::new("cache size", Spacing::Octaves, axis::bytes), Axis::new("misses", Spacing::Decades, short));
    for (run, curve) in curves() {
        let hue = Hue::of_kernel(run.name);
        plot.add(
            run.name,
            hue,
            Stroke::Solid,
            capacities.iter().map(|&lines| (bytes(lines), curve.misses(lines) as f64)),
        );
        plot.add(run.name, hue, Stroke::Markers, [(bytes(run.lines), run.misses as f64)]);
    }
    if let Some(BoundedProduct { shape, line_words }) = product {
        let bound = |&lines: &usize| {
            let words = laws::matmul_io_words(shape, lines as u64 * line_words)?;
            Some((bytes(lines), words as f64 / line_words as f64)).filter(|point| point.1 >= compulsory as f64)
        };
        let points: Vec<_> = capacities.iter().filter_map(bound).collect();
        if points.len() > 1 {
            plot.add("I/O bound", Hue::Grey, Stroke::Dashed, points);
            section.note(BOUND_NOTE);
        }
    }
    plot.horizontal("compulsory", compulsory as f64);
    plot.vertical("this cache", bytes(runs[0].lines));
    section.chart("miss-curves", plot.draw().titled("Misses at every cache size", subtitle));
}

/// The capacities to plot, in lines: evenly spread on a logarithmic axis, and including `own`.
fn capacities(most: usize, own: usize) -> Vec<usize> {
    let samples = (0..).map(|step| (f64::from(step) / SAMPLES_AN_OCTAVE).exp2().round() as usize);
    let mut capacities: Vec<usize> = samples.take_while(|&lines| lines <= most).chain([own]).collect();
    capacities.sort_unstable();
    capacities.dedup();
    capacities
}
