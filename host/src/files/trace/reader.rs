//! Streams a trace through a fixed buffer.

use std::io::{self, Read};

use super::line::LineParser;
use super::{Error, Fault, Format, MAX_LINE_BYTES, Record, champsim, quick};
use crate::files::excerpt;

/// Reads a trace in batches, in constant memory. It does its own buffering.
///
/// Blank lines, `#` comments, any line end, either letter case and a byte-order mark are all accepted.
/// The [module's example](super) shows it in use.
///
/// ```
/// use tilewright::trace::{Format, Reader};
///
/// let (mut reader, mut records) = (Reader::new(" M 1000,8\n".as_bytes(), Format::Lackey), 0);
/// while let Some(batch) = reader.next_batch()? {
///     records += batch.len();
/// }
/// assert_eq!(records, 2); // A modify is a load and a store.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Reader<R> {
    input: R,
    at_end: bool,
    bytes_read: u64,
    lines: Lines,
}

impl<R: Read> Reader<R> {
    /// A reader of `input`, which may be a pipe.
    pub fn new(input: R, format: Format) -> Self {
        Self { input, at_end: false, bytes_read: 0, lines: Lines::new(format) }
    }

    /// The next records, usually a few thousand and never none; or `None` at the end of the trace.
    ///
    /// # Errors
    ///
    /// A bad line is reported once all records before it have been returned, and again on every later call.
    pub fn next_batch(&mut self) -> Result<Option<&[Record]>, Error> {
        loop {
            let outcome = self.lines.parse(self.at_end);
            if !self.lines.records.is_empty() {
                return Ok(Some(&self.lines.records));
            }
            outcome?;
            if self.at_end {
                return Ok(None);
            }
            match self.input.read(self.lines.make_room()?) {
                Ok(bytes) => {
                    self.lines.end += bytes;
                    self.bytes_read += bytes as u64;
                    self.at_end = bytes == 0;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The bytes taken from the input so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The lines parsed so far, with or without a record. In a binary trace, these are its instructions.
    pub fn lines_read(&self) -> u64 {
        self.lines.count
    }

    /// The lines of a Valgrind log that were taken for the traced program's own output.
    pub fn lines_skipped(&self) -> u64 {
        self.lines.parser.skipped
    }
}

/// The part of a reader that does not depend on the type of its input.
#[derive(Debug)]
struct Lines {
    /// `buffer[start..end]` is read but not parsed.
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    count: u64,
    parser: LineParser,
    records: Vec<Record>,
}

impl Lines {
    fn new(format: Format) -> Self {
        let buffer = vec![0; MAX_LINE_BYTES].into();
        Self { buffer, start: 0, end: 0, count: 0, parser: LineParser::new(format), records: Vec::new() }
    }

    /// Replaces `records` with those of the whole lines in the buffer, up to the first bad one.
    fn parse(&mut self, at_end: bool) -> Result<(), Error> {
        self.records.clear();
        if self.parser.format == Format::ChampSim {
            return self.parse_instructions(at_end);
        }
        let unparsed = &self.buffer[self.start..self.end];
        let end = self.start + if at_end { unparsed.len() } else { whole_lines(unparsed) };
        loop {
            let progress = quick::parse_lines(self.parser.format, &self.buffer[self.start..end], &mut self.records);
            self.start += progress.bytes;
            self.count += progress.lines;
            if self.start == end {
                return Ok(());
            }
            let (length, with_ending) = line_lengths(&self.buffer[self.start..end]);
            let line = &self.buffer[self.start..][..length];
            self.parser.parse(line, &mut self.records).map_err(|fault| self.error(line, fault))?;
            self.start += with_ending;
            self.count += 1;
        }
    }

    /// In a binary trace, each instruction counts as a line.
    fn parse_instructions(&mut self, at_end: bool) -> Result<(), Error> {
        let unparsed = &self.buffer[self.start..self.end];
        let (instructions, rest) = unparsed.as_chunks();
        let valid = instructions.iter().take_while(|it| champsim::parse(it, &mut self.records)).count();
        self.start += valid * champsim::INSTRUCTION_BYTES;
        self.count += valid as u64;
        let number = self.count + 1;
        match rest.len() {
            _ if valid < instructions.len() => Err(Error::Instruction { number }),
            bytes @ 1.. if at_end => Err(Error::Truncated { number, bytes }),
            _ => Ok(()),
        }
    }

    /// Moves the unfinished line to the front, and returns the space after it.
    fn make_room(&mut self) -> Result<&mut [u8], Error> {
        /// This is more than any record needs.
        const KEPT_BYTES: usize = 64;

        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end == self.buffer.len() {
            if !self.parser.ignores_middle_of(&self.buffer) {
                return Err(self.error(&self.buffer, Fault::TooLong));
            }
            self.buffer.copy_within(self.end - KEPT_BYTES.., KEPT_BYTES);
            self.end = 2 * KEPT_BYTES;
        }
        Ok(&mut self.buffer[self.end..])
    }

    #[cold]
    fn error(&self, line: &[u8], fault: Fault) -> Error {
        let fault = if line.contains(&0) { Fault::NotText } else { fault };
        let text = excerpt(&String::from_utf8_lossy(line));
        Error::Line { number: self.count + 1, text, fault, format: self.parser.format }
    }
}

/// The length of the lines that are surely complete. A final CR may yet be followed by LF.
fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map_or(0, |position| position + 1)
}

/// The length of the first line of `text`, without and with its LF, CRLF or CR.
fn line_lengths(text: &[u8]) -> (usize, usize) {
    match memchr::memchr2(b'\n', b'\r', text) {
        Some(end) => (end, end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }),
        None => (text.len(), text.len()),
    }
}
