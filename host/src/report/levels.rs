//! What `sim --cache` and `replay` say alike about the levels of cache.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::table::{percent, thousands};
use crate::analysis::{Analysis, LevelAnalysis, RegionCounts};
use crate::workload::levels::{Level, Levels};

pub const COUNT_COLUMNS: [&str; 6] = ["accesses", "misses", "miss rate", "evictions", "bytes in", "bytes out"];
pub const CLASS_COLUMNS: [&str; 3] = ["compulsory", "capacity", "conflict"];
pub const REGION_COLUMNS: [&str; 4] = ["misses", "share", "bytes in", "bytes out"];

/// The name of what lies in no region.
const ELSEWHERE: &str = "(other)";

pub fn name(depth: usize) -> String {
    format!("L{}", depth + 1)
}

fn guessed(level: &Level) -> Vec<&'static str> {
    level.guessed.iter().map(|field| field.name()).collect()
}

pub fn write_caches(out: &mut impl Write, levels: &Levels) -> io::Result<()> {
    for (depth, level) in levels.0.iter().enumerate() {
        let note = if level.guessed.is_empty() {
            String::new()
        } else {
            format!("  (guessed: {})", guessed(level).join(", "))
        };
        writeln!(out, "{}  {}{note}", name(depth), level.config)?;
    }
    Ok(())
}

pub fn count_cells(level: &LevelAnalysis) -> [String; 6] {
    let counts = level.counts;
    let [accesses, misses, evictions, bytes_in, bytes_out] =
        [counts.accesses, counts.misses, counts.evictions, counts.bytes_in, counts.bytes_out].map(thousands);
    [accesses, misses, percent(counts.misses, counts.accesses), evictions, bytes_in, bytes_out]
}

pub fn class_cells(level: &LevelAnalysis) -> Option<[String; 3]> {
    level.classes.map(|classes| [classes.compulsory, classes.capacity, classes.conflict].map(thousands))
}

/// Each region's name and counts, and the rest if there is any.
fn regions<'a>(analysis: &'a Analysis, level: &'a LevelAnalysis) -> impl Iterator<Item = (&'a str, RegionCounts)> {
    let named = analysis.regions.iter().map(|region| region.name.as_str()).zip(level.regions.iter().copied());
    named.chain((level.elsewhere != RegionCounts::default()).then_some((ELSEWHERE, level.elsewhere)))
}

/// The level, the region, and then `REGION_COLUMNS`.
pub fn region_rows(analysis: &Analysis) -> impl Iterator<Item = [String; 6]> {
    analysis.levels.iter().enumerate().flat_map(move |(depth, level)| {
        regions(analysis, level).map(move |(region, counts)| {
            let [misses, bytes_in, bytes_out] = [counts.misses, counts.bytes_in, counts.bytes_out].map(thousands);
            [name(depth), region.to_owned(), misses, percent(counts.misses, level.counts.misses), bytes_in, bytes_out]
        })
    })
}

/// An object for each level. The breakdown, if there are regions, goes under `regions_key`.
pub fn json(levels: &Levels, analysis: &Analysis, regions_key: &str) -> Vec<Value> {
    let level_json = |(asked, level): (&Level, &LevelAnalysis)| {
        let counts = level.counts;
        let mut object = json!({
            "cache": level.config.to_string(),
            "guessed": guessed(asked),
            "accesses": counts.accesses,
            "hits": counts.hits,
            "misses": counts.misses,
            "evictions": counts.evictions,
            "bytes_in": counts.bytes_in,
            "bytes_out": counts.bytes_out,
        });
        if let Some(classes) = level.classes {
            for (key, count) in CLASS_COLUMNS.into_iter().zip([classes.compulsory, classes.capacity, classes.conflict])
            {
                object[key] = count.into();
            }
        }
        if !analysis.regions.is_empty() {
            let region_json = |(name, counts): (&str, RegionCounts)| json!({ "name": name, "misses": counts.misses, "bytes_in": counts.bytes_in, "bytes_out": counts.bytes_out });
            object[regions_key] = regions(analysis, level).map(region_json).collect();
        }
        object
    };
    levels.0.iter().zip(&analysis.levels).map(level_json).collect()
}
