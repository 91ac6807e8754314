//! `tilewright profile`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use tilewright_core::cache::{Field, Ways};

use super::checks::CheckArgs;
use super::error::{Error, Result};
use super::machine::{self, CACHE_HELP, MachineArgs};
use super::output::{OutputFile, Stdout, Style, print_json};
use crate::analysis::sites::{Depth, Profile};
use crate::machine::{Machine, Prefetcher, Tlb};
use crate::profile::launch;
use crate::profile::session::{self, Ending, Run, Settings};
use crate::report::profile::{ProfileReport, RunFacts};
use crate::report::{callgrind, html, page};

const EXAMPLES: &str = "\
Examples:
  tilewright profile blur.c                         one .c, .cpp or .rs file, built with optimisation
  tilewright profile -- cargo run --release         also cargo test and cargo bench
  make CC=\"tilewright cc\" && tilewright profile -- ./program input.txt
  tilewright profile blur.c --cache apple-m1 -o base.json
  tilewright profile blur.c --cache apple-m1 --baseline base.json --budget image:L1=1M

The report goes to standard error, so that the program's own output stays as it is.";

/// Typical costs in cycles on a workstation, for the levels from the first down. They only rank the findings.
const LATENCIES: [u32; 4] = [0, 12, 40, 80];
const MEMORY_LATENCY: u32 = 200;
const TLB_PENALTY: u32 = 25;
/// Real prefetchers mostly stay within a page, so they do little for a stride of which only a few steps fit in one.
const PREFETCH_REACH: u64 = 512;

/// Find the lines and the data that miss the cache in your own program, why they do, and what cures it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A source file, `cargo`, or a program that was built with `tilewright cc`, and then its arguments. Put -- before
    /// any that start with a hyphen
    #[arg(required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,

    /// Count only what happens inside this function, and inside those that it calls
    #[arg(long, value_name = "NAME")]
    function: Option<String>,

    /// Only count, without looking for causes
    #[arg(long)]
    quick: bool,

    /// Stop the program after this many seconds, and report the profile so far
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// More flags for the compiler of a single source file, such as "-O3 -march=native"
    #[arg(long, allow_hyphen_values = true)]
    flags: Option<String>,

    #[arg(long, help_heading = "The machine [default: this one's caches, with a stride prefetcher]", help = CACHE_HELP)]
    cache: Vec<Machine>,

    /// The number of simulated cores. Each thread gets one to itself while there are enough
    #[arg(long, help_heading = "The rest of the machine", default_value = "16", value_parser = clap::value_parser!(u8).range(1..=64))]
    cores: u8,

    #[command(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    checks: CheckArgs,

    #[command(flatten)]
    style: Style,

    /// Save the profile, as the object that --json prints
    #[arg(short, long, help_heading = "Output", value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write a page with the findings, the annotated source and the data
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write the counts by line for KCachegrind and callgrind_annotate
    #[arg(long, help_heading = "Output", value_name = "FILE")]
    callgrind: Option<PathBuf>,
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("it must be a number of seconds")
}

impl Args {
    pub fn run(self, out: &mut Stdout) -> Result {
        let (machine, function) = (self.machine()?, self.function.as_deref());
        let checker = self.checks.open(&machine, function)?;
        self.refuse_to_overwrite_the_program()?;
        let [saved, page, callgrind] =
            [&self.output, &self.html, &self.callgrind].map(|path| path.as_deref().map(OutputFile::create).transpose());
        let (saved, page, callgrind) = (saved?, page?, callgrind?);

        let flags = shlex::split(self.flags.as_deref().unwrap_or(""))
            .ok_or_else(|| Error::new("--flags has an unclosed quote"))?;
        let mut launch = launch::prepare(&self.command[0], &self.command[1..], &flags)?;
        if self.style.is_json() {
            launch.command.stdout(io::stderr());
        }
        let depth = if self.quick { Depth::Quick } else { Depth::Full };
        let run =
            session::run(&mut launch.command, &Settings { machine: &machine, depth, function, timeout: self.timeout })?;

        let mut report = ProfileReport::new(self.facts(&run), &machine, &run.profile);
        // A budget that names nothing is an error, but the profile that took so long is still saved.
        let checked = checker.check(&report).map(|checks| report.checks = checks);
        saved.map(|file| file.write(|file| print_json(file, &report))).transpose()?;
        let draw = || html::render(&page::profile::page(&report));
        page.map(|file| file.write(|file| Ok(file.write_all(draw().as_bytes())?))).transpose()?;
        callgrind.map(|file| file.write(|file| Ok(callgrind::write(&report, file)?))).transpose()?;
        if self.style.is_json() {
            self.style.print(out, &report)?
        } else {
            self.style.print(&mut io::stderr(), &report)?
        }
        checked?;

        match run.ending {
            Ending::Exited(0) | Ending::TimedOut if report.checks.have_failed() => Err(Error::CHECK_FAILED),
            Ending::Exited(0) | Ending::TimedOut => Ok(()),
            Ending::Exited(code) => Err(Error::Status(code as u8)),
            Ending::Crashed(signal) | Ending::Interrupted(signal) => Err(Error::Status(128 + signal as u8)),
        }
    }

