//! NIST's Matrix Market format: a banner, comments, a line of sizes, and then an entry on each line.

use num_complex::Complex64;

use super::layout::{self, Line};
use super::number::parse_real;
use crate::files::excerpt;
use crate::files::matrix::error::MarketProblem;
use crate::files::matrix::memory::{push, reserve};
use crate::files::matrix::sparse::{Position, Symmetry, densify};
use crate::files::matrix::{Entries, Error, Matrix, Order, Shape, with_entries};
use crate::system::progress;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Real,
    Integer,
    Complex,
    /// The file has only positions, at each of which there is a one.
    Pattern,
}

struct Banner {
    /// Whether each entry has its position. Otherwise the entries come column by column.
    is_coordinate: bool,
    field: Field,
    symmetry: Symmetry,
}

fn invalid(line: Line, problem: MarketProblem) -> Error {
    Error::Market { line: line.number, text: excerpt(line.text), problem }
}

/// The line near the top that is a banner, or was one before it was damaged.
pub fn banner_line(text: &str) -> Option<Line<'_>> {
    const SEARCHED_BYTES: usize = 10 << 10;
    let top = &text[..(0..=SEARCHED_BYTES.min(text.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0)];
    layout::lines(top).find(|line| {
        let line = line.text.to_lowercase();
        line.contains("%matrixmarket") || line.contains("matrixmarket matrix")
    })
}

impl Banner {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start_matches(['%', '#', ' ', '\t']).to_lowercase();
        let [_, "matrix", format @ ("coordinate" | "array"), field, symmetry] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let field = match field {
            "real" | "double" => Field::Real,
            "integer" | "unsigned-integer" => Field::Integer,
            "complex" => Field::Complex,
            "pattern" if format == "coordinate" => Field::Pattern,
            _ => return None,
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::SkewSymmetric,
            "hermitian" => Symmetry::Hermitian,
            _ => return None,
        };
        Some(Self { is_coordinate: format == "coordinate", field, symmetry })
    }

    /// The first row that an array lists of a column.
    fn first_row(&self, col: usize) -> usize {
        match self.symmetry {
            Symmetry::General => 0,
            Symmetry::SkewSymmetric => col + 1,
            Symmetry::Symmetric | Symmetry::Hermitian => col,
        }
    }

    /// Reads the line of sizes, and returns the shape and the number of entries in the file.
    fn sizes(&self, line: Line) -> Result<(Shape, u64), Error> {
        let sizes: Option<Vec<u64>> = line.text.split_whitespace().map(|size| size.parse().ok()).collect();
        let (rows, cols, listed) = match (self.is_coordinate, sizes.as_deref()) {
            (true, Some(&[rows, cols, entries])) => (rows, cols, Some(entries)),
            (false, Some(&[rows, cols])) => (rows, cols, None),
            _ => return Err(invalid(line, MarketProblem::Size)),
        };
        let shape = Shape::new(&[rows, cols])?;
        let implied = match self.symmetry {
            Symmetry::General => rows * cols,
            _ if rows != cols => return Err(invalid(line, MarketProblem::NotSquare)),
            Symmetry::SkewSymmetric => (rows * rows - rows) / 2,
            Symmetry::Symmetric | Symmetry::Hermitian => (rows * rows + rows) / 2,
        };
        Ok((shape, listed.unwrap_or(implied)))
    }
}

pub fn parse(text: &str, banner_line: Line) -> Result<Matrix, Error> {
    let banner = Banner::parse(banner_line.text).ok_or_else(|| invalid(banner_line, MarketProblem::Banner))?;
    let mut lines = layout::content_lines(text).skip_while(|line| line.number <= banner_line.number);
    let (shape, declared) = banner.sizes(lines.next().ok_or_else(|| invalid(banner_line, MarketProblem::Size))?)?;
    let (mut values, value_fields) = match banner.field {
        Field::Real => (Entries::F64(Vec::new()), 1),
        Field::Integer => (Entries::I64(Vec::new()), 1),
        Field::Complex => (Entries::C64(Vec::new()), 2),
        Field::Pattern => (Entries::I64(Vec::new()), 0),
    };
    let position_fields = if banner.is_coordinate { 2 } else { 0 };
    let (mut positions, mut fields, mut is_lower) = (Vec::new(), Vec::new(), None);
    for line in lines {
        progress::advance(line.text.len() as u64 + 1);
        fields.clear();
        fields.extend(line.text.split_ascii_whitespace());
        if fields.len() != position_fields + value_fields {
            return Err(invalid(line, MarketProblem::Fields(position_fields + value_fields)));
        }
        if banner.is_coordinate {
            let index =
                |text: &str, count| text.parse::<u32>().ok()?.checked_sub(1).filter(|&index| (index as usize) < count);
            let indices = index(fields[0], shape.rows()).zip(index(fields[1], shape.cols()));
            let (row, col) = indices.ok_or_else(|| invalid(line, MarketProblem::Position))?;
            // Mirroring a file that lists both triangles would double its entries.
            if banner.symmetry != Symmetry::General && row != col && *is_lower.get_or_insert(row > col) != (row > col) {
                return Err(invalid(line, MarketProblem::BothTriangles));
            }
            push(&mut positions, Position { row, col })?;
        }
        push_value(&mut values, &fields[position_fields..]).ok_or_else(|| invalid(line, MarketProblem::Value))??;
    }
    let found = with_entries!(&values, values => values.len());
    if found as u64 != declared {
        return Err(Error::MarketCount { declared, found: found as u64 });
    }
    if !banner.is_coordinate {
        if banner.symmetry == Symmetry::General {
            return Ok(Matrix { shape, order: Order::ColumnMajor, entries: values });
        }
        positions = reserve(found)?;
        for col in 0..shape.cols() {
            positions
                .extend((banner.first_row(col)..shape.rows()).map(|row| Position { row: row as u32, col: col as u32 }));
        }
    }
    densify(shape, banner.symmetry, &positions, &values)
}

/// Returns `None` if the fields are no value of this type.
fn push_value(values: &mut Entries, fields: &[&str]) -> Option<Result<(), Error>> {
    Some(match (values, fields) {
        (Entries::I64(values), []) => push(values, 1),
        (Entries::I64(values), [value]) => push(values, value.parse().ok()?),
        (Entries::F64(values), [value]) => push(values, parse_real(value)?),
        (Entries::C64(values), [re, im]) => push(values, Complex64::new(parse_real(re)?, parse_real(im)?)),
        _ => return None,
    })
}
