//! Tables of text, and the formats of the numbers in them.

#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::fmt::{self, Display};

/// A count with thousands separators, such as `2,113,536`.
pub fn thousands(count: u64) -> String {
    let mut text = count.to_string();
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// `count` as a multiple of `unit`, such as `1.50×`.
pub fn ratio(count: u64, unit: u64) -> String {
    if unit == 0 { "-".into() } else { format!("{:.2}×", count as f64 / unit as f64) }
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "-".into() } else { format!("{:.2}%", 100.0 * part as f64 / whole as f64) }
}

/// A size in the largest unit that divides it, such as `32 KiB`.
pub fn binary_size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|&(shift, _)| bytes > 0 && bytes.trailing_zeros() >= shift);
    let (shift, unit) = unit.unwrap_or((0, "B"));
    format!("{} {unit}", thousands(bytes >> shift))
}

/// A table of figures, which are aligned right. Its first and last columns may be labels, which are aligned left.
pub struct Table {
    pub header: Vec<String>,
    pub body: Vec<Vec<String>>,
    label_columns: usize,
    trailing_labels: usize,
}

impl Table {
    /// A table whose first column is a label.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            body: Vec::new(),
            label_columns: 1,
            trailing_labels: 0,
        }
    }

    pub fn label_columns(self, label_columns: usize) -> Self {
        Self { label_columns, ..self }
    }

    pub fn trailing_labels(self, trailing_labels: usize) -> Self {
        Self { trailing_labels, ..self }
    }

    /// Adds a row, which may be shorter than the header.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.body.push(cells.into_iter().map(Into::into).collect());
    }

    pub fn rows(mut self, rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Self {
        rows.into_iter().for_each(|row| self.row(row));
        self
    }

    pub fn is_label(&self, column: usize) -> bool {
        column < self.label_columns || column + self.trailing_labels >= self.header.len()
    }
}

/// Every row ends with a newline.
impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || [&self.header].into_iter().chain(&self.body);
        let width = |column| rows().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
        let widths: Vec<usize> = (0..self.header.len()).filter_map(width).collect();
        for row in rows() {
            let mut line = String::new();
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.chars().count());
                line.extend(if self.is_label(column) {
                    [cell.as_str(), &padding, "  "]
                } else {
                    [padding.as_str(), cell, "  "]
                });
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_digits_in_threes() {
        assert_eq!([0, 999, 1000, 123_456, 2_113_536].map(thousands), ["0", "999", "1,000", "123,456", "2,113,536"]);
    }

    #[test]
    fn aligns_labels_left_and_figures_right() {
        let mut table = Table::new(["kernel", "level", "misses"]).label_columns(2);
        table.row(["512³", "L1", "7"]);
        table.row(["recursive"]);
        assert_eq!(table.to_string(), "kernel     level  misses\n512³       L1          7\nrecursive\n");
    }
}