    fn refuse_to_overwrite_the_program(&self) -> Result {
        let real = |path: &std::path::Path| std::fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
        let mut taken: Vec<_> = self.command.iter().map(|argument| real(argument.as_ref())).collect();
        for path in [&self.output, &self.html, &self.callgrind].into_iter().flatten() {
            if taken.contains(&real(path)) && !path.starts_with("/dev") {
                return Err(Error::new(format!("{} would overwrite an input or another output", path.display())));
            }
            taken.push(real(path));
        }
        Ok(())
    }

    /// The machine that the flags describe, with typical values for the costs that they leave out.
    fn machine(&self) -> Result<Machine> {
        let mut machine = if self.cache.is_empty() { Machine::host() } else { machine::join(&self.cache)? };
        if self.cache.is_empty() {
            machine.levels[0].prefetcher = Prefetcher::Stride { reach: Some(PREFETCH_REACH) };
            machine.levels[0].guessed.push(Field::Prefetch);
        }
        for (level, latency) in machine.levels.iter_mut().zip(LATENCIES).skip(1).filter(|(level, _)| level.latency == 0)
        {
            level.latency = latency;
            level.guessed.push(Field::Latency);
        }
        if !self.quick {
            let has_caches_of =
                |name: &str| name.parse().is_ok_and(|preset: Machine| preset.configs() == machine.configs());
            let is_apple = (self.cache.is_empty() && tilewright_gemm::internals::is_apple_silicon())
                || ["apple-m1", "apple-m1-efficiency"].into_iter().any(has_caches_of);
            let page_bytes = if is_apple { 16 << 10 } else { 4 << 10 };
            machine.tlbs.push(Tlb::new(2048, Ways::Count(8), page_bytes)?);
        }
        machine.memory_latency = MEMORY_LATENCY;
        machine.cores = self.cores.into();
        let mut machine = self.machine.complete(machine)?;
        if let Some(last) = machine.tlbs.last_mut().filter(|tlb| tlb.penalty() == 0) {
            *last = last.with_penalty(TLB_PENALTY);
        }
        Ok(machine)
    }

    fn facts(&self, run: &Run) -> RunFacts {
        let Profile { sites, catalogue, .. } = &run.profile;
        let [with_lines, without] = [true, false].map(|has_lines| {
            let sites = sites.iter().filter(|site| catalogue.location(site.location).file.is_some() == has_lines);
            sites.map(|site| site.counts.accesses).sum::<u64>()
        });
        let warnings = [
            (
                without > with_lines / 10,
                "some code has no debug information, so its lines are unknown. Build it with -g, and don't strip it",
            ),
            (
                run.has_gcc_code,
                "GCC instruments before it vectorises, so counts can be too high. Clang doesn't, and is used if it is installed",
            ),
            (!run.has_fixed_addresses, "this system randomises addresses, so counts may differ a little between runs"),
            (run.threads_left_out > 0, "more than 256 threads ran at once, and the others were not recorded"),
        ];
        RunFacts {
            program: self.command.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "),
            ending: run.ending.to_string(),
            complete: matches!(run.ending, Ending::Exited(_)),
            threads: run.threads,
            function: self.function.clone(),
            quick: self.quick,
            warnings: warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into()).collect(),
        }
    }
}
