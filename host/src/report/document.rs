//! A result as a reader sees it: a title, the settings, and sections of tables, sentences and charts.

use std::fmt::{self, Display};

use maud::Markup;
use serde::Serialize;

use super::chart::Chart;
use crate::table::{Emphasis, Table, printable};

/// A command's result. Serialising it gives the command's JSON.
pub trait Report: Serialize {
    /// Everything that the terminal shows, which the page shows too.
    fn document(&self) -> Document;
}

pub struct Document {
    pub command: &'static str,
    pub title: String,
    /// What was run, and with which settings.
    pub facts: Vec<Fact>,
    pub sections: Vec<Section>,
}

pub struct Fact {
    pub name: String,
    pub value: String,
}

/// What a section is about.
#[derive(Clone, Copy)]
pub struct Topic {
    pub heading: &'static str,
    /// How to read the section. Only the page has room for it.
    pub lead: &'static str,
}

pub struct Section {
    pub topic: Topic,
    /// Each chart, with a name for its file.
    pub charts: Vec<(String, Chart)>,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Table(Table),
    Note(String),
    /// Lines to copy, such as flags or source code.
    Code(String),
    /// Something interactive, which the terminal leaves out.
    Widget(Markup),
}

impl Document {
    pub fn new(command: &'static str, title: impl Into<String>) -> Self {
        Self { command, title: title.into(), facts: Vec::new(), sections: Vec::new() }
    }

    pub fn fact(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.facts.push(Fact { name: name.into(), value: value.into() });
    }

    /// The section on `topic`, which is added at the end if there is none yet. An empty section is never shown.
    pub fn section(&mut self, topic: Topic) -> &mut Section {
        let index = self.sections.iter().position(|section| section.topic.heading == topic.heading);
        let index = index.unwrap_or_else(|| {
            self.sections.push(Section { topic, charts: Vec::new(), blocks: Vec::new() });
            self.sections.len() - 1
        });
        &mut self.sections[index]
    }

    pub fn charts(&self) -> impl Iterator<Item = &(String, Chart)> {
        self.sections.iter().flat_map(|section| &section.charts)
    }
}

impl Section {
    pub fn chart(&mut self, name: &str, chart: Chart) {
        self.charts.push((slug(name), chart));
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Note(text.into()));
    }

    pub fn code(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Code(text.into()));
    }
}

/// Reduces a name to lower-case letters, digits and hyphens, which suit any file system and any URL.
pub fn slug(text: &str) -> String {
    text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The text for the terminal. The alternate form has colour.
impl Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Emphasis::Bold.write_line(f, &self.title)?;
        let width = self.facts.iter().map(|fact| printable(&fact.name).chars().count()).max().unwrap_or(0);
        for Fact { name, value } in &self.facts {
            writeln!(f, "{:width$}  {}", printable(name), printable(value))?;
        }
        for section in self.sections.iter().filter(|section| !section.blocks.is_empty()) {
            writeln!(f)?;
            Emphasis::Bold.write_line(f, section.topic.heading)?;
            for (index, block) in section.blocks.iter().enumerate() {
                match block {
                    Block::Table(table) => table.fmt(f)?,
                    Block::Note(text) => {
                        if index > 0 && !matches!(section.blocks[index - 1], Block::Note(_)) {
                            writeln!(f)?;
                        }
                        text.lines().try_for_each(|line| writeln!(f, "{}", printable(line)))?;
                    }
                    Block::Code(text) => {
                        let indented = |line: &str| format!("    {}", line.replace('\t', "    "));
                        text.lines().try_for_each(|line| Emphasis::Cyan.write_line(f, indented(line).trim_end()))?;
                    }
                    Block::Widget(_) => {}
                }
            }
        }
        Ok(())
    }
}
