//! `C += A · B`, as a [`Schedule`] of tiles and a [`Body`] that computes each.
//!
//! Every kernel adds an entry's products in rising `k`, so from a zero C they all agree bit for bit.
//!
//! ```
//! use tilewright_core::kernel::matmul::{self, Matmul};
//! use tilewright_core::matrix::{MatMut, MatRef};
//! use tilewright_core::memory::Direct;
//! use tilewright_core::schedule::{Order, Shape, Tiling};
//!
//! let kernel = matmul::register::<4, 8, _>(Tiling::new(Shape::new(96, 256, 96), Order::Jki));
//! let (a, b, mut c) = (vec![1.0; 100 * 300], vec![0.5; 300 * 20], vec![0.0; 100 * 20]);
//! let (a, b) = (MatRef::row_major(&a, 100, 300)?, MatRef::col_major(&b, 300, 20)?);
//! kernel.run(&mut Direct, a, b, MatMut::row_major(&mut c, 100, 20)?)?;
//! assert!(c.iter().all(|&entry| entry == 150.0));
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```

mod body;

use core::ops::RangeInclusive;

pub use body::{AnyBlock, Block, Body, Rows};

use crate::matrix::Size;
use crate::memory::{Memory, Source, Target};
use crate::schedule::{Halving, Schedule, Shape, Tile, Whole};
use crate::{Element, ShapeError};

/// A matrix product. Implement it to run a product of your own in the [laboratory](crate::lab::Lab::matmul).
///
/// ```
/// use tilewright_core::kernel::matmul;
/// use tilewright_core::kernel::matmul::Matmul;
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// matmul::recursive(1).run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Matmul {
    /// Adds `a · b` to `c`. With an empty dimension nothing is accessed.
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        c: impl Target<M, T>,
    ) -> Result<(), ShapeError>;

    /// The least and the greatest tile extent that it was given, for the laboratory to check.
    fn extents(&self) -> Option<RangeInclusive<usize>> {
        None
    }
}

/// The textbook dot products. This kernel alone overwrites C, unless a dimension is empty.
pub const fn ijk() -> Ijk {
    Ijk
}

/// The loops `i`, `k`, `j` over the whole problem.
pub const fn untiled() -> Scheduled<Whole, Rows> {
    tiled(Whole)
}

/// The loops `i`, `k`, `j` over each tile of a [`Tiling`](crate::schedule::Tiling), of
/// [`Nested`](crate::schedule::Nested) tilings, or of any other schedule.
pub const fn tiled<S: Schedule>(schedule: S) -> Scheduled<S, Rows> {
    Scheduled::new(schedule, Rows)
}

/// Each tile in blocks of `MR × NR` entries of C, which stay in registers for all of the tile's `k`.
pub const fn register<const MR: usize, const NR: usize, S: Schedule>(schedule: S) -> Scheduled<S, Block<MR, NR>> {
    Scheduled::new(schedule, Block)
}

/// The cache-oblivious product: halves the problem until no extent exceeds `leaf`.
pub const fn recursive(leaf: usize) -> Scheduled<Halving, Rows> {
    tiled(Halving::new(leaf))
}

#[inline(always)]
fn product_shape(a: Size, b: Size, c: Size) -> Result<Shape, ShapeError> {
    b.must_be(Size::new(a.cols, b.cols))?;
    c.must_be(Size::new(a.rows, b.cols))?;
    Ok(Shape::new(a.rows, a.cols, b.cols))
}

/// The textbook kernel, which [`ijk`] returns.
///
/// ```
/// use tilewright_core::kernel::matmul;
/// use tilewright_core::kernel::matmul::Matmul;
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// matmul::ijk().run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ijk;

impl Matmul for Ijk {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let shape = product_shape(a.size(), b.size(), c.size())?;
        if shape.is_empty() {
            return Ok(());
        }
        memory.begin_tile(Tile::whole(shape));
        for i in 0..shape.rows {
            for j in 0..shape.cols {
                let mut sum = T::ZERO;
                for k in 0..shape.inner {
                    sum = sum.plus_product(memory.load(&a, (i, k)), memory.load(&b, (k, j)));
                }
                memory.store(&mut c, (i, j), sum);
            }
        }
        memory.end_tile(Tile::whole(shape));
        Ok(())
    }
}

/// A kernel that runs a [`Body`] on each tile of a [`Schedule`].
///
/// ```
/// use tilewright_core::kernel::matmul::{Block, Matmul, Scheduled};
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
/// use tilewright_core::schedule::Halving;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// Scheduled::new(Halving::new(8), Block::<4, 4>).run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Scheduled<S, B> {
    schedule: S,
    body: B,
}

impl<S: Schedule, B: Body> Scheduled<S, B> {
    /// Pairs any schedule with any body.
    pub const fn new(schedule: S, body: B) -> Self {
        Self { schedule, body }
    }
}

impl<S: Schedule, B: Body> Matmul for Scheduled<S, B> {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let shape = product_shape(a.size(), b.size(), c.size())?;
        for tile in self.schedule.tiles(Tile::whole(shape))? {
            memory.begin_tile(tile);
            let a = a.sub_view(tile.rows(), tile.inner())?;
            let b = b.sub_view(tile.inner(), tile.cols())?;
            self.body.run(memory, a, b, c.sub_view_mut(tile.rows(), tile.cols())?)?;
            memory.end_tile(tile);
        }
        Ok(())
    }

    fn extents(&self) -> Option<RangeInclusive<usize>> {
        self.schedule.extents()
    }
}
