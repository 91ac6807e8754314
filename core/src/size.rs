//! The size of a matrix.

use core::fmt;

/// The rows and columns of a matrix.
///
/// ```
/// use tilewright_core::matrix::Size;
///
/// assert_eq!(Size::new(2, 3).transposed().to_string(), "3x2");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Size {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
}

impl Size {
    /// `rows × cols`.
    #[inline(always)]
    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// `cols × rows`.
    #[inline(always)]
    pub const fn transposed(self) -> Self {
        Self::new(self.cols, self.rows)
    }

    /// Whether there are no entries.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.rows == 0 || self.cols == 0
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.cols)
    }
}
