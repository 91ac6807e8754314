//! The loops inside one tile.

use super::product_shape;
use crate::matrix::{Layout, Operand, Size};
use crate::memory::{Memory, Source, Target};
use crate::schedule::Shape;
use crate::{Element, ShapeError};

const K_UNROLL: usize = 4;

/// Computes one tile of a product.
///
/// ```
/// use tilewright_core::kernel::matmul::{Body, Rows};
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// Rows.run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Body {
    /// Adds `a · b` to `c`, which are the tile's parts of the operands.
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        c: impl Target<M, T>,
    ) -> Result<(), ShapeError>;
}

/// For each `i` and `k`, loads `A[i,k]`; then for each `j` loads `B[k,j]`, loads `C[i,j]` and stores `C[i,j]`.
///
/// ```
/// use tilewright_core::kernel::matmul::{Matmul, Rows, Scheduled};
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
/// use tilewright_core::schedule::Tiling;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// Scheduled::new(Tiling::cubes(2), Rows).run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Rows;

impl Body for Rows {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let Shape { rows, inner, cols } = product_shape(a.size(), b.size(), c.size())?;
        // Unrolling k saves most of the loads and stores of C. On 32-bit targets it isn't worth the larger code.
        let long_passes = if M::OBSERVED || usize::BITS < 64 { 0 } else { inner / K_UNROLL };
        for i in 0..rows {
            for pass in 0..long_passes {
                let steps = pass * K_UNROLL..(pass + 1) * K_UNROLL;
                let (a, b) = (a.sub_view(i..i + 1, steps.clone())?, b.sub_view(steps, 0..cols)?);
                let a_i: [T; K_UNROLL] = core::array::from_fn(|k| memory.load(&a, k));
                for j in 0..cols {
                    let mut c_ij: T = memory.load(&c, (i, j));
                    for (k, &a_ik) in a_i.iter().enumerate() {
                        c_ij = c_ij.plus_product(a_ik, memory.load(&b, (k, j)));
                    }
                    memory.store(&mut c, (i, j), c_ij);
                }
            }
            for k in long_passes * K_UNROLL..inner {
                let a_ik = memory.load(&a, (i, k));
                for j in 0..cols {
                    let b_kj = memory.load(&b, (k, j));
                    let c_ij: T = memory.load(&c, (i, j));
                    memory.store(&mut c, (i, j), c_ij.plus_product(a_ik, b_kj));
                }
            }
        }
        Ok(())
    }
}

/// Walks a tile row-major in blocks of `MR × NR`, cut short at the ends. Loads a block of C; for each `k` loads
/// `NR` of B and then `MR` of A; stores the block.
///
/// ```
/// use tilewright_core::kernel::matmul::{Block, Matmul, Scheduled};
/// use tilewright_core::matrix::{MatMut, MatRef};
/// use tilewright_core::memory::Direct;
/// use tilewright_core::schedule::Whole;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// Scheduled::new(Whole, Block::<2, 2>).run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Block<const MR: usize, const NR: usize>;

impl<const MR: usize, const NR: usize> Body for Block<MR, NR> {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        const { assert!(MR > 0 && NR > 0, "a register block needs a row and a column") };
        walk_blocks::<M, T, MR, NR>(memory, Size::new(MR, NR), a, b, c)
    }
}

/// A [`Block`] whose size is chosen at run time: the same accesses, but the block doesn't stay in registers.
///
/// ```
/// use tilewright_core::kernel::matmul::{AnyBlock, Matmul, Scheduled};
/// use tilewright_core::matrix::{MatMut, MatRef, Size};
/// use tilewright_core::memory::Direct;
/// use tilewright_core::schedule::Whole;
///
/// let (a, mut c) = (MatRef::row_major(&[1, 2, 3, 4], 2, 2)?, [0; 4]);
/// Scheduled::new(Whole, AnyBlock::new(Size::new(1, 2))?).run(&mut Direct, a, a, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [7, 10, 15, 22]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AnyBlock(Size);

