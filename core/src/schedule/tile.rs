//! The shape of a problem, and the tiles that it is cut into.

use core::fmt;
use core::ops::Range;

use crate::size::Size;

/// The extents of `C (rows × cols) += A (rows × inner) · B (inner × cols)`, or of a tile of it.
///
/// ```
/// use tilewright_core::matrix::Size;
/// use tilewright_core::schedule::Shape;
///
/// assert_eq!(Shape::new(2, 3, 4).operands(), [Size::new(2, 3), Size::new(3, 4), Size::new(2, 4)]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// Rows of A and C.
    pub rows: usize,
    /// Columns of A and rows of B. It is 1 for a kernel over one matrix.
    pub inner: usize,
    /// Columns of B and C.
    pub cols: usize,
}

impl Shape {
    /// `rows × inner × cols`.
    #[inline(always)]
    pub const fn new(rows: usize, inner: usize, cols: usize) -> Self {
        Self { rows, inner, cols }
    }

    /// Three equal extents.
    #[inline(always)]
    pub const fn cube(side: usize) -> Self {
        Self::new(side, side, side)
    }

    /// Whether an extent is 0.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.rows == 0 || self.inner == 0 || self.cols == 0
    }

    /// The sizes of A, B and C.
    #[inline(always)]
    pub const fn operands(self) -> [Size; 3] {
        [Size::new(self.rows, self.inner), Size::new(self.inner, self.cols), Size::new(self.rows, self.cols)]
    }
}

impl From<Size> for Shape {
    #[inline(always)]
    fn from(size: Size) -> Self {
        Self::new(size.rows, 1, size.cols)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.rows, self.inner, self.cols)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    Rows,
    Inner,
    Cols,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Interval {
    pub start: usize,
    pub len: usize,
}

impl Interval {
    #[inline(always)]
    pub const fn end(self) -> usize {
        self.start + self.len
    }
}

/// A block of iterations: a range each of `i`, `k` and `j`.
///
/// ```
/// use tilewright_core::schedule::{Shape, Tile};
///
/// assert_eq!(Tile::new(4..8, 0..2, 8..9).shape(), Shape::new(4, 2, 1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tile {
    pub(super) rows: Interval,
    pub(super) inner: Interval,
    pub(super) cols: Interval,
}

impl Tile {
    /// The tile with these ranges of indices.
    #[inline(always)]
    pub fn new(rows: Range<usize>, inner: Range<usize>, cols: Range<usize>) -> Self {
        let interval = |range: Range<usize>| Interval { start: range.start, len: range.len() };
        Self { rows: interval(rows), inner: interval(inner), cols: interval(cols) }
    }

    /// Every iteration of a problem: a [`Shape`], or the [`Size`] of one matrix.
    #[inline(always)]
    pub fn whole(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        Self::new(0..shape.rows, 0..shape.inner, 0..shape.cols)
    }

    /// Its values of `i`.
    #[inline(always)]
    pub const fn rows(&self) -> Range<usize> {
        self.rows.start..self.rows.end()
    }

    /// Its values of `k`.
    #[inline(always)]
    pub const fn inner(&self) -> Range<usize> {
        self.inner.start..self.inner.end()
    }

    /// Its values of `j`.
    #[inline(always)]
    pub const fn cols(&self) -> Range<usize> {
        self.cols.start..self.cols.end()
    }

    /// Its extents.
    #[inline(always)]
    pub const fn shape(&self) -> Shape {
        Shape::new(self.rows.len, self.inner.len, self.cols.len)
    }

    #[inline(always)]
    pub(super) fn along(&mut self, axis: Axis) -> &mut Interval {
        match axis {
            Axis::Rows => &mut self.rows,
            Axis::Inner => &mut self.inner,
            Axis::Cols => &mut self.cols,
        }
    }
}
