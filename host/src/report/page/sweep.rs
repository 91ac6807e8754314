//! The page of `sweep`.

use std::collections::BTreeMap;

use super::{Page, Section, levels};
use crate::report::chart::Hue;
use crate::report::chart::axis::{self, Axis, Spacing, short};
use crate::report::chart::plot::{Plot, Stroke};
use crate::report::levels::name as level_name;
use crate::report::sweep::SweepResult;
use crate::report::table::{ratio, thousands};
use crate::workload::experiment::CacheSetup;
use crate::workload::sweep::{Cost, Parameter, Point};

const MOST_SLICES: usize = 24;
const MOST_ROWS: usize = 1000;

pub fn page(result: &SweepResult) -> Page {
    let varies = |parameter| result.axes.iter().any(|axis| axis.parameter == parameter);
    let problem = result.plan.problem;
    let what = if varies(Parameter::Size) { problem.name().to_owned() } else { problem.to_string() };
    let names: Vec<&str> = result.axes.iter().map(|axis| axis.parameter.name()).collect();
    let mut page = Page::new("sweep", format!("{what} by {}", names.join(" and ")));
    let caches = match &result.plan.machine {
        CacheSetup::Laboratory { line_words, frames } => {
            let lines = if varies(Parameter::Frames) { "lines".into() } else { format!("{frames} frames") };
            let cache = format!("{lines} of {line_words} words");
            page.fact("laboratory cache", &cache);
            vec![cache]
        }
        CacheSetup::Hardware { levels, word_bytes } => {
            levels::add_facts(&mut page, levels);
            page.fact("words", format!("{word_bytes} bytes"));
            let mut caches: Vec<String> = levels.configs().iter().map(ToString::to_string).collect();
            if varies(Parameter::Capacity) {
                page.fact("capacity", "replaces L1's size");
                caches[0] = format!("lines of {} bytes", levels.0[0].config.line_bytes());
            }
            caches
        }
    };
    let subtitles: Vec<String> = caches.iter().map(|cache| format!("{what}, {cache}")).collect();
    add_curves(&mut page, &subtitles, result);
    add_table(&mut page, &names, &result.points);
    page
}

fn across(parameter: Parameter) -> Axis {
    let (label, format): (_, fn(f64) -> String) = match parameter {
        Parameter::Frames => ("frames", axis::whole),
        Parameter::Capacity => ("size of L1", axis::bytes),
        Parameter::Tile => ("tile side", axis::whole),
        Parameter::Pad => ("elements of padding", axis::whole),
        Parameter::Size => ("size n", axis::whole),
    };
    Axis::new(label, Spacing::Values, format)
}

/// The points of the grid that differ only in the parameter that runs across a chart.
struct Slice<'a> {
    across: Axis,
    points: Vec<(f64, &'a Point)>,
}

/// There is a subtitle for each level.
fn add_curves(page: &mut Page, subtitles: &[String], result: &SweepResult) {
    let section = page.section(
        "Curves",
        "Traffic is the words that a level reads from the level below and writes to it. The compulsory traffic reads \
         every operand once and writes the result once. For a product, the I/O bound is 2·r·k·c/√M, the leading \
         term of the lower bound for a cache of M words.",
    );
    let axes = &result.axes;
    let Some(longest) = (0..axes.len()).rev().max_by_key(|&index| axes[index].values.len()) else { return };
    let others = || (0..axes.len()).filter(move |&index| index != longest);
    let mut slices: BTreeMap<Vec<usize>, Slice<'_>> = BTreeMap::new();
    for point in &result.points {
        let slice = slices.entry(others().map(|index| point.values[index]).collect());
        let slice = slice.or_insert_with(|| Slice { across: across(axes[longest].parameter), points: Vec::new() });
        slice.points.push((point.values[longest] as f64, point));
    }
    for (fixed, slice) in slices.iter().take(MOST_SLICES) {
        let names = others().map(|index| axes[index].parameter.name());
        let fixed: Vec<String> = names.zip(fixed).map(|(name, value)| format!("{name} {value}")).collect();
        for (depth, subtitle) in subtitles.iter().enumerate() {
            slice.add_charts(section, subtitle, &fixed, depth);
        }
    }
    if slices.len() > MOST_SLICES {
        section.note(&format!(
            "Only the first {MOST_SLICES} of {} settings of the other parameters are drawn.",
            slices.len()
        ));
    }
}

