//! Files that are replaced whole or not at all, and never in place of an input.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use super::BUFFER_BYTES;
use crate::cli::error::{Error, InFile, Result};
use crate::system::interrupt::{Removal, Temporary};

/// The files that a command reads or writes, no two of which may be the same if one is written.
pub struct Claims(Vec<Claim>);

struct Claim {
    identity: Identity,
    /// What the file is to the command, for a message.
    role: String,
    is_standard_output: bool,
}

/// What two names of one file have in common, even through hard and symbolic links.
#[derive(PartialEq)]
enum Identity {
    Existing(Handle),
    New(PathBuf),
}

impl Identity {
    /// A pipe, a device or a folder has none, since writing can't destroy it.
    fn of(path: &Path) -> Option<Self> {
        if let Ok(metadata) = fs::metadata(path) {
            return metadata.is_file().then(|| Handle::from_path(path).ok().map(Self::Existing))?;
        }
        let target = std::path::absolute(follow_links(path)).ok()?;
        Some(Self::New(fs::canonicalize(target.parent()?).ok()?.join(target.file_name()?)))
    }

    fn of_stream(handle: io::Result<Handle>) -> Option<Self> {
        handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|it| it.is_file())).map(Self::Existing)
    }
}

impl Claims {
    /// Claims the inputs, of which `-` is standard input, and the file that standard output goes to.
    pub fn of_inputs(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let input = |path: &Path| {
            let identity =
                if path == Path::new("-") { Identity::of_stream(Handle::stdin()) } else { Identity::of(path) };
            Some(Claim {
                identity: identity?,
                role: format!("the input {}", path.display()),
                is_standard_output: false,
            })
        };
        let stdout = Identity::of_stream(Handle::stdout()).map(|identity| Claim {
            identity,
            role: "standard output".into(),
            is_standard_output: true,
        });
        Self(inputs.into_iter().filter_map(|path| input(path.as_ref())).chain(stdout).collect())
    }

    pub fn without_inputs() -> Self {
        Self::of_inputs(None::<&Path>)
    }

    /// Prepares an output, unless it is the same file as an input or another output.
    pub fn create(&mut self, path: &Path) -> Result<OutputFile> {
        if let Some(identity) = Identity::of(path) {
            // Whatever is written through a descriptor is appended, which only an input suffers from.
            let is_appended = names_descriptor(&follow_links(path));
            let clash = self.0.iter().find(|claim| claim.identity == identity);
            if let Some(Claim { role, .. }) = clash.filter(|claim| !(is_appended && claim.is_standard_output)) {
                return Err(Error::new(format!("it would overwrite {role}, which is the same file"))).in_file(path);
            }
            self.0.extend((!is_appended).then(|| Claim {
                identity,
                role: format!("the output {}", path.display()),
                is_standard_output: false,
            }));
        }
        OutputFile::create(path)
    }

    pub fn create_if_given(&mut self, path: &Option<PathBuf>) -> Result<Option<OutputFile>> {
        path.as_deref().map(|path| self.create(path)).transpose()
    }
}

/// A file about to be written. Create it before long work, so that a bad path is refused at once.
pub struct OutputFile {
    path: PathBuf,
    destination: Destination,
}

enum Destination {
    /// A draft beside the target, renamed over it when complete and deleted otherwise.
    Draft { draft: Temporary<NamedTempFile>, target: PathBuf },
    /// A device, a pipe or an inherited descriptor, which can't be replaced.
    Stream(File),
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), destination: Destination::open(path).in_file(path)? })
    }

    /// A reader that quits has had all that it wants, so the command goes on to its other outputs.
    pub fn write(self, write: impl FnOnce(&mut BufWriter<&File>) -> Result) -> Result {
        match self.destination.write(write) {
            Err(Error::ClosedPipe) => Ok(()),
            outcome => outcome.in_file(&self.path),
        }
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
        let make = || tempfile::Builder::new().prefix(".tilewright-").make_in(folder, |path| File::create_new(path));
        let draft = Temporary::new(Removal::File, make)?;
        if let Some(permissions) = permissions {
            draft.value.as_file().set_permissions(permissions)?;
        }
        Ok(Self::Draft { draft, target })
    }

    fn write(self, write: impl FnOnce(&mut BufWriter<&File>) -> Result) -> Result {
        let file = match &self {
            Self::Draft { draft, .. } => draft.value.as_file(),
            Self::Stream(file) => file,
        };
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        if let Self::Draft { draft, target } = self {
            draft.value.persist(target).map_err(|failure| failure.error)?;
        }
        Ok(())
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
