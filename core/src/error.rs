//! Why a view, a schedule or a kernel refuses its arguments.

use core::fmt;

use crate::size::Size;

pub(crate) const MAX_TILING_DEPTH: usize = 4;
pub(crate) const MAX_BLOCK_SIDE: usize = 32;

/// Shapes, strides or tiles that don't fit together.
///
/// ```
/// use tilewright_core::ShapeError;
/// use tilewright_core::matrix::MatRef;
///
/// assert_eq!(MatRef::row_major(&[0; 5], 2, 3).unwrap_err(), ShapeError::ShortBuffer { needed: 6, len: 5 });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ShapeError {
    /// A buffer is shorter than the matrix laid over it.
    ShortBuffer {
        /// Elements that the matrix spans.
        needed: usize,
        /// Elements in the buffer.
        len: usize,
    },
    /// A layout has no room for this matrix: its rows or columns would overlap, or its offsets would overflow.
    Layout(Size),
    /// A sub-view or tile reaches outside a matrix of this size.
    Outside(Size),
    /// An operand's size disagrees with the other operands'.
    Mismatch {
        /// The size that the other operands call for.
        expected: Size,
        /// The operand's size.
        found: Size,
    },
    /// A tile, leaf or register block has an extent of 0.
    ZeroExtent,
    /// More tilings nest than [`Nested::MAX_DEPTH`](crate::schedule::Nested::MAX_DEPTH).
    TooDeep(usize),
    /// A register block has a side above [`AnyBlock::MAX_SIDE`](crate::kernel::matmul::AnyBlock::MAX_SIDE).
    LargeBlock(Size),
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShortBuffer { needed, len } => {
                write!(f, "the matrix spans {needed} elements but its buffer has {len}")
            }
            Self::Layout(size) => write!(f, "the layout has no room for a {size} matrix"),
            Self::Outside(size) => write!(f, "the sub-view reaches outside its {size} matrix"),
            Self::Mismatch { expected, found } => write!(f, "an operand is {found} but must be {expected}"),
            Self::ZeroExtent => f.write_str("a tile, leaf or block has an extent of 0; the least is 1"),
            Self::TooDeep(depth) => write!(f, "{depth} tilings nest; the limit is {MAX_TILING_DEPTH}"),
            Self::LargeBlock(size) => {
                write!(f, "the register block is {size}; the limit is {MAX_BLOCK_SIDE} a side")
            }
        }
    }
}

impl core::error::Error for ShapeError {}

impl Size {
    /// Refuses any size but `expected`.
    #[inline(always)]
    pub fn must_be(self, expected: Self) -> Result<(), ShapeError> {
        if self == expected { Ok(()) } else { Err(ShapeError::Mismatch { expected, found: self }) }
    }
}
