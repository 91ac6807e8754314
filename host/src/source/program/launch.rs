//! Turns what the user wants profiled into a command that a recorder can watch.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use object::{Object, ObjectSymbol};
use tempfile::TempDir;

use super::error::{Doing, Error};
use super::toolchain::{Compiler, Language, Recorder, cache_folder, fingerprint};
use crate::source::recorder::RecorderKind;
use crate::source::symbols::{layout, names};
use crate::system::interrupt::{Removal, Temporary};

/// When this variable is set, a call of `tilewright` whose first argument is `rustc` comes from Cargo. Its value says what to
/// do: to instrument the crate, or only to keep its allocator out of line.
pub(super) const WRAPPER_VARIABLE: &str = "TILEWRIGHT_WRAPS_RUSTC";
const INSTRUMENT: &str = "instrument";
const SHOW_ALLOCATOR: &str = "show-allocator";

/// Where the program's standard output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    StandardOutput,
    StandardError,
}

/// What the user has asked to profile.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    /// It is Rust if there is no other language.
    Source(Option<Language>),
    Cargo,
    Program,
}

impl Subject {
    fn of(path: &Path) -> Self {
        match path.extension().and_then(OsStr::to_str).map(str::to_ascii_lowercase).as_deref() {
            Some("c") if path.extension() == Some("c".as_ref()) => Self::Source(Some(Language::C)),
            Some("c" | "cc" | "cpp" | "cxx" | "c++") => Self::Source(Some(Language::Cpp)),
            Some("rs") => Self::Source(None),
            _ if path.file_name() == Some("cargo".as_ref()) => Self::Cargo,
            _ => Self::Program,
        }
    }
}

pub struct Launch {
    pub command: Command,
    pub(super) is_cargo: bool,
    pub(super) output: Output,
    /// This holds the program that was built from a single file.
    _folder: Option<Temporary<TempDir>>,
}

/// The recorder for a program. Where either could watch it, that is the `preferred` one, or else the binary one.
pub fn recorder_for(program: &OsStr, preferred: Option<RecorderKind>) -> RecorderKind {
    match Subject::of(program.as_ref()) {
        _ if !RecorderKind::Binary.is_available() => RecorderKind::Compiled,
        Subject::Source(_) | Subject::Cargo => preferred.unwrap_or(RecorderKind::Binary),
        Subject::Program if is_instrumented(program.as_ref()) => RecorderKind::Compiled,
        Subject::Program => RecorderKind::Binary,
    }
}

/// Whether `tilewright cc` has built a program.
fn is_instrumented(program: &Path) -> bool {
    let folders = env::var_os("PATH").filter(|_| program.components().count() == 1).unwrap_or_default();
    let mut candidates = [program.to_owned()].into_iter().chain(env::split_paths(&folders).map(|it| it.join(program)));
    let bytes = candidates.find(|path| path.is_file()).and_then(|path| layout::map(&path));
    let file = bytes.as_deref().and_then(|bytes| object::File::parse(bytes).ok());
    let is_recorders = |name: &str| name.starts_with("__tilewright");
    file.is_some_and(|file| file.dynamic_symbols().any(|it| it.is_undefined() && it.name().is_ok_and(is_recorders)))
}

/// `command` starts with a source file, `cargo`, or anything else that can be run. `flags` are for a source file's compiler.
pub fn prepare(
    command: &[OsString],
    flags: &[String],
    recorder: RecorderKind,
    output: Output,
) -> Result<Launch, Error> {
    let (path, arguments) = (Path::new(&command[0]), &command[1..]);
    let (subject, mut folder) = (Subject::of(path), None);
    let mut command = match subject {
        Subject::Source(_) if !path.is_file() => return Err(Error::NoSource(path.to_owned())),
        Subject::Source(language) => {
            let made = Temporary::new(Removal::Folder, tempfile::tempdir).doing("making a temporary folder")?;
            let program = folder.insert(made).value.path().join(path.file_stem().unwrap_or_default());
            build_file(path, &program, language, flags, recorder)?;
            Command::new(program)
        }
        _ if !flags.is_empty() => {
            return Err(Error::NotASource { flag: "--flags", program: path.display().to_string() });
        }
        Subject::Cargo if recorder == RecorderKind::Binary => cargo_with_debug_information(path, arguments)?,
        Subject::Cargo => instrumenting_cargo(path, arguments)?,
        // A bare name means a file in this folder if there is one, as it does to a debugger.
        Subject::Program if path.components().count() == 1 && path.is_file() => Command::new(Path::new(".").join(path)),
        Subject::Program => Command::new(path),
    };
    command.args(arguments);
    if output == Output::StandardError {
        command.stdout(io::stderr());
    }
    Ok(Launch { command, is_cargo: subject == Subject::Cargo, output, _folder: folder })
}

