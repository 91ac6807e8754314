//! Why a trace was refused.

use std::io;

use super::{Format, MAX_ACCESS_BYTES, MAX_LINE_BYTES};

/// Why reading a trace stopped.
///
/// ```
/// use tilewright::trace::{Format, Reader};
///
/// let error = Reader::new("r zz 4\n".as_bytes(), Format::Xdin).next_batch().unwrap_err();
/// assert!(error.to_string().starts_with("line 1"));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input could not be read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// A line is not valid in the trace's format.
    #[error("line {number}: {text:?}: {fault} ({format} lines look like `{}`)", format.example())]
    #[non_exhaustive]
    Line {
        /// The line's number, from 1.
        number: u64,
        /// The start of the line.
        text: String,
        /// What is wrong with it.
        fault: Fault,
        /// The format that was expected.
        format: Format,
    },
    /// A record of a ChampSim trace is no instruction.
    #[error("record {number} is not one of ChampSim's 64-byte instructions; its CloudSuite format isn't read")]
    #[non_exhaustive]
    Instruction {
        /// The record's number, from 1.
        number: u64,
    },
    /// A ChampSim trace ends within a record.
    #[error("the trace is truncated: record {number} has only {bytes} of its 64 bytes")]
    #[non_exhaustive]
    Truncated {
        /// The record's number, from 1.
        number: u64,
        /// The bytes that it has.
        bytes: usize,
    },
}

/// What is wrong with a line.
///
/// ```
/// use tilewright::trace::{Fault, Format, Reader};
///
/// let error = Reader::new("r 0 0\n".as_bytes(), Format::Xdin).next_batch().unwrap_err();
/// assert!(matches!(error, tilewright::trace::Error::Line { fault: Fault::AccessSize, .. }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The first field names no kind of record.
    #[error("unknown kind of access")]
    Label,
    /// The address is missing or malformed.
    #[error("the address is missing, malformed or wider than 64 bits")]
    Address,
    /// The size is missing or malformed.
    #[error("the size is missing, malformed or wider than 64 bits")]
    Size,
    /// A load, store or fetch has size 0, or more than 1 MiB.
    #[error("the size of an access must be 1 to {MAX_ACCESS_BYTES} bytes")]
    AccessSize,
    /// The last byte lies beyond the 64-bit address space.
    #[error("the access runs past the end of the 64-bit address space")]
    Overflow,
    /// The line does not end within 64 KiB.
    #[error("the line is longer than the limit of {MAX_LINE_BYTES} bytes")]
    TooLong,
    /// The input is compressed, binary or UTF-16.
    #[error("this is not ASCII or UTF-8 text; decompress the trace, or convert it from UTF-16")]
    NotText,
}
