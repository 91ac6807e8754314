//! The pictures that `sim --cache` and `replay` share: misses by cause and by set.

use super::{maps, studies};
use crate::analysis::{Analysis, MissClasses};
use crate::machine::Machine;
use crate::machine::level_name;
use crate::report::chart::Hue;
use crate::report::chart::axis::{Axis, Spacing, short};
use crate::report::chart::bars::{self, Bar, Part};
use crate::report::document::{Document, Topic};
use crate::report::levels::CAUSES;

const SETS: Topic = Topic {
    heading: "Misses by set",
    lead: "An even colour means that the misses are spread over the whole cache. Bright stripes are sets that many \
           lines compete for while others are idle. A fully associative level has one set, so it has no chart.",
};

/// A kernel's name, or `trace`, and its analysis.
pub type Run<'a> = (&'a str, &'a Analysis);

/// Each level's depth and name, and a subtitle for its charts.
pub fn each<'a>(what: &'a str, asked: &'a Machine) -> impl Iterator<Item = (usize, String, String)> {
    asked
        .levels
        .iter()
        .enumerate()
        .map(move |(depth, level)| (depth, level_name(depth), format!("{what}, {}", level.config)))
}

pub fn add_classes(page: &mut Document, what: &str, asked: &Machine, runs: &[Run<'_>]) {
    let section = page.section(CAUSES);
    for (depth, level, subtitle) in each(what, asked) {
        let bar = |&(name, analysis): &Run<'_>| {
            let counts = analysis.levels[depth].classes?.counts();
            let parts = MissClasses::HEADINGS.into_iter().zip([Hue::Grey, Hue::Blue, Hue::Orange]).zip(counts);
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

pub fn add_sets(page: &mut Document, what: &str, asked: &Machine, runs: &[Run<'_>]) {
    let section = page.section(SETS);
    for (depth, level, subtitle) in each(what, asked) {
        let sets = asked.levels[depth].config.sets();
        let rows = runs.iter().map(|&(name, analysis)| Some((name, analysis.levels[depth].line_misses.as_deref()?)));
        if let Some(rows) = rows.collect::<Option<Vec<_>>>().filter(|_| sets > 1) {
            let chart = maps::sets(sets, &rows).titled(format!("{level} misses by set"), subtitle);
            section.chart(&format!("sets-{level}"), chart);
        }
    }
}
