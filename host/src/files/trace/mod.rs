//! Memory traces: a streaming [`Reader`] for every [`Format`], and a [`Writer`] for `xdin`.
//!
//! ```
//! use tilewright::trace::{Format, Kind, Reader, Record};
//!
//! let mut reader = Reader::new("r 1000 8\nw 1040 10\n".as_bytes(), Format::Xdin);
//! let mut records = Vec::new();
//! while let Some(batch) = reader.next_batch()? {
//!     records.extend_from_slice(batch);
//! }
//! assert_eq!(records[1], Record { kind: Kind::Store, address: 0x1040, size: 16 });
//! # Ok::<(), tilewright::trace::Error>(())
//! ```

mod champsim;
mod error;
mod format;
mod line;
mod quick;
mod reader;
mod scan;
mod writer;

pub use error::{Error, Fault};
pub use format::{Format, UnknownFormat};
pub use reader::Reader;
pub use writer::Writer;

/// The largest load, store or fetch. Real ones take a few kilobytes at most, so more means a misread trace.
const MAX_ACCESS_BYTES: u64 = 1 << 20;
/// The longest line that can hold a record, which is also the size of a reader's buffer.
const MAX_LINE_BYTES: usize = 64 << 10;

/// What a [`Record`] asks of the memory system.
///
/// ```
/// use tilewright::trace::{Format, Kind, Reader};
///
/// let mut reader = Reader::new("2 400\n".as_bytes(), Format::Din);
/// assert_eq!(reader.next_batch()?.map(|batch| batch[0].kind), Some(Kind::Fetch));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A read of data.
    Load,
    /// A write of data.
    Store,
    /// An instruction fetch.
    Fetch,
    /// Write dirty lines back, and keep them.
    Clean,
    /// Drop lines, and lose their dirty data.
    Invalidate,
}

/// One event of a trace. In those that a [`Reader`] yields, the last byte's address never overflows.
///
/// ```
/// use tilewright::trace::{Kind, Record, Writer};
///
/// let clean_everything = Record { kind: Kind::Clean, address: 0, size: 0 };
/// let mut writer = Writer::new(Vec::new());
/// writer.write(clean_everything)?;
/// assert_eq!(writer.finish()?, b"c 0 0\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// What happens.
    pub kind: Kind,
    /// The first byte.
    pub address: u64,
    /// The number of bytes. Only a clean or an invalidate may have 0, which means the whole cache.
    pub size: u64,
}

impl Record {
    #[inline]
    fn checked(kind: Kind, address: u64, size: u64) -> Result<Self, Fault> {
        if !(1..=MAX_ACCESS_BYTES).contains(&size) && !matches!(kind, Kind::Clean | Kind::Invalidate) {
            Err(Fault::AccessSize)
        } else if address.checked_add(size.saturating_sub(1)).is_none() {
            Err(Fault::Overflow)
        } else {
            Ok(Self { kind, address, size })
        }
    }

    /// `din` has no sizes: everything is an aligned word of 4 bytes.
    #[inline]
    fn din(kind: Kind, address: u64) -> Self {
        Self { kind, address: address & !3, size: 4 }
    }

    /// The laboratory addresses words of 8 bytes.
    #[inline]
    fn word(kind: Kind, word_address: u64) -> Result<Self, Fault> {
        Ok(Self { kind, address: word_address.checked_mul(8).ok_or(Fault::Overflow)?, size: 8 })
    }
}
