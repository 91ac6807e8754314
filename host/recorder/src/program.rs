//! What to record, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

/// A program to run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Program {
    /// Its file. A name without a slash is looked up in the `PATH` of `environment`.
    pub name: OsString,
    /// The arguments after its name.
    pub arguments: Vec<OsString>,
    /// All its environment variables.
    pub environment: Vec<(OsString, OsString)>,
    /// Its working directory, if that isn't the caller's.
    pub directory: Option<PathBuf>,
    /// Its standard input.
    pub stdin: Stdio,
    /// Its standard output.
    pub stdout: Stdio,
    /// Its standard error.
    pub stderr: Stdio,
}

impl Program {
    /// A program that inherits the caller's environment, directory and standard streams.
    pub fn new(name: impl Into<OsString>, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            name: name.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            environment: std::env::vars_os().collect(),
            directory: None,
            stdin: Stdio::inherit(),
            stdout: Stdio::inherit(),
            stderr: Stdio::inherit(),
        }
    }
}

impl From<&Command> for Program {
    /// Takes the command's program, arguments, directory and variables. A `Command` doesn't tell its standard streams
    /// or whether its environment was cleared, so those are inherited.
    fn from(command: &Command) -> Self {
        let mut program = Self::new(command.get_program(), command.get_args());
        program.directory = command.get_current_dir().map(Into::into);
        for (name, value) in command.get_envs() {
            program.environment.retain(|(other, _)| other != name);
            program.environment.extend(value.map(|value| (name.into(), value.into())));
        }
        program
    }
}

/// How to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The functions whose arguments are wanted, such as `malloc`. See [`WatchedCall`](crate::WatchedCall).
    pub watch: Vec<Watch>,
    /// Turns off the randomisation of addresses, so that a program with one thread uses the same ones in every run.
    pub fixed_addresses: bool,
    /// Gives fixed seeds to the hash tables of Rust's standard library and of CPython. All other randomness is left
    /// alone. The program also reads the clock by system calls, which take the same instructions every time.
    pub pin_hash_seeds: bool,
    /// How long to go on recording processes that outlive the first one.
    pub linger: Duration,
    /// Threads that run at the same time are visited in turns of about this many blocks and supplied values, which
    /// is taken as twice as many instructions.
    pub turn_records: usize,
    /// Records only bursts of the run.
    pub sampling: Option<Sampling>,
}

impl Default for Options {
    fn default() -> Self {
        let linger = Duration::from_secs(5);
        Self {
            watch: Vec::new(),
            fixed_addresses: false,
            pin_hash_seeds: false,
            linger,
            turn_records: 32,
            sampling: None,
        }
    }
}

/// A function to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    /// Its symbol. A `*` stands for any letters.
    pub name: String,
    /// Between the bursts of [`Sampling`], each call is recorded as long as calls are rare. While they aren't, only those
    /// that ask for the most are.
    pub size: Size,
    /// What the compiler may have done to it.
    pub linkage: Linkage,
}

/// Whether a watched function was compiled together with its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// It is always called, with the arguments that were declared.
    External,
    /// The compiler may have inlined it, or dropped the arguments that it doesn't use. Its size must be its first or its
    /// last argument, and is supplied in its declared place.
    ///
    /// Its inlined copies still call the functions that do its work, so those are watched under its number too. Such a
    /// function gets its first argument and its size, and gives its result, in either
    /// [`ResultPlace`](crate::ResultPlace). With [`Size::None`], it is the last function to get the first argument.
    Internal,
    /// The name is that of an internal `realloc`, which may be all that is left of an inlined allocator. What is watched is
    /// the function that it gets a new block from, or with [`Size::None`] the one that it then frees the old block with.
    CalledByRealloc,
}

/// How much memory a call of a watched function asks for. Its first four arguments are numbered from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Size {
    /// It asks for none, as `free` does.
    #[default]
    None,
    /// This argument says how much, as for `malloc`.
    Argument(u8),
    /// The product of these arguments says how much, as for `calloc`.
    Product(u8, u8),
    /// This argument says how much, and the function stores the block's address through its first argument, as
    /// `posix_memalign` does. It returns 0 if it succeeds. Each call is followed by an [`Event::Stored`](crate::Event::Stored).
    Stored(u8),
}

/// All threads record a burst together, run unrecorded for a while, and so on. The run starts with a burst.
///
/// Both lengths are in instructions of all threads, so each instruction is as likely to be recorded as any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    /// The length of a burst. It is met to within a few hundred thousand instructions.
    pub burst: u64,
    /// The mean distance between two bursts. It varies, so that bursts don't keep step with the program's own loops.
    pub pause: u64,
}

impl Default for Sampling {
    /// Records a fiftieth of the run.
    fn default() -> Self {
        Self { burst: 8_000_000, pause: 392_000_000 }
    }
}

impl Sampling {
    /// The number of the burst that is being recorded after this many instructions, if one is.
    pub(crate) fn burst_at(self, instructions: u64) -> Option<u64> {
        /// Multiples of the golden ratio spread evenly over the unit interval, without a period.
        const GOLDEN_FRACTION: u64 = 0x9e37_79b9_7f4a_7c15;
        let period = self.burst.saturating_add(self.pause).max(1);
        let number = instructions / period;
        let start = (u128::from(number.wrapping_mul(GOLDEN_FRACTION)) * u128::from(self.pause)) >> 64;
        ((instructions % period).wrapping_sub(start as u64) < self.burst).then_some(number)
    }
}
