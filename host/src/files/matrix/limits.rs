//! The largest matrices and files that are read.

/// The most entries in a matrix, and so the longest side: 32,768², or 8 GiB of `f64`.
pub const MAX_ENTRIES: u64 = 1 << 30;

/// A matrix's header takes 128 bytes. NumPy itself refuses one of more than 10,000.
pub const MAX_HEADER_BYTES: u64 = 10_240;

/// Text is read whole, and so is an archive that comes through a pipe. The limit holds after decompression.
pub const MAX_TEXT_BYTES: u64 = 4 << 30;
