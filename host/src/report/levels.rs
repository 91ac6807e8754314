//! What `sim --cache` and `replay` both report about the levels of cache.

use serde::Serialize;
use tilewright_core::matrix::Storage;
use tilewright_core::schedule::Order;

use super::document::{Document, Topic};
use crate::analysis::{Analysis, LevelAnalysis, RegionCounts, level_name};
use crate::workload::experiment::Experiment;
use crate::workload::levels::{Level, Levels};

pub const CAUSES: Topic = Topic {
    heading: "Why it missed",
    lead: "A compulsory miss is the first use of a line. A capacity miss would also happen in a fully associative cache \
           of this size, and tiling cures it. A conflict miss would not, and padding or more ways cure it.",
};

#[derive(Serialize)]
pub struct LevelReport {
    cache: String,
    guessed: Vec<&'static str>,
    accesses: u64,
    hits: u64,
    misses: u64,
    evictions: u64,
    bytes_in: u64,
    bytes_out: u64,
    #[serde(flatten)]
    causes: Option<Causes>,
    #[serde(flatten)]
    breakdown: Option<Breakdown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compulsory_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Causes {
    compulsory: u64,
    capacity: u64,
    conflict: u64,
}

/// A level's counts, divided among a kernel's operands or among the regions that the user named.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Breakdown {
    Operands(Vec<RegionReport>),
    Regions(Vec<RegionReport>),
}

#[derive(Serialize)]
pub struct RegionReport {
    name: String,
    misses: u64,
    bytes_in: u64,
    bytes_out: u64,
}

pub fn reports(asked: &Levels, analysis: &Analysis, breakdown: fn(Vec<RegionReport>) -> Breakdown) -> Vec<LevelReport> {
    let region = |(name, RegionCounts { misses, bytes_in, bytes_out, .. }): (&str, _)| RegionReport {
        name: name.into(),
        misses,
        bytes_in,
        bytes_out,
    };
    let report = |(asked, level @ LevelAnalysis { counts, classes, .. }): (&Level, &LevelAnalysis)| LevelReport {
        cache: level.config.to_string(),
        guessed: guessed(asked),
        accesses: counts.accesses,
        hits: counts.hits,
        misses: counts.misses,
        evictions: counts.evictions,
        bytes_in: counts.bytes_in,
        bytes_out: counts.bytes_out,
        causes: classes.map(|of| Causes { compulsory: of.compulsory, capacity: of.capacity, conflict: of.conflict }),
        breakdown: (!analysis.regions.is_empty())
            .then(|| breakdown(analysis.named_regions(level).map(region).collect())),
        compulsory_bytes: None,
    };
    asked.0.iter().zip(&analysis.levels).map(report).collect()
}

fn guessed(level: &Level) -> Vec<&'static str> {
    level.guessed.iter().map(|field| field.name()).collect()
}

/// States each level's geometry and policies, and which of them are guesses.
pub fn add_caches(document: &mut Document, levels: &Levels) {
    for (depth, level) in levels.0.iter().enumerate() {
        let note = if level.guessed.is_empty() {
            String::new()
        } else {
            format!("  (guessed: {})", guessed(level).join(", "))
        };
        document.fact(level_name(depth), format!("{}{note}", level.config));
    }
}

/// States the storage and the order of the tiles, which every kernel of an experiment shares.
pub fn add_settings(document: &mut Document, experiment: &Experiment) {
    let padded = |order: &str, pad| if pad == 0 { order.to_owned() } else { format!("{order} with {pad} of padding") };
    let storage = match experiment.storage() {
        Storage::RowMajor { pad } => padded("row-major", pad),
        Storage::ColMajor { pad } => padded("column-major", pad),
        Storage::TileMajor { side } => format!("in tiles of {side}"),
        other => format!("{other:?}"),
    };
    document.fact("storage", storage);
    if !experiment.orders.is_empty() {
        document.fact("order", experiment.orders.iter().copied().map(Order::name).collect::<Vec<_>>().join(","));
    }
}
