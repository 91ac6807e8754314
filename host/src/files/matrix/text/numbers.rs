//! Collects the cells of a file: as integers while every cell is one, and as floats from then on.

use super::layout::Separator;
use super::number::{Number, may_be_grouped, parse};
use crate::files::excerpt;
use crate::files::matrix::error::CellProblem;
use crate::files::matrix::memory::push;
use crate::files::matrix::{Entries, Error, is_exact_as_float};

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub line: usize,
    pub col: usize,
    pub text: &'a str,
}

impl Cell<'_> {
    #[cold]
    fn error(self, problem: CellProblem) -> Error {
        Error::Cell { line: self.line, col: self.col, text: excerpt(self.text), problem }
    }
}

/// The numbers of a file so far, with what is needed to judge them as a whole.
#[derive(Default)]
pub struct Numbers<'a> {
    /// Emptied into `floats` when the first float comes.
    integers: Vec<i64>,
    floats: Vec<f64>,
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

    #[inline]
    pub fn push(&mut self, cell: Cell<'a>) -> Result<(), Error> {
        let float = match parse(cell.text).map_err(|problem| cell.error(problem))? {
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
            _ => Ok(Entries::F64(self.floats)),
        }
    }
}
