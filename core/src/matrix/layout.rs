//! Where each entry of a matrix lies in its buffer.

use core::num::NonZeroUsize;

use super::Size;
use crate::ShapeError;

/// Maps a row and a column to an offset.
///
/// The trait is sealed, because views are sound only if every entry's offset is below the matrix's `span`.
///
/// ```
/// use tilewright_core::matrix::{Layout, RowMajor, Size};
///
/// let layout = RowMajor::with_stride(10);
/// assert_eq!((layout.offset(2, 3), layout.span(Size::new(3, 4))), (23, Some(24)));
/// ```
pub trait Layout: Copy + Sealed {
    /// Whether the entries of a column are known to be neighbours.
    #[doc(hidden)]
    const DENSE_COLS: bool = false;

    /// The layout of the same elements when rows and columns are exchanged.
    type Transposed: Layout;

    /// Exchanges rows and columns.
    fn transposed(self) -> Self::Transposed;

    /// The offset of an entry in the buffer.
    fn offset(&self, row: usize, col: usize) -> usize;

    /// The length of buffer that a matrix needs, or `None` if the layout has no room for it.
    fn span(&self, size: Size) -> Option<usize>;
}

pub trait Sealed {}
impl Sealed for RowMajor {}
impl Sealed for ColMajor {}
impl Sealed for Strided {}
impl Sealed for TileMajor {}
impl Sealed for AnyLayout {}
impl<L: Layout> Sealed for Transposed<L> {}

/// The layout `L` with rows and columns exchanged. [`Matrix::transposed`](super::Matrix::transposed) gives it to
/// matrices whose transpose has no simpler layout.
///
/// ```
/// use tilewright_core::matrix::{MatRef, Size, TileMajor};
///
/// let tiled = MatRef::with_layout(&[1, 2, 4, 5, 3, 6], 2, 3, TileMajor::new(Size::new(2, 3), 2)?)?;
/// assert!(tiled.transposed().iter().eq(&[1, 4, 2, 5, 3, 6]));
/// # Ok::<(), tilewright_core::ShapeError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Transposed<L>(L);

impl<L: Layout> Layout for Transposed<L> {
    type Transposed = L;

    #[inline(always)]
    fn transposed(self) -> L {
        self.0
    }

    #[inline(always)]
    fn offset(&self, row: usize, col: usize) -> usize {
        self.0.offset(col, row)
    }

    #[inline]
    fn span(&self, size: Size) -> Option<usize> {
        self.0.span(size.transposed())
    }
}

/// Any distance between rows, and any between columns.
///
/// ```
/// use tilewright_core::matrix::{MatRef, Strided};
///
/// let diagonal = MatRef::with_layout(&[1, 2, 3, 4], 2, 1, Strided::new(3, 0))?;
/// assert!(diagonal.iter().eq(&[1, 4]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Strided {
    row_stride: usize,
    col_stride: usize,
}

impl Strided {
    /// Rows that start `row_stride` elements apart, and columns `col_stride` apart. A stride of 0 repeats a row or a
    /// column.
    #[inline(always)]
    pub const fn new(row_stride: usize, col_stride: usize) -> Self {
        Self { row_stride, col_stride }
    }

    /// The distance from an entry to the one below it, in elements.
    pub const fn row_stride(&self) -> usize {
        self.row_stride
    }

    /// The distance from an entry to the one on its right, in elements.
    pub const fn col_stride(&self) -> usize {
        self.col_stride
    }
}

impl From<RowMajor> for Strided {
    fn from(layout: RowMajor) -> Self {
        Self::new(layout.stride, 1)
    }
}

impl From<ColMajor> for Strided {
    fn from(layout: ColMajor) -> Self {
        Self::new(1, layout.stride)
    }
}

impl Layout for Strided {
    type Transposed = Self;

    #[inline(always)]
    fn transposed(self) -> Self {
        Self::new(self.col_stride, self.row_stride)
    }

    #[inline(always)]
    fn offset(&self, row: usize, col: usize) -> usize {
        row.wrapping_mul(self.row_stride).wrapping_add(col.wrapping_mul(self.col_stride))
    }

    #[inline]
    fn span(&self, size: Size) -> Option<usize> {
        if size.is_empty() {
            return Some(0);
        }
        let last_row = (size.rows - 1).checked_mul(self.row_stride)?;
        let last_col = (size.cols - 1).checked_mul(self.col_stride)?;
        last_row.checked_add(last_col)?.checked_add(1)
    }
}

/// Each row is contiguous.
///
/// ```
/// use tilewright_core::matrix::{MatRef, RowMajor};
///
/// assert!(MatRef::with_layout(&[1, 2, 0, 3, 4], 2, 2, RowMajor::with_stride(3))?.iter().eq(&[1, 2, 3, 4]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct RowMajor {
    pub(super) stride: usize,
}

impl RowMajor {
    /// Rows that start `stride` elements apart. What a row doesn't fill is padding.
    #[inline(always)]
    pub const fn with_stride(stride: usize) -> Self {
        Self { stride }
    }
}

impl Layout for RowMajor {
    type Transposed = ColMajor;

    #[inline(always)]
    fn transposed(self) -> ColMajor {
        ColMajor::with_stride(self.stride)
    }

    #[inline(always)]
    fn offset(&self, row: usize, col: usize) -> usize {
        Strided::new(self.stride, 1).offset(row, col)
    }

    #[inline]
    fn span(&self, size: Size) -> Option<usize> {
        let overlaps = size.rows > 1 && size.cols > self.stride;
        if overlaps { None } else { Strided::new(self.stride, 1).span(size) }
    }
}