/// Builds one file with optimisation. It is Rust if `language` is `None`.
fn build_file(
    source: &Path,
    program: &Path,
    language: Option<Language>,
    flags: &[String],
    recorder: RecorderKind,
) -> Result<(), Error> {
    let with = |before: &[&str], after: &[&str]| {
        let files = [source.as_os_str(), "-o".as_ref(), program.as_os_str()];
        let flags = flags.iter().map(OsStr::new).chain(after.iter().map(OsStr::new));
        before.iter().map(OsStr::new).chain(files).chain(flags).map(OsStr::to_owned).collect::<Vec<_>>()
    };
    let has_edition = flags.iter().any(|flag| flag.starts_with("--edition"));
    let arguments = match language {
        Some(Language::C) => with(&["-O2"], &["-pthread", "-lm"]),
        Some(Language::Cpp) => with(&["-O2", "-std=gnu++20"], &["-pthread"]),
        None => with(&["-Copt-level=3", "--crate-name=program", "--edition=2021"][..3 - usize::from(has_edition)], &[]),
    };
    let mut command = match (language.map(|it| Compiler::find(it, &arguments)).transpose()?, recorder) {
        (Some(compiler), RecorderKind::Binary) => compiler.plain(&arguments),
        (Some(compiler), RecorderKind::Compiled) => compiler.instrumenting(&arguments)?,
        (None, _) => {
            let mut command = Command::new(rustc());
            match recorder {
                // Two functions with the same code would become one. Only an unstable flag keeps their counts apart.
                RecorderKind::Binary => command
                    .env("RUSTC_BOOTSTRAP", "1")
                    .args(["-Cdebuginfo=2", "-Zmerge-functions=disabled"])
                    .args(allocator_out_of_line(&rustc())?)
                    .args(arguments),
                RecorderKind::Compiled => command.args(Recorder::get()?.rustc_arguments(&arguments)),
            };
            command
        }
    };
    // The program's input and output are its own.
    match command.stdin(Stdio::null()).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(Error::Compile(source.to_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NoRust(rustc().display().to_string())),
        Err(error) => Err(error).doing(command.get_program().display()),
    }
}

fn rustc() -> OsString {
    env::var_os("RUSTC").unwrap_or_else(|| "rustc".into())
}

/// The flags that keep `rustc` from inlining a crate's global allocator, whose blocks the binary recorder sees only at its calls.
fn allocator_out_of_line(compiler: &OsStr) -> Result<Vec<String>, Error> {
    // The functions' symbols depend on the compiler's version, so it is asked to define them.
    let folder = Temporary::new(Removal::Folder, tempfile::tempdir).doing("making a temporary folder")?;
    let source = folder.value.path().join("allocator.rs");
    fs::write(&source, "#[global_allocator] static A: std::alloc::System = std::alloc::System;")
        .doing(source.display())?;
    let mut probe = Command::new(compiler);
    probe.args(["--crate-type=lib", "--emit=llvm-ir=-", "--out-dir"]).args([folder.value.path(), &source]);
    let code = probe.stdin(Stdio::null()).output().map_err(|_| Error::NoRust(compiler.display().to_string()))?.stdout;
    let code = String::from_utf8_lossy(&code);
    let defined = code
        .lines()
        .filter_map(|line| line.strip_prefix("define ")?.split(['@', '(']).find(|it| names::is_rusts_allocator(it)));
    Ok(defined.map(|symbol| format!("-Cllvm-args=-force-attribute={symbol}:noinline")).collect())
}

/// The name that Rust has for this machine.
pub(super) fn host_target() -> Result<String, Error> {
    let host = Command::new(rustc()).args(["--print", "host-tuple"]).stdin(Stdio::null()).output();
    let host = host.map_err(|_| Error::NoRust(rustc().display().to_string()))?.stdout;
    Ok(String::from_utf8_lossy(&host).trim().into())
}

