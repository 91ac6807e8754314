//! The dimensions of a stored matrix, and their limit.

use std::fmt;

use super::Error;
use super::limits::MAX_ENTRIES;

/// NumPy tells a vector from a matrix of one column, and a product keeps that distinction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Scalar,
    /// A vector, which counts as a column where a matrix is needed.
    Vector(usize),
    Matrix {
        rows: usize,
        cols: usize,
    },
}

impl Shape {
    pub fn new(axes: &[u64]) -> Result<Self, Error> {
        let shape = match *axes {
            [] => Self::Scalar,
            [len] => Self::Vector(len as usize),
            [rows, cols] => Self::Matrix { rows: rows as usize, cols: cols as usize },
            _ => return Err(Error::Axes(axes.len())),
        };
        if axes.iter().any(|&axis| axis > MAX_ENTRIES) || axes.iter().product::<u64>() > MAX_ENTRIES {
            return Err(Error::TooManyEntries(axes.iter().map(u64::to_string).collect::<Vec<_>>().join("x")));
        }
        Ok(shape)
    }

    pub fn axes(self) -> Vec<u64> {
        match self {
            Self::Scalar => vec![],
            Self::Vector(len) => vec![len as u64],
            Self::Matrix { rows, cols } => vec![rows as u64, cols as u64],
        }
    }

    pub fn rows(self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::Vector(rows) | Self::Matrix { rows, .. } => rows,
        }
    }

    pub fn cols(self) -> usize {
        match self {
            Self::Scalar | Self::Vector(_) => 1,
            Self::Matrix { cols, .. } => cols,
        }
    }

    pub fn len(self) -> usize {
        self.rows() * self.cols()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar => write!(f, "a scalar"),
            Self::Vector(len) => write!(f, "a vector of {len}"),
            Self::Matrix { rows, cols } => write!(f, "{rows}x{cols}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    RowMajor,
    ColumnMajor,
}

impl Order {
    /// The distances between rows and between columns.
    pub fn strides(self, rows: usize, cols: usize) -> (usize, usize) {
        match self {
            Self::RowMajor => (cols, 1),
            Self::ColumnMajor => (1, rows),
        }
    }
}
