//! The order of a recursive, cache-oblivious kernel, computed with an explicit stack.

use core::ops::RangeInclusive;

use arrayvec::ArrayVec;

use super::tile::Axis;
use super::{Schedule, Shape, Tile};
use crate::ShapeError;

/// Halves the longest extent until none exceeds the leaf size.
///
/// If extents are equal, rows are halved first, then columns, then the inner extent. An odd extent gives the smaller
/// half first.
///
/// ```
/// use tilewright_core::schedule::{Halving, Schedule, Shape, Tile};
///
/// assert!(Halving::new(2).tiles(Tile::whole(Shape::new(5, 1, 1)))?.map(|tile| tile.rows()).eq([0..2, 2..3, 3..5]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Halving {
    leaf: usize,
}

impl Halving {
    /// Halves until no extent is above `leaf`.
    #[inline(always)]
    pub const fn new(leaf: usize) -> Self {
        Self { leaf }
    }
}

/// The calls that the same order would make if it were written as a recursive function.
///
/// ```
/// use tilewright_core::matrix::Size;
/// use tilewright_core::schedule::{Halving, Schedule, Tile};
///
/// let recursion = Halving::new(1).recursion(Tile::whole(Size::new(4, 4)));
/// assert_eq!((recursion.calls, recursion.max_depth), (31, 5));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Recursion {
    /// Calls, leaves included.
    pub calls: u64,
    /// The depth of the deepest call. The root has depth 1.
    pub max_depth: usize,
}

impl Schedule for Halving {
    #[inline(always)]
    fn tiles(&self, whole: Tile) -> Result<impl Iterator<Item = Tile>, ShapeError> {
        Leaves::new(self.leaf, whole)
    }

    fn extents(&self) -> Option<RangeInclusive<usize>> {
        Some(self.leaf..=self.leaf)
    }

    fn recursion(&self, whole: Tile) -> Recursion {
        let (mut count, mut max_depth) = (0_u64, 0);
        if let Ok(mut leaves) = Leaves::new(self.leaf, whole) {
            while leaves.next().is_some() {
                count += 1;
                max_depth = max_depth.max(leaves.path.len() + 1);
            }
        }
        Recursion { calls: (2 * count).saturating_sub(1), max_depth }
    }
}

/// Each of the three extents can be halved once for each of its bits.
const MAX_SPLITS: usize = 3 * usize::BITS as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    First,
    Second,
}

/// One halving. It has enough to rebuild a tile from either half, so the stack need not hold tiles.
#[derive(Clone, Copy)]
struct Split {
    axis: Axis,
    half: Half,
    /// How much longer the second half is than the first: 0 or 1.
    excess: u8,
}

enum Progress {
    AtRoot,
    AtLeaf,
    Done,
}

struct Leaves {
    leaf: usize,
    tile: Tile,
    path: ArrayVec<Split, MAX_SPLITS>,
    progress: Progress,
}

impl Leaves {
    #[inline(always)]
    fn new(leaf: usize, whole: Tile) -> Result<Self, ShapeError> {
        if leaf == 0 {
            return Err(ShapeError::ZeroExtent);
        }
        let progress = if whole.shape().is_empty() { Progress::Done } else { Progress::AtRoot };
        Ok(Self { leaf, tile: whole, path: ArrayVec::new(), progress })
    }

    /// Climbs out of second halves, then moves from a first half to its second.
    #[inline]
    fn next_branch(&mut self) -> Option<()> {
        loop {
            let split = self.path.last_mut()?;
            let interval = self.tile.along(split.axis);
            if split.half == Half::First {
                interval.start += interval.len;
                interval.len += usize::from(split.excess);
                split.half = Half::Second;
                return Some(());
            }
            let first = interval.len - usize::from(split.excess);
            interval.start -= first;
            interval.len += first;
            self.path.pop();
        }
    }

    #[inline]
    fn first_leaf(&mut self) -> Option<Tile> {
        loop {
            let Shape { rows, inner, cols } = self.tile.shape();
            let axis = match rows.max(inner).max(cols) {
                longest if longest <= self.leaf => return Some(self.tile),
                longest if longest == rows => Axis::Rows,
                longest if longest == cols => Axis::Cols,
                _ => Axis::Inner,
            };
            let interval = self.tile.along(axis);
            self.path.try_push(Split { axis, half: Half::First, excess: (interval.len % 2) as u8 }).ok()?;
            interval.len /= 2;
        }
    }
}

impl Iterator for Leaves {
    type Item = Tile;

    #[inline]
    fn next(&mut self) -> Option<Tile> {
        match core::mem::replace(&mut self.progress, Progress::Done) {
            Progress::AtRoot => {}
            Progress::AtLeaf => self.next_branch()?,
            Progress::Done => return None,
        }
        self.progress = Progress::AtLeaf;
        self.first_leaf()
    }
}
