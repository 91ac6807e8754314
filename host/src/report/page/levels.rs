//! What the pages of `sim --cache` and `replay` say alike about the levels of cache.

use super::{Page, maps, studies};
use crate::analysis::Analysis;
use crate::report::chart::Hue;
use crate::report::chart::axis::{Axis, Spacing, short};
use crate::report::chart::bars::{self, Bar, Part};
use crate::report::levels::{self, CLASS_COLUMNS};
use crate::workload::levels::Levels;

/// A kernel's name, or `trace`, and what came of it.
pub type Run<'a> = (&'a str, &'a Analysis);

pub fn add_facts(page: &mut Page, asked: &Levels) {
    for (depth, level) in asked.0.iter().enumerate() {
        let guessed: Vec<&str> = level.guessed.iter().map(|field| field.name()).collect();
        let note = if guessed.is_empty() { String::new() } else { format!(" (guessed: {})", guessed.join(", ")) };
        page.fact(levels::name(depth), format!("{}{note}", level.config));
    }
}

/// Each level's depth and name, and a subtitle for its charts.
pub fn each<'a>(what: &'a str, asked: &'a Levels) -> impl Iterator<Item = (usize, String, String)> {
    asked
        .0
        .iter()
        .enumerate()
        .map(move |(depth, level)| (depth, levels::name(depth), format!("{what}, {}", level.config)))
}

pub fn add_classes(page: &mut Page, what: &str, asked: &Levels, runs: &[Run<'_>]) {
    let section = page.section(
        "Why it missed",
        "A compulsory miss is a line's first use. A capacity miss would happen in a fully associative cache of this \
         size too: tiling cures it. A conflict miss would not: padding or more ways cure it.",
    );
    for (depth, level, subtitle) in each(what, asked) {
        let bar = |&(name, analysis): &Run<'_>| {
            let classes = analysis.levels[depth].classes?;
            let counts = [classes.compulsory, classes.capacity, classes.conflict];
            let parts = CLASS_COLUMNS.into_iter().zip([Hue::Grey, Hue::Blue, Hue::Orange]).zip(counts);
            Some(Bar {
                label: name.into(),
                parts: parts.map(|((class, hue), count)| Part::named(class, hue, count as f64)).collect(),
                figure: short(analysis.levels[depth].counts.misses as f64),
            })
        };
        let Some(bars) = runs.iter().map(bar).collect::<Option<Vec<_>>>() else {
            return section.note(studies::NO_CLASSES);
        };
        let drawing = bars::draw(&Axis::new("misses", Spacing::Linear, short), &bars, None);
        section.chart(&format!("classes-{level}"), drawing.titled(format!("{level} misses by cause"), subtitle));
    }
}

pub fn add_sets(page: &mut Page, what: &str, asked: &Levels, runs: &[Run<'_>]) {
    let section = page.section(
        "Misses by set",
        "An even colour means that the misses are spread over the whole cache. Bright stripes are sets that many \
         lines fight for while others stand idle. A fully associative level has one set, and no chart.",
    );
    for (depth, level, subtitle) in each(what, asked) {
        let sets = asked.0[depth].config.sets();
        let rows = runs.iter().map(|&(name, analysis)| Some((name, analysis.levels[depth].line_misses.as_deref()?)));
        if let Some(rows) = rows.collect::<Option<Vec<_>>>().filter(|_| sets > 1) {
            let chart = maps::sets(sets, &rows).titled(format!("{level} misses by set"), subtitle);
            section.chart(&format!("sets-{level}"), chart);
        }
    }
}