/// Each column is contiguous.
///
/// ```
/// use tilewright_core::matrix::{ColMajor, MatRef};
///
/// assert!(MatRef::with_layout(&[1, 3, 0, 2, 4], 2, 2, ColMajor::with_stride(3))?.iter().eq(&[1, 2, 3, 4]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ColMajor {
    pub(super) stride: usize,
}

impl ColMajor {
    /// Columns that start `stride` elements apart. What a column doesn't fill is padding.
    #[inline(always)]
    pub const fn with_stride(stride: usize) -> Self {
        Self { stride }
    }
}

impl Layout for ColMajor {
    const DENSE_COLS: bool = true;
    type Transposed = RowMajor;

    #[inline(always)]
    fn transposed(self) -> RowMajor {
        RowMajor::with_stride(self.stride)
    }

    #[inline(always)]
    fn offset(&self, row: usize, col: usize) -> usize {
        RowMajor::with_stride(self.stride).offset(col, row)
    }

    #[inline]
    fn span(&self, size: Size) -> Option<usize> {
        RowMajor::with_stride(self.stride).span(size.transposed())
    }
}

/// Each square tile is contiguous. Tiles, and the entries of each, are row-major. Tiles at the edges are cut short,
/// so there are no gaps.
///
/// ```
/// use tilewright_core::matrix::{Layout, Size, TileMajor};
///
/// // The entry in row 0 and column 2 starts the second 2×2 tile.
/// assert_eq!(TileMajor::new(Size::new(4, 4), 2)?.offset(0, 2), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TileMajor {
    size: Size,
    side: NonZeroUsize,
}

impl TileMajor {
    /// A matrix of `size` in tiles of `side × side`.
    pub const fn new(size: Size, side: usize) -> Result<Self, ShapeError> {
        match NonZeroUsize::new(side) {
            Some(side) => Ok(Self { size, side }),
            None => Err(ShapeError::ZeroExtent),
        }
    }
}

impl Layout for TileMajor {
    type Transposed = Transposed<Self>;

    fn transposed(self) -> Transposed<Self> {
        Transposed(self)
    }

    #[inline]
    fn offset(&self, row: usize, col: usize) -> usize {
        let (down, across) = (row % self.side, col % self.side);
        let (top, left) = (row - down, col - across);
        let height = self.size.rows.saturating_sub(top).min(self.side.get());
        let width = self.size.cols.saturating_sub(left).min(self.side.get());
        let tile = Strided::new(self.size.cols, height).offset(top, left);
        tile.wrapping_add(Strided::new(width, 1).offset(down, across))
    }

    fn span(&self, size: Size) -> Option<usize> {
        let inside = size.rows <= self.size.rows && size.cols <= self.size.cols;
        if inside { self.size.rows.checked_mul(self.size.cols) } else { None }
    }
}

/// A way to store matrices, whatever their size.
///
/// ```
/// use tilewright_core::matrix::{Size, Storage};
///
/// assert_eq!(Storage::RowMajor { pad: 2 }.layout(Size::new(3, 8))?.footprint(), 30);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Storage {
    /// Row after row.
    RowMajor {
        /// Unused elements after each row.
        pad: usize,
    },
    /// Column after column.
    ColMajor {
        /// Unused elements after each column.
        pad: usize,
    },
    /// Tile after tile: see [`TileMajor`].
    TileMajor {
        /// The side of a tile.
        side: usize,
    },
}

impl Storage {
    /// Row-major with no padding.
    pub const FLAT: Self = Self::RowMajor { pad: 0 };

    /// The layout of a matrix of `size`.
    pub fn layout(self, size: Size) -> Result<AnyLayout, ShapeError> {
        let padded = |lines: usize, line: usize, pad: usize| {
            let stride = line.checked_add(pad)?;
            Some((stride, lines.checked_mul(stride)?))
        };
        let layout = match self {
            Self::RowMajor { pad } => {
                padded(size.rows, size.cols, pad).map(|(stride, len)| (Kind::Strided(Strided::new(stride, 1)), len))
            }
            Self::ColMajor { pad } => {
                padded(size.cols, size.rows, pad).map(|(stride, len)| (Kind::Strided(Strided::new(1, stride)), len))
            }
            Self::TileMajor { side } => {
                let tiles = TileMajor::new(size, side)?;
                tiles.span(size).map(|len| (Kind::Tiles(tiles), len))
            }
        };
        layout.map(|(kind, footprint)| AnyLayout { kind, footprint }).ok_or(ShapeError::Layout(size))
    }
}

/// A layout chosen at run time, by [`Storage::layout`]. Kernels don't vectorise through it.
///
/// ```
/// use tilewright_core::matrix::{MatRef, Size, Storage};
///
/// let layout = Storage::ColMajor { pad: 0 }.layout(Size::new(2, 2))?;
/// assert_eq!(MatRef::with_layout(&[1, 3, 2, 4], 2, 2, layout)?.get(0, 1), Some(&2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AnyLayout {
    kind: Kind,
    footprint: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Kind {
    Strided(Strided),
    Tiles(TileMajor),
}

impl AnyLayout {
    /// The number of elements that the matrix occupies, including the padding after its last row or column.
    pub const fn footprint(&self) -> usize {
        self.footprint
    }
}

impl Layout for AnyLayout {
    type Transposed = Transposed<Self>;

    fn transposed(self) -> Transposed<Self> {
        Transposed(self)
    }

    #[inline]
    fn offset(&self, row: usize, col: usize) -> usize {
        match &self.kind {
            Kind::Strided(layout) => layout.offset(row, col),
            Kind::Tiles(layout) => layout.offset(row, col),
        }
    }

    fn span(&self, size: Size) -> Option<usize> {
        match &self.kind {
            Kind::Strided(layout) => layout.span(size),
            Kind::Tiles(layout) => layout.span(size),
        }
    }
}
