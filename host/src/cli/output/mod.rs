//! Where results go: standard output, JSON, and files that are replaced whole or not at all.

pub mod matrix;

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::error::{InFile, Result};
use crate::report::document::Report;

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
    #[cfg(unix)]
    pub fn is_json(self) -> bool {
        self.json
    }

    pub fn print(self, out: &mut impl Write, report: &impl Report) -> Result {
        if self.json { print_json(out, report) } else { Ok(write!(out, "{}", report.document())?) }
    }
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

/// Replaces the file at `path` with what `write` produces, or leaves it as it was if anything fails.
pub fn write_file<T>(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
    OutputFile::create(path)?.write(write)
}

/// A file about to be written. Create it before long work, so that a bad path is refused at once.
pub struct OutputFile {
    path: PathBuf,
    destination: Destination,
}

enum Destination {
    /// A draft beside the target, renamed over it when complete and deleted otherwise.
    Draft { draft: NamedTempFile, target: PathBuf },
    /// A device, a pipe or an inherited descriptor, which can't be replaced.
    Stream(File),
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), destination: Destination::open(path).in_file(path)? })
    }

    pub fn write<T>(self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
        self.destination.write(write).in_file(&self.path)
    }
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        // Opening without truncation changes nothing, and refuses a folder, a read-only file or a loop of links.
        let existing = match OpenOptions::new().append(true).open(path) {
            Ok(file) => Some(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let target = follow_links(path);
        let permissions = match existing {
            Some(file) if names_descriptor(&target) || !file.metadata()?.is_file() => return Ok(Self::Stream(file)),
            Some(file) => Some(file.metadata()?.permissions()),
            None => None,
        };
        // `make_in` gives the draft the permissions of any new file, where `tempfile_in` would make it private.
        let folder = target.parent().unwrap_or(Path::new(""));
        let draft = tempfile::Builder::new().prefix(".tilewright-").make_in(folder, |path| File::create_new(path))?;
        if let Some(permissions) = permissions {
            draft.as_file().set_permissions(permissions)?;
        }
        Ok(Self::Draft { draft, target })
    }

    fn write<T>(self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
        let file = match &self {
            Self::Draft { draft, .. } => draft.as_file(),
            Self::Stream(file) => file,
        };
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        let value = write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        if let Self::Draft { draft, target } = self {
            draft.persist(target).map_err(|failure| failure.error)?;
        }
        Ok(value)
    }
}

/// The end of a chain of symbolic links, which need not exist yet. Writing there keeps the links.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    while !names_descriptor(&path)
        && let Ok(next) = fs::read_link(&path)
    {
        path.pop();
        path.push(next);
    }
    path
}

/// Whether `path` stands for something that the shell opened, even if that is a regular file.
fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
}
