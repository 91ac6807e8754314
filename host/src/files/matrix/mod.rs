//! Matrix files: NumPy's `.npy` and `.npz`, Matrix Market, and delimited text.

mod entries;
mod error;
mod foreign;
mod limits;
mod memory;
mod npy;
mod npz;
mod shape;
mod sparse;
mod text;

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use super::compression;
use crate::system::progress::{self, Length, Metered};
pub use entries::Entries;
pub(crate) use entries::with_entries;
pub use error::{Error, Warning};
pub use memory::{convert, zeros};
pub use shape::{Order, Shape};

/// Every integer up to this magnitude is an `f64`.
pub const MAX_EXACT_FLOAT: u64 = 1 << f64::MANTISSA_DIGITS;

/// A matrix as a file holds it.
#[derive(Debug, PartialEq)]
pub struct Matrix {
    pub shape: Shape,
    pub order: Order,
    pub entries: Entries,
}

impl Matrix {
    pub fn rows(&self) -> usize {
        self.shape.rows()
    }

    pub fn cols(&self) -> usize {
        self.shape.cols()
    }

    /// The entries in row-major order. A float counts if it is whole, and too small to have been rounded.
    pub fn to_integers(&self) -> Result<Vec<i64>, Error> {
        let integer = |(row, col, offset): (usize, usize, usize)| {
            let float = match &self.entries {
                Entries::F32(values) => f64::from(values[offset]),
                Entries::F64(values) => values[offset],
                Entries::I32(values) => return Ok(i64::from(values[offset])),
                Entries::I64(values) => return Ok(values[offset]),
                Entries::C32(_) | Entries::C64(_) => return Err(Error::Complex),
            };
            let is_whole = float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT as f64;
            is_whole.then_some(float as i64).ok_or(Error::NotAnInteger { row: row + 1, col: col + 1, value: float })
        };
        self.cells().map(integer).collect()
    }

    /// The row, column and offset of each entry, row by row.
    fn cells(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let (rows, cols) = (if self.shape.len() == 0 { 0 } else { self.rows() }, self.cols());
        let (row_stride, col_stride) = self.order.strides(rows, cols);
        (0..rows).flat_map(move |row| (0..cols).map(move |col| (row, col, row * row_stride + col * col_stride)))
    }

    pub fn write(&self, out: &mut impl Write, format: Format) -> io::Result<()> {
        match format {
            Format::Npy => npy::write(self, out),
            Format::Text { separator } => text::write(self, out, separator),
        }
    }
}

/// How a matrix is written.
#[derive(Clone, Copy)]
pub enum Format {
    Npy,
    Text { separator: u8 },
}

impl Format {
    /// What `numpy.loadtxt` and MATLAB's `load` read without options.
    pub const PLAIN_TEXT: Self = Self::Text { separator: b' ' };

    /// The format that the extension promises.
    pub fn from_path(path: &Path) -> Result<Self, Error> {
        match path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
            "npy" => Ok(Self::Npy),
            "csv" => Ok(Self::Text { separator: b',' }),
            "tsv" | "tab" => Ok(Self::Text { separator: b'\t' }),
            other @ ("npz" | "mat" | "mtx" | "xls" | "xlsx" | "ods" | "json" | "gz") => {
                Err(Error::Extension(other.to_owned()))
            }
            _ => Ok(Self::PLAIN_TEXT),
        }
    }
}

/// A matrix, and what the user should know of how its file was read.
pub struct Reading {
    pub matrix: Matrix,
    pub warnings: Vec<Warning>,
}

impl From<Matrix> for Reading {
    fn from(matrix: Matrix) -> Self {
        Self { matrix, warnings: Vec::new() }
    }
}

/// Splits `data.npz:A` into the archive and the name of its array, unless a file has that whole name.
pub fn split_member(path: &Path) -> (&Path, Option<&str>) {
    let split = path.to_str().and_then(|text| text.rsplit_once(':'));
    match split.filter(|(archive, _)| !path.exists() && archive.to_ascii_lowercase().ends_with(".npz")) {
        Some((archive, member)) => (archive.as_ref(), Some(member)),
        None => (path, None),
    }
}

/// Reads the file at `path`, or standard input for `-`. Its first bytes tell its format.
pub fn read(path: &Path) -> Result<Reading, Error> {
    let (path, member) = split_member(path);
    let file = if path == Path::new("-") { None } else { Some(File::open(path)?) };
    let metadata = file.as_ref().map(File::metadata).transpose()?;
    let stored_bytes = metadata.filter(|it| it.is_file()).map(|it| it.len());
    progress::begin(format!("reading {}", path.display()), stored_bytes.map_or(Length::Open("bytes"), Length::Units));
    let mut contents = match &file {
        Some(file) => compression::open(Metered(file))?,
        None => compression::open(Metered(io::stdin().lock()))?,
    };
    // If the length is known, a file that is too short or too long is refused before it is read.
    let length = stored_bytes.filter(|_| !contents.was_compressed);
    let head = read_head(&mut contents.bytes)?;
    if npy::is_npy(&head) {
        Ok(npy::read(&head, contents.bytes, length)?.into())
    } else if !npz::is_zip(&head) {
        foreign::check(&head)?;
        text::read(&read_whole(head, contents.bytes, length)?)
    } else if let Some(file) = file.as_ref().filter(|_| length.is_some()) {
        Ok(npz::read(&mut io::BufReader::new(Metered(file)), member)?.into())
    } else {
        Ok(npz::read(&mut Cursor::new(read_whole(head, contents.bytes, length)?), member)?.into())
    }
}

fn read_head(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(limits::MAX_HEADER_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn read_whole(mut head: Vec<u8>, rest: impl Read, length: Option<u64>) -> Result<Vec<u8>, Error> {
    if length.is_some_and(|bytes| bytes > limits::MAX_TEXT_BYTES) {
        return Err(Error::TextTooLong);
    }
    rest.take(limits::MAX_TEXT_BYTES).read_to_end(&mut head)?;
    if head.len() as u64 > limits::MAX_TEXT_BYTES { Err(Error::TextTooLong) } else { Ok(head) }
}

pub fn is_exact_as_float(integer: i64) -> bool {
    integer.unsigned_abs() <= MAX_EXACT_FLOAT || integer as f64 as i128 == i128::from(integer)
}
