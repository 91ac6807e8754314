//! Tiles of fixed extents, alone or nested.

use core::ops::RangeInclusive;

use arrayvec::ArrayVec;

use super::tile::{Axis, Interval};
use super::{Schedule, Shape, Tile};
use crate::ShapeError;

/// The loops over tiles, outermost first: `i` over rows, `j` over columns and `k` over the inner extent.
///
/// ```
/// use tilewright_core::matrix::Size;
/// use tilewright_core::schedule::{Order, Schedule, Shape, Tile, Tiling};
///
/// let by_columns = Tiling::new(Shape::cube(1), Order::Jik);
/// assert!(by_columns.tiles(Tile::whole(Size::new(2, 2)))?.map(|tile| tile.rows().start).eq([0, 1, 0, 1]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[allow(missing_docs, reason = "the variants spell themselves")]
pub enum Order {
    #[default]
    Ijk,
    Ikj,
    Jik,
    Jki,
    Kij,
    Kji,
}

impl Order {
    /// All six.
    pub const ALL: [Self; 6] = [Self::Ijk, Self::Ikj, Self::Jik, Self::Jki, Self::Kij, Self::Kji];

    /// Its three letters, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ijk => "ijk",
            Self::Ikj => "ikj",
            Self::Jik => "jik",
            Self::Jki => "jki",
            Self::Kij => "kij",
            Self::Kji => "kji",
        }
    }

    #[inline(always)]
    const fn innermost_first(self) -> [Axis; 3] {
        use Axis::{Cols as J, Inner as K, Rows as I};
        match self {
            Self::Ijk => [K, J, I],
            Self::Ikj => [J, K, I],
            Self::Jik => [K, I, J],
            Self::Jki => [I, K, J],
            Self::Kij => [J, I, K],
            Self::Kji => [I, J, K],
        }
    }
}

/// Tiles of fixed extents, cut short at the ends. An extent of `usize::MAX` leaves its axis whole.
///
/// ```
/// use tilewright_core::schedule::{Order, Schedule, Shape, Tile, Tiling};
///
/// let panels = Tiling::new(Shape::new(usize::MAX, 64, 8), Order::Kji);
/// assert_eq!(panels.tiles(Tile::whole(Shape::new(1000, 64, 20)))?.count(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Tiling {
    /// The extents of a full tile.
    pub tile: Shape,
    /// The order of the tiles.
    pub order: Order,
}

impl Tiling {
    /// Tiles of three extents, in any order.
    #[inline(always)]
    pub const fn new(tile: Shape, order: Order) -> Self {
        Self { tile, order }
    }

    /// Cubes in the order `ijk`. Over one matrix these are squares in row-major order.
    #[inline(always)]
    pub const fn cubes(side: usize) -> Self {
        Self::new(Shape::cube(side), Order::Ijk)
    }

    #[inline(always)]
    fn check(&self) -> Result<(), ShapeError> {
        if self.tile.is_empty() { Err(ShapeError::ZeroExtent) } else { Ok(()) }
    }
}

impl Schedule for Tiling {
    #[inline(always)]
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError> {
        self.check()?;
        Ok(Tiles::new(*self, whole))
    }

    fn extents(&self) -> Option<RangeInclusive<usize>> {
        let Shape { rows, inner, cols } = self.tile;
        Some(rows.min(inner).min(cols)..=rows.max(inner).max(cols))
    }
}

/// Iterates over the tiles as three nested loops would.
struct Tiles {
    tiling: Tiling,
    whole: Tile,
    /// What is left of `whole` beyond the next tile's corner, or `None` after the last tile.
    rest: Option<Tile>,
}

impl Tiles {
    #[inline(always)]
    fn new(tiling: Tiling, whole: Tile) -> Self {
        Self { tiling, whole, rest: (!whole.shape().is_empty()).then_some(whole) }
    }
}

impl Iterator for Tiles {
    type Item = Tile;

    #[inline(always)]
    fn next(&mut self) -> Option<Tile> {
        let rest = self.rest.as_mut()?;
        let (full, whole) = (self.tiling.tile, self.whole);
        let first = |rest: Interval, extent: usize| Interval { start: rest.start, len: rest.len.min(extent) };
        let tile = Tile {
            rows: first(rest.rows, full.rows),
            inner: first(rest.inner, full.inner),
            cols: first(rest.cols, full.cols),
        };

        let advanced = self.tiling.order.innermost_first().into_iter().any(|axis| match axis {
            Axis::Rows => advance(&mut rest.rows, full.rows, whole.rows),
            Axis::Inner => advance(&mut rest.inner, full.inner, whole.inner),
            Axis::Cols => advance(&mut rest.cols, full.cols, whole.cols),
        });
        if !advanced {
            self.rest = None;
        }
        Some(tile)
    }
}

/// Steps past one tile or, at the end, starts over and returns false.
#[inline(always)]
fn advance(rest: &mut Interval, extent: usize, whole: Interval) -> bool {
    let more = rest.len > extent;
    *rest = if more { Interval { start: rest.start + extent, len: rest.len - extent } } else { whole };
    more
}

/// Tilings inside one another, one for each cache level.
///
/// ```
/// use tilewright_core::schedule::{Nested, Schedule, Shape, Tile, Tiling};
///
/// let for_l2_and_l1 = [Tiling::cubes(64), Tiling::cubes(16)];
/// assert_eq!(Nested::new(&for_l2_and_l1).tiles(Tile::whole(Shape::cube(128)))?.count(), 512);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Nested<'a>(&'a [Tiling]);

impl<'a> Nested<'a> {
    /// The most tilings that can nest.
    pub const MAX_DEPTH: usize = crate::error::MAX_TILING_DEPTH;

    /// Nests `tilings` from the outside in.
    pub const fn new(tilings: &'a [Tiling]) -> Self {
        Self(tilings)
    }

    /// As [`Schedule::tiles`], borrowing only the tilings.
    #[inline]
    pub fn into_tiles(self, whole: Tile) -> Result<impl Iterator<Item = Tile> + use<'a>, ShapeError> {
        let tilings = self.0;
        if tilings.len() > Self::MAX_DEPTH {
            return Err(ShapeError::TooDeep(tilings.len()));
        }
        tilings.iter().try_for_each(Tiling::check)?;

        let mut open = ArrayVec::<Tiles, { Nested::MAX_DEPTH }>::new();
        let mut pending = (!whole.shape().is_empty()).then_some(whole);
        Ok(core::iter::from_fn(move || {
            loop {
                match pending.take().or_else(|| open.last_mut()?.next()) {
                    Some(tile) => match tilings.get(open.len()) {
                        Some(&tiling) => open.try_push(Tiles::new(tiling, tile)).ok()?,
                        None => return Some(tile),
                    },
                    None => _ = open.pop()?,
                }
            }
        }))
    }
}

impl Schedule for Nested<'_> {
    #[inline]
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError> {
        self.into_tiles(whole)
    }

    fn extents(&self) -> Option<RangeInclusive<usize>> {
        self.0.iter().filter_map(Tiling::extents).reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()))
    }
}
