//! `B = Aᵀ`, and square matrices in place.
//!
//! ```
//! use tilewright_core::kernel::transpose;
//! use tilewright_core::matrix::{MatMut, MatRef};
//! use tilewright_core::memory::Direct;
//!
//! let mut b = [0; 6];
//! let a = MatRef::row_major(&[1, 2, 3, 4, 5, 6], 2, 3)?;
//! transpose::recursive(1).run(&mut Direct, a, MatMut::row_major(&mut b, 3, 2)?)?;
//! assert_eq!(b, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```

use crate::ShapeError;
use crate::matrix::{Operand, Size};
use crate::memory::{Memory, Source, Target};
use crate::schedule::{Halving, Schedule, Tile, Whole};

/// The transpose that reads the source row by row.
pub const fn row_major() -> Transpose<Whole> {
    tiled(Whole)
}

/// The transpose that goes row by row within each tile of a [`Tiling`](crate::schedule::Tiling) or of any other
/// schedule.
pub const fn tiled<S: Schedule>(schedule: S) -> Transpose<S> {
    Transpose { schedule }
}

/// The cache-oblivious transpose: halves the matrix until no side exceeds `leaf`.
pub const fn recursive(leaf: usize) -> Transpose<Halving> {
    tiled(Halving::new(leaf))
}

/// A transpose that visits the source by a schedule.
///
/// ```
/// use tilewright_core::kernel::transpose;
/// use tilewright_core::matrix::MatMut;
/// use tilewright_core::memory::Direct;
/// use tilewright_core::schedule::Tiling;
///
/// let mut square = [1, 2, 3, 4];
/// transpose::tiled(Tiling::cubes(8)).run_in_place(&mut Direct, MatMut::row_major(&mut square, 2, 2)?)?;
/// assert_eq!(square, [1, 3, 2, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Transpose<S> {
    pub(crate) schedule: S,
}

impl<S: Schedule> Transpose<S> {
    /// Each step loads `A[i,j]` and stores `B[j,i]`.
    #[inline(always)]
    pub fn run<M: Memory, T>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        mut b: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        b.size().must_be(a.size().transposed())?;
        for tile in self.schedule.tiles(Tile::whole(a.size()))? {
            let from = a.sub_view(tile.rows(), tile.cols())?;
            let mut to = b.sub_view_mut(tile.cols(), tile.rows())?;
            memory.begin_tile(tile);
            for i in 0..from.rows() {
                for j in 0..from.cols() {
                    let entry = memory.load(&from, (i, j));
                    memory.store(&mut to, (j, i), entry);
                }
            }
            memory.end_tile(tile);
        }
        Ok(())
    }

    /// For each `i < j`, loads `A[i,j]` and `A[j,i]`, then stores them in that order, exchanged. Tiles with no such
    /// entry are left out.
    #[inline(always)]
    pub fn run_in_place<M: Memory, T>(&self, memory: &mut M, mut a: impl Target<M, T>) -> Result<(), ShapeError> {
        let side = a.rows();
        a.size().must_be(Size::new(side, side))?;
        for tile in self.schedule.tiles(Tile::whole(a.size()))? {
            let (rows, cols) = (tile.rows(), tile.cols());
            // Checked here, so that the loops need not.
            if rows.end > side || cols.end > side {
                return Err(ShapeError::Outside(a.size()));
            }
            if rows.start.saturating_add(1) >= cols.end {
                continue;
            }
            memory.begin_tile(tile);
            for i in rows {
                for j in cols.start.max(i + 1)..cols.end {
                    let (upper, lower) = (memory.load(&a, (i, j)), memory.load(&a, (j, i)));
                    memory.store(&mut a, (i, j), lower);
                    memory.store(&mut a, (j, i), upper);
                }
            }
            memory.end_tile(tile);
        }
        Ok(())
    }
}
