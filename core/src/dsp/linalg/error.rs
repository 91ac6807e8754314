//! Why an operation has no result.

use core::fmt;

use crate::ShapeError;

/// Why an operation has no result.
///
/// ```
/// use tilewright_core::dsp::linalg::{Cholesky, Error};
///
/// assert_eq!(Cholesky::new([[1.0, 2.0], [2.0, 1.0]]).unwrap_err(), Error::NotPositiveDefinite { column: 1 });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The operands' sizes don't agree. Nothing has been written.
    Shape(ShapeError),
    /// A pivot is zero, not finite, or no larger than the rounding errors in it.
    Singular {
        /// The pivot's column, from 0.
        column: usize,
    },
    /// A pivot is negative, or would make the matrix [singular](Self::Singular).
    NotPositiveDefinite {
        /// The pivot's column, from 0.
        column: usize,
    },
}

impl From<ShapeError> for Error {
    #[inline]
    fn from(error: ShapeError) -> Self {
        Self::Shape(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape(error) => error.fmt(f),
            Self::Singular { column } => write!(f, "the matrix is singular or not finite, at column {column}"),
            Self::NotPositiveDefinite { column } => {
                write!(f, "the matrix is not positive definite, at column {column}")
            }
        }
    }
}

impl core::error::Error for Error {}