impl AnyBlock {
    /// The most rows, and the most columns.
    pub const MAX_SIDE: usize = crate::error::MAX_BLOCK_SIDE;

    /// A block of `size`.
    pub const fn new(size: Size) -> Result<Self, ShapeError> {
        if size.is_empty() {
            Err(ShapeError::ZeroExtent)
        } else if size.rows > Self::MAX_SIDE || size.cols > Self::MAX_SIDE {
            Err(ShapeError::LargeBlock(size))
        } else {
            Ok(Self(size))
        }
    }

    /// Its rows and columns.
    pub const fn size(self) -> Size {
        self.0
    }
}

impl Body for AnyBlock {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        // One row more than any block has, so that the compiler leaves out the unrolled path for full blocks.
        const ROWS: usize = AnyBlock::MAX_SIDE + 1;
        let step = Size::new(self.0.rows.min(Self::MAX_SIDE), self.0.cols);
        walk_blocks::<M, T, ROWS, { AnyBlock::MAX_SIDE }>(memory, step, a, b, c)
    }
}

#[inline(always)]
fn walk_blocks<M: Memory, T: Element, const MR: usize, const NR: usize>(
    memory: &mut M,
    step: Size,
    a: impl Source<M, T>,
    b: impl Source<M, T>,
    mut c: impl Target<M, T>,
) -> Result<(), ShapeError> {
    let Shape { rows, inner, cols } = product_shape(a.size(), b.size(), c.size())?;
    // A macro, because a closure would not take on its caller's target features.
    macro_rules! block {
        ($rows:expr, $cols:expr) => {{
            let (a, b) = (a.sub_view($rows, 0..inner)?, b.sub_view(0..inner, $cols)?);
            one_block::<M, T, MR, NR>(memory, a, b, c.sub_view_mut($rows, $cols)?)
        }};
    }
    let mut i = 0;
    while i < rows {
        let (height, mut j) = (step.rows.min(rows - i), 0);
        while j < cols {
            let width = step.cols.min(cols - j);
            // With constant extents the block's loops unroll, and its sums stay in registers.
            if height == MR && width == NR {
                block!(i..i + MR, j..j + NR);
            } else {
                block!(i..i + height, j..j + width);
            }
            j += width;
        }
        i += height;
    }
    Ok(())
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "each index serves an operand as well as an array")]
fn one_block<M: Memory, T: Element, const MR: usize, const NR: usize>(
    memory: &mut M,
    a: impl Source<M, T>,
    b: impl Source<M, T>,
    mut c: impl Target<M, T>,
) {
    let (height, width) = (c.rows().min(MR), c.cols().min(NR));
    let mut sums = [[T::ZERO; NR]; MR];
    let mut b_k = [T::ZERO; NR];
    for i in 0..height {
        for j in 0..width {
            sums[i][j] = memory.load(&c, (i, j));
        }
    }
    for k in 0..a.cols() {
        for j in 0..width {
            b_k[j] = memory.load(&b, (k, j));
        }
        for i in 0..height {
            let a_ik = memory.load(&a, (i, k));
            for j in 0..width {
                sums[i][j] = sums[i][j].plus_product(a_ik, b_k[j]);
            }
        }
    }
    // The compiler keeps the sums in vectors only if it can store them as vectors, so the stores follow the layout.
    if !M::OBSERVED && has_dense_cols(&c) {
        for j in 0..width {
            for i in 0..height {
                memory.store(&mut c, (i, j), sums[i][j]);
            }
        }
        return;
    }
    for i in 0..height {
        for j in 0..width {
            memory.store(&mut c, (i, j), sums[i][j]);
        }
    }
}

#[inline(always)]
fn has_dense_cols<O: Operand>(_: &O) -> bool {
    O::Layout::DENSE_COLS
}
