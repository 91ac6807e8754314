//! Matrix files: NumPy's `.npy`, and delimited text.

mod entries;
mod error;
mod limits;
mod memory;
mod npy;
mod shape;
mod text;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub use entries::Entries;
pub(crate) use entries::with_entries;
pub use error::Error;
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

/// Reads the file at `path`, or standard input for `-`. Its first bytes tell `.npy` from text.
pub fn read(path: &Path) -> Result<Matrix, Error> {
    if path == Path::new("-") {
        return read_from(io::stdin().lock(), None);
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    read_from(file, metadata.is_file().then_some(metadata.len()))
}

/// If `file_bytes` is known, a file that is too short or too long is refused before it is read.
fn read_from(mut input: impl Read, file_bytes: Option<u64>) -> Result<Matrix, Error> {
    let mut head = Vec::new();
    input.by_ref().take(limits::MAX_HEADER_BYTES).read_to_end(&mut head)?;
    if npy::is_npy(&head) { npy::read(&head, input, file_bytes) } else { text::read(head, input, file_bytes) }
}

pub fn is_exact_as_float(integer: i64) -> bool {
    integer.unsigned_abs() <= MAX_EXACT_FLOAT || integer as f64 as i128 == i128::from(integer)
}