impl Slice<'_> {
    fn add_charts(&self, section: &mut Section, subtitle: &str, fixed: &[String], depth: usize) {
        let mut traffic = self.plot("words moved", |point| Some(point.levels[depth].traffic.words));
        self.add_least(&mut traffic, "compulsory", Stroke::Dotted, |point| {
            Some(point.levels[depth].traffic.compulsory_words)
        });
        self.add_least(&mut traffic, "I/O bound", Stroke::Dashed, |point| {
            let traffic = point.levels[depth].traffic;
            traffic.io_bound_words.filter(|&words| 4 * words >= traffic.compulsory_words)
        });
        let mut misses = self.plot("misses", |point| Some(point.levels[depth].misses));
        if depth == 0 {
            self.add_kernels(&mut misses, ", optimal", Stroke::Dotted, |point| point.optimal_misses);
        }

        let level = level_name(depth);
        for (name, plot) in [("traffic", traffic), ("misses", misses)] {
            let file = fixed.iter().fold(format!("{name}-{level}"), |file, setting| format!("{file}-{setting}"));
            let title = fixed.iter().fold(format!("{level} {name}"), |title, setting| format!("{title}, {setting}"));
            section.chart(&file, plot.draw().titled(title, subtitle));
        }
    }

    fn plot(&self, label: &str, value: impl Fn(&Point) -> Option<u64>) -> Plot {
        let mut plot = Plot::new(self.across.clone(), Axis::new(label, Spacing::Decades, short));
        self.add_kernels(&mut plot, "", Stroke::Joined, value);
        plot
    }

    fn add_kernels(&self, plot: &mut Plot, suffix: &str, stroke: Stroke, value: impl Fn(&Point) -> Option<u64>) {
        for kernel in super::distinct(self.points.iter().map(|(_, point)| point.kernel.name())) {
            let own = self.points.iter().filter(|(_, point)| point.kernel.name() == kernel);
            let points = own.filter_map(|&(x, point)| Some((x, value(point)? as f64)));
            plot.add(&format!("{kernel}{suffix}"), Hue::of_kernel(kernel), stroke, points);
        }
    }

    /// A bound that holds for all the kernels, which lie next to each other.
    fn add_least(&self, plot: &mut Plot, name: &str, stroke: Stroke, value: impl Fn(&Point) -> Option<u64>) {
        let least = |kernels: &[(f64, &Point)]| {
            Some((kernels[0].0, kernels.iter().filter_map(|(_, point)| value(point)).min()? as f64))
        };
        plot.add(name, Hue::Grey, stroke, self.points.chunk_by(|left, right| left.0 == right.0).filter_map(least));
    }
}

fn add_table(page: &mut Page, parameters: &[&str], points: &[Point]) {
    let section = page.section("Every point", "The figures behind the curves.");
    let row = |point: &Point, depth: usize, cost: &Cost| {
        let labels = [point.kernel.name().into(), point.tile.clone().unwrap_or_else(|| "-".into()), level_name(depth)];
        let counts = [cost.accesses, cost.misses, cost.traffic.words].map(thousands);
        let values = point.values.iter().map(|&value| thousands(value as u64));
        values.chain(labels).chain(counts).chain([ratio(cost.traffic.words, cost.traffic.compulsory_words)]).collect()
    };
    let mut rows = points
        .iter()
        .flat_map(|point| point.levels.iter().enumerate().map(move |(depth, cost)| row(point, depth, cost)));
    let header = ["kernel", "kernel's tile", "level", "accesses", "misses", "words moved", "vs compulsory"];
    section.table::<Vec<String>>(parameters.iter().chain(&header), parameters.len() + 3, rows.by_ref().take(MOST_ROWS));
    if rows.next().is_some() {
        section.note(&format!("These are the first {} rows. --csv prints them all.", thousands(MOST_ROWS as u64)));
    }
}
