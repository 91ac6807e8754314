//! Where results and messages go: standard output, JSON, files and the terminal.

mod file;
pub mod matrix;
pub mod progress;

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::AnsiColor;
use serde::Serialize;

use super::error::Result;
use crate::report::document::Report;
use crate::table::printable;
pub use file::{Claims, OutputFile};

/// Raised when a JSON key is removed or changes its meaning.
const JSON_VERSION: u32 = 1;
const BUFFER_BYTES: usize = 64 << 10;

/// Buffered standard output. Unlike `println!`, it reports a closed pipe and does not panic.
pub type Stdout = BufWriter<StdoutLock<'static>>;

pub fn stdout() -> Stdout {
    BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock())
}

/// `--json`, which chooses how a result is printed.
#[derive(clap::Args, Clone, Copy)]
pub struct Style {
    /// Print one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
}

impl Style {
    pub fn is_json(self) -> bool {
        self.json
    }

    pub fn print(self, out: &mut Stdout, report: &impl Report) -> Result {
        progress::clear();
        if self.json { print_json(out, report) } else { print_text(out, report, AutoStream::choice(&io::stdout())) }
    }
}

/// `colour` is what the stream allows, which depends on `NO_COLOR` and on whether it is a terminal.
pub fn print_text(out: &mut impl Write, report: &impl Report, colour: ColorChoice) -> Result {
    let document = report.document();
    Ok(if colour == ColorChoice::Never { write!(out, "{document}") } else { write!(out, "{document:#}") }?)
}

pub fn warn(message: impl Display) {
    tell("warning", AnsiColor::Yellow, &message.to_string());
}

pub fn complain(message: &str) {
    progress::clear();
    tell("error", AnsiColor::Red, message);
}

fn tell(label: &str, colour: AnsiColor, message: &str) {
    let (style, lines) = (colour.on_default().bold(), message.lines().map(printable).collect::<Vec<_>>());
    // If standard error is closed too, the exit status is all that is left to say.
    progress::suspend(|| _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", lines.join("\n")));
}

/// Prints `object`, a struct or a map, on one line with a leading `version` key.
pub fn print_json(out: &mut impl Write, object: &impl Serialize) -> Result {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        object: T,
    }
    serde_json::to_writer(&mut *out, &Versioned { version: JSON_VERSION, object })?;
    Ok(writeln!(out)?)
}
