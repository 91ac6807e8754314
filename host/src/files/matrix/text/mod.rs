//! Delimited text, as NumPy, Excel and MATLAB save it and as people type it.

mod layout;
mod number;
mod numbers;

use std::io::{self, Read, Write};

use encoding_rs::UTF_8;

use super::entries::AsText;
use super::limits::MAX_TEXT_BYTES;
use super::{Error, Matrix, Order, Shape, with_entries};
use crate::files::excerpt;
use layout::{Line, Separator};
use numbers::{Cell, Numbers};

/// Reads the file that starts with `head`.
pub fn read(head: Vec<u8>, rest: impl Read, file_bytes: Option<u64>) -> Result<Matrix, Error> {
    if UTF_8.decode(&head).0.contains('\0') {
        return Err(Error::Binary);
    }
    if file_bytes.is_some_and(|bytes| bytes > MAX_TEXT_BYTES) {
        return Err(Error::TextTooLong);
    }
    let mut bytes = head;
    rest.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::TextTooLong);
    }
    parse(&UTF_8.decode(&bytes).0)
}

fn parse(text: &str) -> Result<Matrix, Error> {
    let (first, separator) = first_row(text)?;
    // A spreadsheet's table need not start in its first column.
    let margin = separator.cells(first.text).take_while(|cell| cell.is_empty()).count();
    let mut numbers = Numbers::new(separator);
    let (mut rows, mut cols) = (0, None);
    for line in layout::content_lines(text).skip_while(|line| line.number < first.number) {
        let mut found = 0;
        for (index, text) in separator.cells(line.text).enumerate().filter(|(_, text)| !text.is_empty()) {
            if index < margin {
                return Err(Error::EmptyCell { line: first.number, col: index + 1 });
            } else if index > margin + found {
                return Err(Error::EmptyCell { line: line.number, col: margin + found + 1 });
            }
            numbers.push(Cell { line: line.number, col: index + 1, text })?;
            found += 1;
        }
        let expected = *cols.get_or_insert(found);
        if found != expected {
            return Err(Error::Ragged { line: line.number, found, first_line: first.number, expected });
        }
        rows += 1;
    }
    let shape = Shape::new(&[rows, cols.unwrap_or(0) as u64])?;
    Ok(Matrix { shape, order: Order::RowMajor, entries: numbers.finish()? })
}

/// The first line below any titles and column names, and the separator that it uses.
fn first_row(text: &str) -> Result<(Line<'_>, Separator), Error> {
    let Some(numeric) = layout::content_lines(text).find(|line| Separator::of_numbers(line.text).is_some()) else {
        return first_bad_row(text);
    };
    let separator = Separator::likeliest(numeric.text);
    let mut header = None;
    for line in layout::content_lines(text).take_while(|line| line.number < numeric.number) {
        if !separator.is_heading(line.text) {
            return Ok((line, separator));
        }
        header = Some(line);
    }
    header.map_or(Ok(()), |header| check_header(header, numeric, separator))?;
    Ok((numeric, separator))
}

/// Refuses a first row whose numbers are not those that the column names above it promise.
fn check_header(header: Line, row: Line, separator: Separator) -> Result<(), Error> {
    let filled = |line: Line| separator.cells(line.text).map(|cell| !cell.is_empty()).collect::<Vec<_>>();
    let (named, valued) = (filled(header), filled(row));
    // This is how pandas and R save an index, which is no part of the matrix.
    if !named[0] && valued[0] && named[1..] == valued[1..] {
        return Err(Error::RowLabels { line: header.number });
    }
    let is_title = named.iter().filter(|&&is_named| is_named).count() == 1;
    match named.iter().zip(&valued).position(|(&is_named, &has_value)| is_named && !has_value) {
        Some(index) if !is_title => Err(Error::EmptyCell { line: row.number, col: index + 1 }),
        _ => Ok(()),
    }
}

/// Finds the line whose fault is most worth reporting, when no line consists only of numbers.
fn first_bad_row(text: &str) -> Result<(Line<'_>, Separator), Error> {
    let mut lines = layout::content_lines(text).map(|line| (line, Separator::likeliest(line.text))).peekable();
    let &(top, _) = lines.peek().ok_or(Error::NoNumbers)?;
    lines
        .find(|(line, separator)| !separator.is_heading(line.text))
        .ok_or_else(|| Error::OnlyText { line: top.number, text: excerpt(top.text) })
}

/// Writes the shortest text that reads back as the same values, with a point or an exponent in every float.
pub fn write(matrix: &Matrix, out: &mut impl Write, separator: u8) -> io::Result<()> {
    let cols = matrix.cols();
    with_entries!(&matrix.entries, values => matrix.cells().try_for_each(|(_, col, offset)| {
        values[offset].write(out)?;
        out.write_all(&[if col + 1 == cols { b'\n' } else { separator }])
    }))
}
