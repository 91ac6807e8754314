//! The result of `presets`.

use serde::Serialize;

use super::document::{Document, Report, Topic};
use super::levels::guessed;
use crate::machine::presets::Preset;
use crate::machine::{Level, Machine, level_name};
use crate::table::Table;

const CACHES: Topic = Topic { heading: "Caches", lead: "" };
const SOURCES: Topic = Topic { heading: "Chips and sources", lead: "" };

#[derive(Serialize)]
pub struct PresetsReport {
    presets: Vec<PresetReport>,
}

#[derive(Serialize)]
struct PresetReport {
    name: &'static str,
    chip: &'static str,
    source: &'static str,
    levels: Vec<LevelSpec>,
}

#[derive(Serialize)]
struct LevelSpec {
    cache: String,
    guessed: Vec<&'static str>,
}

impl PresetsReport {
    pub fn new() -> Self {
        let source = "what the system reports; where it reports nothing, a similar chip";
        let host = Preset { name: "host", chip: "this machine", source, levels: Machine::host().levels };
        let spec = |level: &Level| LevelSpec { cache: level.to_string(), guessed: guessed(level) };
        let report = |Preset { name, chip, source, levels }| PresetReport {
            name,
            chip,
            source,
            levels: levels.iter().map(spec).collect(),
        };
        Self { presets: Preset::all().into_iter().chain([host]).map(report).collect() }
    }
}

impl Report for PresetsReport {
    fn document(&self) -> Document {
        let mut document = Document::new("presets", "Presets for --cache");
        let mut table = Table::new(["preset", "level", "cache", "guessed"]).label_columns(4);
        for preset in &self.presets {
            for (depth, LevelSpec { cache, guessed }) in preset.levels.iter().enumerate() {
                let name = if depth == 0 { preset.name } else { "" };
                table.row([name.into(), level_name(depth), cache.clone(), guessed.join(", ")]);
            }
        }
        document.section(CACHES).table(table);
        for PresetReport { name, chip, source, .. } in &self.presets {
            document.section(SOURCES).note(format!("{name}: {chip}. Source: {source}."));
        }
        document
    }
}
