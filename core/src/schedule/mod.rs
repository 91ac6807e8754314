//! The orders in which a kernel can visit its iterations. This module does only index arithmetic.
//!
//! A [`Schedule`] cuts a problem's iterations into tiles. No schedule knows about a cache, so [`Halving`] is
//! cache-oblivious by construction.
//!
//! ```
//! use tilewright_core::schedule::{Schedule, Shape, Tile, Tiling};
//!
//! let whole = Tile::whole(Shape::new(5, 2, 2));
//! assert!(Tiling::cubes(2).tiles(whole)?.map(|tile| tile.rows()).eq([0..2, 2..4, 4..5]));
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```

mod halving;
mod tile;
mod tiling;

use core::ops::RangeInclusive;

pub use halving::{Halving, Recursion};
pub use tile::{Shape, Tile};
pub use tiling::{Nested, Order, Tiling};

use crate::ShapeError;

/// An order in which to visit the iterations of a problem.
///
/// ```
/// use tilewright_core::ShapeError;
/// use tilewright_core::schedule::{Schedule, Shape, Tile, Tiling};
///
/// fn count_tiles(schedule: impl Schedule, shape: Shape) -> Result<usize, ShapeError> {
///     Ok(schedule.tiles(Tile::whole(shape))?.count())
/// }
/// assert_eq!(count_tiles(Tiling::cubes(4), Shape::cube(8))?, 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Schedule {
    /// Yields tiles that cover `whole` exactly once. If `whole` is empty, there are none.
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError>;

    /// The least and the greatest extent that it was given, for the laboratory to check.
    fn extents(&self) -> Option<RangeInclusive<usize>> {
        None
    }

    /// The calls that the order would make as a recursive function. It is zero for an order that isn't recursive.
    fn recursion(&self, _whole: Tile) -> Recursion {
        Recursion::default()
    }
}

/// The schedule with a single tile, which covers the whole problem.
///
/// ```
/// use tilewright_core::schedule::{Schedule, Shape, Tile, Whole};
///
/// assert_eq!(Whole.tiles(Tile::whole(Shape::cube(100)))?.count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Whole;

impl Schedule for Whole {
    #[inline(always)]
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError> {
        Ok((!whole.shape().is_empty()).then_some(whole).into_iter())
    }
}
