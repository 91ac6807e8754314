//! Why the laboratory refuses an experiment.

use core::fmt;
use core::ops::RangeInclusive;

use super::limits;
use crate::ShapeError;

/// A refused experiment. The first four causes are checked in the order in which they stand here.
///
/// ```
/// use tilewright_core::lab::{Lab, Setup};
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// assert_eq!(lab.cache(Setup::new(0, 1)).unwrap_err().code(), "PARAMETER");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum LabError {
    /// `DIMENSION`: a dimension is too large.
    Dimension {
        /// The dimension.
        value: usize,
        /// The largest allowed.
        limit: usize,
    },
    /// `PARAMETER`: a parameter is outside its range.
    Parameter {
        /// The parameter.
        parameter: Parameter,
        /// Its value.
        value: usize,
    },
    /// `SHAPE`: an input's length disagrees with the dimensions.
    Shape {
        /// The input's letter.
        operand: char,
        /// Its length.
        len: usize,
        /// The length that the dimensions call for.
        expected: usize,
    },
    /// `VALUE`: an entry is too large, or no integer.
    Value {
        /// The input's letter.
        operand: char,
        /// The entry's row-major index.
        index: usize,
        /// The largest magnitude allowed.
        limit: u32,
    },
    /// `CAPACITY`: this [`Lab`](super::Lab) is too small for the experiment.
    Capacity {
        /// The capacity that is too small.
        what: Capacity,
        /// At least this much is needed.
        needed: usize,
        /// The capacity that the laboratory has.
        capacity: usize,
    },
    /// `KERNEL`: the kernel refused its operands.
    Kernel(ShapeError),
    /// `BOUNDS`: the kernel loaded or stored outside an operand.
    Bounds,
}

impl LabError {
    /// The cause as one word, such as `DIMENSION`.
    pub const fn code(&self) -> &'static str {
        match self {
            Self::Dimension { .. } => "DIMENSION",
            Self::Parameter { .. } => "PARAMETER",
            Self::Shape { .. } => "SHAPE",
            Self::Value { .. } => "VALUE",
            Self::Capacity { .. } => "CAPACITY",
            Self::Kernel(_) => "KERNEL",
            Self::Bounds => "BOUNDS",
        }
    }
}

impl From<ShapeError> for LabError {
    fn from(error: ShapeError) -> Self {
        Self::Kernel(error)
    }
}

impl fmt::Display for LabError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.code())?;
        match *self {
            Self::Dimension { value, limit } => write!(f, "a dimension is {value}; the laboratory allows 0 to {limit}"),
            Self::Parameter { parameter, value } => {
                let (least, most) = parameter.range().into_inner();
                write!(f, "{} is {value}; the laboratory allows {least} to {most}", parameter.name())
            }
            Self::Shape { operand, len, expected } => {
                write!(f, "{operand} has {len} entries; the dimensions call for {expected}")
            }
            Self::Value { operand, index, limit } => {
                write!(f, "entry {index} of {operand} is not an integer within ±{limit}")
            }
            Self::Capacity { what, needed, capacity } => {
                let name = match what {
                    Capacity::Frames => "FRAMES",
                    Capacity::Data => "DATA",
                    Capacity::Image => "IMAGE",
                };
                write!(f, "the run needs {name} of at least {needed}; this laboratory has {capacity}")
            }
            Self::Kernel(error) => error.fmt(f),
            Self::Bounds => f.write_str("the kernel loaded or stored outside an operand"),
        }
    }
}

impl core::error::Error for LabError {}

/// A parameter of an experiment.
///
/// ```
/// use tilewright_core::lab::Parameter;
///
/// assert!(Parameter::Frames.check(128).is_ok() && Parameter::Frames.check(129).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Parameter {
    /// An extent of a tile or leaf.
    Tile,
    /// The words in a line.
    LineWords,
    /// The lines in the cache.
    Frames,
    /// The padding after each row or column.
    Pad,
}

impl Parameter {
    const fn name(self) -> &'static str {
        match self {
            Self::Tile => "tile",
            Self::LineWords => "line words",
            Self::Frames => "frames",
            Self::Pad => "padding",
        }
    }

    const fn range(self) -> RangeInclusive<usize> {
        match self {
            Self::Tile => 1..=limits::TILE,
            Self::LineWords => 1..=limits::LINE_WORDS,
            Self::Frames => 1..=limits::FRAMES,
            Self::Pad => 0..=limits::PAD,
        }
    }

    /// Refuses a value outside this parameter's range.
    #[inline]
    pub fn check(self, value: usize) -> Result<(), LabError> {
        if self.range().contains(&value) { Ok(()) } else { Err(LabError::Parameter { parameter: self, value }) }
    }
}

/// One of the const parameters of a [`Lab`](super::Lab).
///
/// ```
/// use tilewright_core::lab::{Capacity, Lab, LabError, Setup};
///
/// let mut lab = Lab::<i32, 2, 8, 64>::new();
/// assert!(matches!(lab.cache(Setup::new(1, 3)), Err(LabError::Capacity { what: Capacity::Frames, .. })));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Capacity {
    /// `FRAMES`.
    Frames,
    /// `DATA`, which must hold frames × line words.
    Data,
    /// `IMAGE`, which must hold the operands, each from a line boundary.
    Image,
}
