//! `tilewright replay`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

use super::checks::CheckArgs;
use super::error::InFile;
use super::machine::{self, CACHE_HELP, MachineArgs};
use super::options::StudyArgs;
use super::output::Style;
use super::pictures::PictureArgs;
use super::{Error, Result, Stdout};
use crate::analysis::{Simulation, Tracer};
use crate::machine::{Machine, parse_address_range};
use crate::report::page;
use crate::report::replay::{ReplayReport, TraceCounts};
use crate::trace::{Format, Kind, Reader};

const EXAMPLES: &str = "\
Examples:
  tilewright replay run.xdin --cache size=32K,ways=8,line=64 --cache size=1M,ways=16,line=64 --classify
  tilewright replay run.din --cache cortex-m7 --region frame=0x24000000+150K --json
  valgrind --tool=lackey --trace-mem=yes ls 2>&1 >/dev/null | tilewright replay - --format lackey --cache host";

/// Run a memory trace through simulated hardware caches
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The trace, or - for standard input
    trace: PathBuf,

    #[arg(long, required = true, help = CACHE_HELP)]
    cache: Vec<Machine>,

    /// The trace's format: din, xdin, lackey or events [default: from the file's extension; .trace means lackey]
    #[arg(long)]
    format: Option<Format>,

    /// Count a range of addresses separately. Numbers are decimal, or hex with 0x, and a length may end in K or M
    #[arg(long, value_name = "NAME=ADDR+LEN", value_parser = region)]
    region: Vec<NamedRange>,

    /// Simulate instruction fetches as loads. With --icache they are always simulated, in that cache
    #[arg(long, visible_alias = "instructions")]
    fetches: bool,

    #[command(flatten)]
    style: Style,

    #[command(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    studies: StudyArgs,

    #[command(flatten)]
    pictures: PictureArgs,

    #[command(flatten)]
    checks: CheckArgs,
}

#[derive(Clone)]
struct NamedRange {
    name: String,
    address: u64,
    bytes: u64,
}

fn region(text: &str) -> std::result::Result<NamedRange, crate::machine::Error> {
    parse_address_range(text).map(|(name, address, bytes)| NamedRange { name: name.into(), address, bytes })
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        let machine = self.machine.complete(machine::join(&self.cache)?)?;
        let checker = self.checks.open(&machine, None)?;
        let asked = self.studies.studies();
        let mut simulation = asked.iter().copied().fold(Simulation::on(machine.clone())?, Simulation::with);
        for NamedRange { name, address, bytes } in &self.region {
            simulation.region(name, *address, *bytes)?;
        }

        let name = if self.trace == Path::new("-") { Path::new("standard input") } else { &self.trace };
        let (reader, progress) = self.open().in_file(name)?;
        let pictures = self.pictures.open()?;
        if pictures.are_wanted() {
            simulation = page::studies::for_trace(progress.length()).iter().copied().fold(simulation, Simulation::with);
        }
        let mut tracer = simulation.start()?;
        let trace = feed(reader, &mut tracer, self.fetches || machine.instruction_cache.is_some(), &progress);
        progress.finish_and_clear();
        let (trace, name, mut analysis) = (trace.in_file(name)?, name.display().to_string(), tracer.finish()?);
        let mut report = ReplayReport::new(&name, trace, &machine, &analysis);
        report.checks = checker.check(&report)?;
        pictures.save(|| Ok(page::replay::page(&report)))?;
        let checks = report.checks;
        page::studies::keep_only(&asked, &mut analysis);
        let mut report = ReplayReport::new(&name, trace, &machine, &analysis);
        report.checks = checks;
        self.style.print(out, &report)?;
        if report.checks.have_failed() { Err(Error::CHECK_FAILED) } else { Ok(()) }
    }

    /// The progress bar draws only on a terminal.
    fn open(&self) -> Result<(Reader<Box<dyn Read>>, ProgressBar)> {
        let (input, length): (Box<dyn Read>, _) = if self.trace == Path::new("-") {
            (Box::new(io::stdin().lock()), None)
        } else {
            let file = File::open(&self.trace)?;
            let length = Some(file.metadata()?.len()).filter(|&length| length > 0);
            (Box::new(file), length)
        };
        let format = self.format.or_else(|| Format::from_path(&self.trace));
        let format = format
            .ok_or_else(|| Error::new("its name doesn't tell the format; give --format din, xdin, lackey or events"))?;
        let (bar, template) = match length {
            Some(length) => (ProgressBar::new(length), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {bytes} at {bytes_per_sec}"),
        };
        Ok((Reader::new(input, format), bar.with_style(ProgressStyle::with_template(template)?)))
    }
}

fn feed(
    mut reader: Reader<impl Read>,
    tracer: &mut Tracer<'_>,
    with_fetches: bool,
    progress: &ProgressBar,
) -> Result<TraceCounts> {
    let (mut records, mut fetches_left_out) = (0, 0);
    while let Some(batch) = reader.next_batch()? {
        records += batch.len() as u64;
        tracer.replay(batch.iter().copied().filter(|record| {
            let left_out = record.kind == Kind::Fetch && !with_fetches;
            fetches_left_out += u64::from(left_out);
            !left_out
        }))?;
        progress.set_position(reader.bytes_read());
    }
    Ok(TraceCounts { records, fetches_left_out, lines_skipped: reader.lines_skipped() })
}
