//! Why a matrix file was refused.

use std::io;

use super::limits::{MAX_ENTRIES, MAX_HEADER_BYTES, MAX_TEXT_BYTES};

/// Lines, rows and columns count from 1.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("not enough memory for {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    #[error("the shape {0} is beyond the limit of {MAX_ENTRIES} entries")]
    TooManyEntries(String),
    #[error("the array has {0} dimensions, but a matrix has 2 and a vector 1")]
    Axes(usize),
    #[error(".{0} files can't be written; use .npy, .csv, .tsv or .txt")]
    Extension(String),
    #[error("row {row}, column {col}: {value:?} is not an exact integer (VALUE)")]
    NotAnInteger { row: usize, col: usize, value: f64 },
    #[error("the entries are complex, but real ones are needed")]
    Complex,

    #[error("the .npy header is truncated, or longer than the limit of {MAX_HEADER_BYTES} bytes")]
    TruncatedHeader,
    #[error("the .npy header is damaged or unsupported: {cause}: {text:?}")]
    DamagedHeader { cause: String, text: String },
    #[error(
        "dtype {0} is not float32, float64, int32, int64, complex64 or complex128; convert the array with `astype`"
    )]
    Dtype(String),
    #[error("the file is truncated: its header claims {claimed} bytes of data, but it holds {held}")]
    Truncated { claimed: u64, held: u64 },
    #[error("the file holds more than the {claimed} bytes of data that its header claims; save one array to a file")]
    TrailingData { claimed: u64 },

    #[error("this is neither a .npy file nor text; save the matrix with `numpy.save`, or as CSV")]
    Binary,
    #[error("the text is longer than the limit of {MAX_TEXT_BYTES} bytes; use .npy")]
    TextTooLong,
    #[error("the file is empty: it holds no numbers")]
    NoNumbers,
    #[error("the file holds no numbers; line {line} is {text:?}")]
    OnlyText { line: usize, text: String },
    #[error("line {line}: ragged rows: this one has length {found}, but line {first_line} has length {expected}")]
    Ragged { line: usize, found: usize, first_line: usize, expected: usize },
    #[error("line {line}: the first column has no name, so it may hold row labels; save without them or the header")]
    RowLabels { line: usize },
    #[error("line {line}, column {col}: the cell is empty")]
    EmptyCell { line: usize, col: usize },
    #[error("line {line}, column {col}: {text:?} {problem}")]
    Cell { line: usize, col: usize, text: String, problem: CellProblem },
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum CellProblem {
    #[error("is not a number")]
    NotANumber,
    #[error("is not a plain number; save without thousands separators")]
    Grouped,
    #[error("is beyond the 64-bit integers; add `.0` to have it rounded to a float")]
    IntegerOverflow,
    #[error("is beyond the range of float64")]
    FloatOverflow,
    #[error("would be rounded, because other entries are floats; add `.0` to allow that")]
    Rounded,
    #[error("may have a decimal comma or a thousands separator; save with decimal points and no separators")]
    AmbiguousComma,
    #[error("has a comma where other entries have a point; save with one decimal mark and no thousands separators")]
    MixedMarks,
}
