//! Makes a dense matrix from a list of entries.

use num_complex::Complex;

use super::memory::zeros;
use super::{Entries, Error, Matrix, Order, Shape, with_entries};

/// What each entry off the diagonal implies for its mirror image.
#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    SkewSymmetric,
    Hermitian,
}

/// A row and a column, from 0.
#[derive(Clone, Copy)]
pub struct Position {
    pub row: u32,
    pub col: u32,
}

/// Entries that have the same position are added, as SciPy does. Every position must lie within the shape.
pub fn densify(shape: Shape, symmetry: Symmetry, positions: &[Position], values: &Entries) -> Result<Matrix, Error> {
    let entries = with_entries!(values, values => scatter(shape, symmetry, positions, values)?.into());
    Ok(Matrix { shape, order: Order::RowMajor, entries })
}

fn scatter<T: Entry>(shape: Shape, symmetry: Symmetry, positions: &[Position], values: &[T]) -> Result<Vec<T>, Error> {
    let mut dense = zeros::<T>(shape.len())?;
    for (&Position { row, col }, &value) in positions.iter().zip(values) {
        let (row, col) = (row as usize, col as usize);
        let mut add = |row: usize, col: usize, value: Option<T>| {
            let entry = &mut dense[row * shape.cols() + col];
            value
                .and_then(|value| entry.plus(value))
                .map(|sum| *entry = sum)
                .ok_or(Error::SumOverflow { row: row + 1, col: col + 1 })
        };
        add(row, col, Some(value))?;
        match symmetry {
            _ if row == col => {}
            Symmetry::General => {}
            Symmetry::Symmetric => add(col, row, Some(value))?,
            Symmetry::SkewSymmetric => add(col, row, value.negated())?,
            Symmetry::Hermitian => add(col, row, Some(value.conjugate()))?,
        }
    }
    Ok(dense)
}

/// Arithmetic that gives `None` where an integer overflows.
trait Entry: Copy + Default {
    fn plus(self, other: Self) -> Option<Self>;
    fn negated(self) -> Option<Self>;
    fn conjugate(self) -> Self {
        self
    }
}

macro_rules! entries {
    ($($integer:ty, $float:ty);*) => {$(
        impl Entry for $integer {
            fn plus(self, other: Self) -> Option<Self> {
                self.checked_add(other)
            }

            fn negated(self) -> Option<Self> {
                self.checked_neg()
            }
        }

        impl Entry for $float {
            fn plus(self, other: Self) -> Option<Self> {
                Some(self + other)
            }

            fn negated(self) -> Option<Self> {
                Some(-self)
            }
        }

        impl Entry for Complex<$float> {
            fn plus(self, other: Self) -> Option<Self> {
                Some(self + other)
            }

            fn negated(self) -> Option<Self> {
                Some(-self)
            }

            fn conjugate(self) -> Self {
                self.conj()
            }
        }
    )*};
}
entries!(i32, f32; i64, f64);
