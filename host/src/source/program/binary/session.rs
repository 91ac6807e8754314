//! Records a program, or each program that Cargo runs, until it ends or is stopped.

use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use tilewright_recorder::{Options, Program, Recording};

use super::allocations;
use super::code::Code;
use super::runner::Runners;
use super::sampling::{SAMPLING, Sampler};
use super::writer::{Observations, Writer};
use crate::analysis::Simulation;
use crate::source::program::error::{Doing, Error};
use crate::source::program::launch::{Launch, Output};
use crate::source::program::run::{self, RANDOM_ADDRESSES, Run, Sample, Settings, Stopper, send_signal};
use crate::system::progress;

/// Fewer bursts than this can miss a brief phase that has much of the stall, such as a garbage collector's.
const ENOUGH_BURSTS: u64 = 200;
/// A report names this many things that weren't recorded.
const MOST_GAPS: usize = 8;
const WAIT_FOR_CARGO: Duration = Duration::from_millis(5);

/// How much of a run is recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    Bursts,
}

/// Whether another run's counts will be compared with this one's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counts {
    MayVary,
    MustRepeat,
}

struct Session {
    writer: Writer,
    options: Options,
    stopper: Stopper,
    run_time: Duration,
    programs: usize,
}

pub fn run(launch: &mut Launch, settings: &Settings<'_>, coverage: Coverage, counts: Counts) -> Result<Run, Error> {
    let mut pipeline = Simulation::on(settings.machine.clone())?.with(settings.study).pipeline()?;
    if settings.function.is_some() {
        pipeline.count_only_in_focus();
    }
    let mut options = Options::default();
    (options.fixed_addresses, options.pin_hash_seeds) = (run::can_fix_addresses(), counts == Counts::MustRepeat);
    options.sampling = (coverage == Coverage::Bursts).then_some(SAMPLING);
    let code = Code::new(settings.function, settings.machine, allocations::watch(&mut options));
    let writer = Writer::new(pipeline, settings.machine.cores, code, options.sampling.map(|_| Sampler::new()));
    let stopper = Stopper::new(settings.timeout)?;
    let mut session = Session { writer, options, stopper, run_time: Duration::ZERO, programs: 0 };

    let status = if launch.is_cargo {
        session.record_under_cargo(&mut launch.command)?
    } else {
        let mut program = Program::from(&launch.command);
        if launch.output == Output::StandardError {
            program.stdout = std::io::stderr().into();
        }
        session.record(program)?
    };
    let Session { mut writer, options, stopper, run_time, programs } = session;
    let ending = stopper.ending(status);
    if programs == 0 {
        return Err(Error::CargoRanNothing { status: ending.to_string() });
    }
    let Observations { threads, mut gaps, has_pinned_seeds, has_drawn_randomness, has_instrumented_code } =
        std::mem::take(&mut writer.observations);
    if gaps.len() > MOST_GAPS {
        let others = gaps.split_off(MOST_GAPS - 1).len();
        gaps.push(format!("{others} other parts of the run weren't recorded either"));
    }
    let has_few_bursts = writer.sampler().is_some_and(|sampler| sampler.bursts() < ENOUGH_BURSTS);
    let has_hidden_blocks = writer.has_hidden_blocks();
    let (analysis, share) = writer.finish()?;
    run::check_function(&analysis, settings.function)?;
    let warnings = [
        (!options.fixed_addresses, RANDOM_ADDRESSES),
        (has_drawn_randomness, "the program drew random bytes, which were left alone, so counts may vary between runs"),
        (
            has_instrumented_code,
            "some code was built with `tilewright cc`, and its calls of that recorder are counted too. Rebuild it as \
             usual, or give --recorder compiled",
        ),
        (
            has_hidden_blocks,
            "the program's global allocator was inlined, so some of its blocks count for the memory that they are cut from. To \
             have them named, set it in the program's own package and profile `cargo run`",
        ),
        (has_few_bursts, "the run was too short for a good sample; leave out --sample"),
    ];
    let warnings = warnings.into_iter().filter(|&(applies, _)| applies).map(|(_, warning)| warning.into()).collect();
    let sample = share.map(|share| Sample { share, run_time });
    Ok(Run { analysis, ending, threads, gaps, warnings, has_pinned_seeds, sample })
}

impl Session {
    fn record(&mut self, program: Program) -> Result<ExitStatus, Error> {
        let (mut recording, started) = (Recording::start(program, &self.options)?, Instant::now());
        self.stopper.start("instructions");
        self.programs += 1;
        let status = loop {
            let before = self.writer.instructions_run();
            let status = recording.advance(&mut self.writer)?;
            progress::advance(self.writer.instructions_run() - before);
            self.writer.check()?;
            if let Some(signal) = self.stopper.due_signal(status.is_none()) {
                let is_running = recording.child().try_wait().doing("waiting for the program")?.is_none();
                let first = recording.child().id();
                let children = self.writer.pids().filter(|&pid| pid != first);
                children.chain(is_running.then_some(first)).for_each(|pid| _ = send_signal(pid.into(), signal));
            }
            if let Some(status) = status {
                break status;
            }
        };
        self.run_time += started.elapsed();
        self.writer.end_recording();
        Ok(status)
    }

    /// Cargo and its compilers run unrecorded. Each program that it would start is started here instead, one at a time.
    fn record_under_cargo(&mut self, cargo: &mut Command) -> Result<ExitStatus, Error> {
        let runners = Runners::listen(cargo)?;
        let mut cargo = cargo.spawn().doing("cargo")?;
        loop {
            if let Some((program, runner)) = runners.next()? {
                let status = (!self.stopper.is_stopping()).then(|| self.record(program));
                if self.stopper.is_stopping() || status.as_ref().is_some_and(Result::is_err) {
                    _ = cargo.kill();
                }
                status.transpose()?.into_iter().for_each(|status| runner.end_with(status));
                continue;
            }
            let status = cargo.try_wait().doing("waiting for cargo")?;
            self.stopper.due_signal(status.is_none()).into_iter().for_each(|it| _ = send_signal(cargo.id().into(), it));
            match status {
                Some(status) => return Ok(status),
                None => std::thread::sleep(WAIT_FOR_CARGO),
            }
        }
    }
}
