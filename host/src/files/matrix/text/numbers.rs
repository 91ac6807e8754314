//! Collects the cells of a file: as integers while every cell is one, and as floats from then on.

use num_complex::Complex64;

use super::layout::Separator;
use super::number::{Number, may_be_grouped, parse};
use crate::files::excerpt;
use crate::files::matrix::error::CellProblem;
use crate::files::matrix::memory::{push, reserve};
use crate::files::matrix::{Entries, Error, is_exact_as_float};

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub line: usize,
    pub col: usize,
    pub text: &'a str,
}

impl Cell<'_> {
    #[cold]
    pub fn error(self, problem: CellProblem) -> Error {
        Error::Cell { line: self.line, col: self.col, text: excerpt(self.text), problem }
    }
}

/// The numbers of a file so far, with what is needed to judge them as a whole.
#[derive(Default)]
pub struct Numbers<'a> {
    /// Emptied into `floats` when the first float comes.
    integers: Vec<i64>,
    floats: Vec<f64>,
    /// The imaginary parts of `floats`, up to the last complex number.
    imaginary: Vec<f64>,
    pub first_missing: Option<Cell<'a>>,
    first_without_exact_float: Option<Cell<'a>>,
    first_with_comma: Option<Cell<'a>>,
    comma_is_decimal: bool,
    has_point: bool,
}

impl<'a> Numbers<'a> {
    pub fn new(separator: Separator) -> Self {
        // Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        Self { comma_is_decimal: separator == Separator::Semicolon, ..Self::default() }
    }

    /// An empty cell counts as a missing value.
    #[inline]
    pub fn push(&mut self, cell: Cell<'a>) -> Result<(), Error> {
        let number = if cell.text.is_empty() { Ok(Number::Missing) } else { parse(cell.text) };
        let float = match number.map_err(|problem| cell.error(problem))? {
            Number::Missing => {
                self.first_missing.get_or_insert(cell);
                f64::NAN
            }
            Number::Complex(complex) => {
                self.imaginary.resize(self.integers.len() + self.floats.len(), 0.0);
                push(&mut self.imaginary, complex.im)?;
                complex.re
            }
            Number::Integer(integer) => {
                if !is_exact_as_float(integer) {
                    self.first_without_exact_float.get_or_insert(cell);
                }
                if self.floats.is_empty() {
                    return push(&mut self.integers, integer);
                }
                integer as f64
            }
            Number::Float(float) => {
                self.has_point = self.has_point || cell.text.contains('.');
                float
            }
            Number::CommaFloat(float) => {
                self.first_with_comma.get_or_insert(cell);
                self.comma_is_decimal = self.comma_is_decimal || !may_be_grouped(cell.text);
                float
            }
        };
        if self.floats.is_empty() {
            self.floats = std::mem::take(&mut self.integers).into_iter().map(|integer| integer as f64).collect();
        }
        push(&mut self.floats, float)
    }

    pub fn finish(self) -> Result<Entries, Error> {
        match (self.first_with_comma, self.first_without_exact_float) {
            _ if self.floats.is_empty() => Ok(Entries::I64(self.integers)),
            (Some(cell), _) if self.has_point => Err(cell.error(CellProblem::MixedMarks)),
            (Some(cell), _) if !self.comma_is_decimal => Err(cell.error(CellProblem::AmbiguousComma)),
            (_, Some(cell)) => Err(cell.error(CellProblem::Rounded)),
            _ if self.imaginary.is_empty() => Ok(Entries::F64(self.floats)),
            _ => {
                let (mut values, imaginary) =
                    (reserve(self.floats.len())?, self.imaginary.into_iter().chain(std::iter::repeat(0.0)));
                values.extend(self.floats.into_iter().zip(imaginary).map(|(re, im)| Complex64::new(re, im)));
                Ok(Entries::C64(values))
            }
        }
    }
}