/// Cargo, set to build through [`wrapped_rustc`] in a folder of this project's own under `parent`, so that the usual build
/// stays as it is.
///
/// A wrapper leaves the project's own `rustflags` in force, which `RUSTFLAGS` would replace.
fn cargo_building_in(program: &Path, parent: &Path, task: &str) -> Result<Command, Error> {
    let builds = parent.join("cargo").join(fingerprint(env::current_dir().doing("finding the current folder")?));
    fs::create_dir_all(&builds).doing(builds.display())?;
    let mut command = Command::new(program);
    command.env("CARGO_TARGET_DIR", &builds).env("CARGO_BUILD_BUILD_DIR", &builds);
    command
        .env("RUSTC_WRAPPER", env::current_exe().doing("finding the tilewright program")?)
        .env(WRAPPER_VARIABLE, task);
    Ok(command)
}

/// Cargo, set to make its ordinary build, but with debug information.
fn cargo_with_debug_information(program: &Path, arguments: &[OsString]) -> Result<Command, Error> {
    let mut command = cargo_building_in(program, &cache_folder()?, SHOW_ALLOCATOR)?;
    let own = arguments.iter().take_while(|argument| *argument != "--").filter_map(|argument| argument.to_str());
    let named = own.flat_map(|word| word.splitn(2, '=')).skip_while(|&word| word != "--profile").nth(1);
    for profile in ["dev", "release", "test", "bench"].into_iter().chain(named) {
        for (key, value) in [("DEBUG", "true"), ("STRIP", "none"), ("SPLIT_DEBUGINFO", "off")] {
            command.env(format!("CARGO_PROFILE_{}_{key}", profile.to_uppercase().replace('-', "_")), value);
        }
    }
    Ok(command)
}

/// Cargo, set to build for the compiled recorder.
fn instrumenting_cargo(program: &Path, arguments: &[OsString]) -> Result<Command, Error> {
    let own = arguments.iter().take_while(|argument| *argument != "--").filter_map(|argument| argument.to_str());
    let mut flags = own.filter_map(|argument| argument.split('=').next());
    if let Some(flag) = flags.find(|flag| ["--target", "--target-dir"].contains(flag)) {
        return Err(Error::CargoFlag(flag.into()));
    }
    let recorder = Recorder::get()?;

    // Documentation tests aren't instrumented themselves, but they link crates that are.
    let mut rustdoc_flags: Vec<OsString> =
        env::var("RUSTDOCFLAGS").unwrap_or_default().split_whitespace().map(OsString::from).collect();
    rustdoc_flags.extend(recorder.rust_link_arguments());

    let mut command = cargo_building_in(program, &recorder.folder, INSTRUMENT)?;
    command
        // With a target named, Cargo builds its build scripts and macros apart, so they can be left alone.
        .env("CARGO_BUILD_TARGET", host_target()?)
        .env("CARGO_ENCODED_RUSTDOCFLAGS", rustdoc_flags.join("\x1f".as_ref()));
    Ok(command)
}

/// If Cargo has run this process as its wrapper of `rustc`, returns the call of `rustc` to make in its place.
pub fn wrapped_rustc(arguments: &[OsString]) -> Option<Result<Command, Error>> {
    let [compiler, arguments @ ..] = arguments else { return None };
    let name = Path::new(compiler).file_stem()?.to_str()?;
    let task = env::var_os(WRAPPER_VARIABLE).filter(|_| name.contains("rustc") || name == "clippy-driver")?;
    let has = |flag: &str| arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(flag.as_bytes()));
    let mut command = Command::new(compiler);
    let is_build = has("--out-dir") && !has("--print");
    // A package that was asked for is where a program chooses its allocator. Only LLVM takes the flags for that.
    let may_inline_allocator = env::var_os("CARGO_PRIMARY_PACKAGE").is_some() && !has("codegen-backend");
    let changed = if is_build && task == SHOW_ALLOCATOR && may_inline_allocator {
        allocator_out_of_line(compiler)
            .map(|flags| arguments.iter().cloned().chain(flags.into_iter().map(OsString::from)).collect())
    } else if is_build && task == INSTRUMENT && has("--target") {
        Recorder::get().map(|recorder| recorder.rustc_arguments(arguments))
    } else {
        Ok(arguments.to_vec())
    };
    Some(changed.map(|arguments| {
        command.args(arguments);
        command
    }))
}
