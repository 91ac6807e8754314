//! Solves a triangular system with many right-hand sides.
//!
//! A large triangle is halved, which leaves most of the work to the GEMM:
//!
//! ```text
//! ┌         ┐ ┌    ┐   ┌    ┐
//! │ A₁₁     │ │ X₁ │ = │ B₁ │      solve A₁₁·X₁ = B₁,   then B₂ −= A₂₁·X₁,   then solve A₂₂·X₂ = B₂
//! │ A₂₁ A₂₂ │ │ X₂ │   │ B₂ │
//! └         ┘ └    ┘   └    ┘
//! ```
//!
//! A small one is solved in strips as high as a register tile. [Their kernel](crate::kernel::solve) subtracts from each
//! strip what the rows before it contribute, and then substitutes within the strip.

use core::num::NonZeroUsize;
use core::ops::Range;

use super::triangle::Triangle;
use crate::api::element::Real;
use crate::arch::{line_length, staggered_stride};
use crate::driver::gemm::scale;
use crate::kernel::product::{Product, Shape};
use crate::kernel::solve::Strip;
use crate::plan::schedule::Tile;
use crate::runtime::engine::Engine;
use crate::runtime::scratch::{with_scratch, with_scratch_for_blocks};
use crate::runtime::split;
use crate::view::error::ShapeError;
use crate::view::raw::{RawMatrix, pieces};
use crate::view::{MatrixMut, MatrixRef};

/// The largest triangle that is solved in strips. It stays in L2 beside a chunk of B.
const LARGEST_LEAF: usize = 144;
/// A triangle of up to this side is never copied, and B is copied for it only if its rows aren't dense.
const LARGEST_UNCOPIED: usize = 16;
/// Rows or columns that are further apart than this lie in so many pages that the kernel would wait for the TLB.
const NEAR_STRIDE_BYTES: usize = 1 << 10;
/// A larger triangle reads each row of B so often that rows which are far apart pay for a copy.
const LARGEST_WITH_FAR_ROWS: usize = 104;
/// B is solved for in chunks that are this many cache lines wide.
const CHUNK_LINES: usize = 6;

/// The side of X on which the triangular matrix stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// `A·X = alpha·B`.
    Left,
    /// `X·A = alpha·B`.
    Right,
}

/// What is on the diagonal of a triangular matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    /// The entries that are stored there.
    Stored,
    /// Ones, whatever is stored there.
    Unit,
}

/// One triangle of a square matrix. The other entries count as zeros, and may hold anything.
///
/// ```
/// use tilewright_gemm::{Diagonal, MatrixRef, Triangle, Triangular};
///
/// // The two factors that an LU factorisation leaves in one matrix.
/// let both = MatrixRef::row_major(&[2.0, 1.0, 0.5, 3.0], 2, 2)?;
/// let lower = Triangular::new(both, Triangle::Lower, Diagonal::Unit)?;
/// let upper = Triangular::new(both, Triangle::Upper, Diagonal::Stored)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Triangular<'a, T> {
    matrix: MatrixRef<'a, T>,
    triangle: Triangle,
    diagonal: Diagonal,
}

impl<'a, T: Copy> Triangular<'a, T> {
    /// Views one triangle of a matrix, if that is square.
    pub fn new(
        matrix: impl Into<MatrixRef<'a, T>>,
        triangle: Triangle,
        diagonal: Diagonal,
    ) -> Result<Self, ShapeError> {
        let matrix = matrix.into();
        let shape @ [rows, cols] = [matrix.rows(), matrix.cols()];
        if rows == cols { Ok(Self { matrix, triangle, diagonal }) } else { Err(ShapeError::NotTriangular { shape }) }
    }

    /// The transpose, which lies in the other triangle. Nothing is copied.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { matrix: self.matrix.transposed(), triangle: self.triangle.transposed(), ..self }
    }
}

/// Replaces B by the X for which `A·X` or `X·A` is `alpha·B`, with the default [`Engine`].
///
/// If `alpha` is zero, neither A nor B is read. A zero on the diagonal gives infinities and NaNs, as dividing by it would.
/// Any other diagonal may be as tiny or as huge as the type allows. The result is the same, bit for bit, on any number of
/// threads.
///
/// # Errors
///
/// Fails, and leaves B as it was, unless A can multiply it from that side.
///
/// ```
/// use tilewright_gemm::{Diagonal, MatrixRef, Side, Triangle, Triangular, trsm};
///
/// let a = Triangular::new(MatrixRef::row_major(&[2.0, 0.0, 1.0, 4.0], 2, 2)?, Triangle::Lower, Diagonal::Stored)?;
/// let mut x = [2.0, 9.0];
/// trsm(Side::Left, 1.0, a, &mut x)?;
/// assert_eq!(x, [1.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn trsm<'a, T: Real>(
    side: Side,
    alpha: T,
    a: Triangular<'_, T>,
    b: impl Into<MatrixMut<'a, T>>,
) -> Result<(), ShapeError> {
    Engine::new().trsm(side, alpha, a, b)
}

impl Engine {
    /// As [`trsm`], with this engine's settings.
    pub fn trsm<'a, T: Real>(
        &self,
        side: Side,
        alpha: T,
        a: Triangular<'_, T>,
        b: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let b = b.into().raw();
        let (a_shape, b_shape) = ([a.matrix.rows(); 2], [b.rows, b.cols]);
        let (a, x) = match side {
            Side::Left => ShapeError::check_product(a_shape, b_shape, b_shape).map(|()| (a, b))?,
            Side::Right => {
                ShapeError::check_product(b_shape, a_shape, b_shape).map(|()| (a.transposed(), b.transposed()))?
            }
        };
        let system = System { a: a.matrix.raw(), triangle: a.triangle, diagonal: a.diagonal, alpha, x };
        // SAFETY: the shapes agree, the views lend their entries for this call, and B's are distinct and exclusive.
        unsafe { if alpha == T::ZERO || x.is_empty() { scale(T::ZERO, x) } else { system.solve(self) } };
        Ok(())
    }
}

/// `A·X = alpha·B`, where X holds B at first. Its unsafe methods need A to be readable, and X to be exclusive and not empty.
#[derive(Clone, Copy)]
struct System<T> {
    a: RawMatrix<T>,
    triangle: Triangle,
    diagonal: Diagonal,
    alpha: T,
    x: RawMatrix<T>,
}

impl<T: Real> System<T> {
    /// The rows that are solved for in the given steps. An upper triangle is solved from the bottom up.
    fn rows(&self, steps: Range<usize>) -> Range<usize> {
        if self.triangle == Triangle::Lower { steps } else { self.a.rows - steps.end..self.a.rows - steps.start }
    }

    /// The system of some rows alone.
    fn part(&self, rows: Range<usize>, alpha: T) -> Self {
        Self { a: self.a.block(rows.clone(), rows.clone()), alpha, x: self.x.block(rows, 0..self.x.cols), ..*self }
    }

    unsafe fn solve(&self, engine: &Engine) {
        // SAFETY: a leaf is this system or a part of it.
        let solve_leaf = |leaf: &Self| (leaf.a.rows <= LARGEST_LEAF).then(|| unsafe { leaf.solve_on_threads(engine) });
        // SAFETY: these are all the steps of this system.
        solve_leaf(self).unwrap_or_else(|| unsafe { self.solve_by_halves(engine, 0..self.a.rows, &solve_leaf) })
    }

    /// Shares the columns of X among threads.
    #[inline(never)]
    unsafe fn solve_on_threads(&self, engine: &Engine) {
        let (side, cols, chunk) = (self.a.rows, self.x.cols, CHUNK_LINES * line_length::<T>());
        if side <= LARGEST_UNCOPIED && cols <= chunk && self.x.has_dense_rows() {
            // SAFETY: X has dense rows.
            return unsafe { self.solve_in_strips(engine) };
        }
        let threads = split::threads_for(engine, Shape { rows: side, inner: side / 2, cols }, engine.kernels::<T>());
        let (whole, engine) = (*self, engine.with_threads(NonZeroUsize::MIN));
        split::for_each_range(threads, cols, chunk, move |cols| {
            let part = Self { x: whole.x.block(0..side, cols), ..whole };
            // SAFETY: the parts of a system are systems, and no two threads get the same columns.
            unsafe {
                // If there is no heap, halving goes on until the copies fit on the stack.
                part.solve_in_chunks(&engine)
                    .unwrap_or_else(|| part.solve_by_halves(&engine, 0..side, &|leaf| leaf.solve_in_chunks(&engine)))
            }
        });
    }

    /// Solves for the rows of some steps. It halves them until `solve_leaf` takes a part, which it says by returning `Some`.
    ///
    /// The work is in functions of its own, so that each level of this recursion takes only a few words of the stack.
    unsafe fn solve_by_halves(&self, engine: &Engine, steps: Range<usize>, solve_leaf: &dyn Fn(&Self) -> Option<()>) {
        if self.offer_leaf(steps.clone(), solve_leaf).is_some() {
            return;
        }
        // Every tile's height and width divides 48.
        let half = if steps.len() > 96 { (steps.len() / 2 + 24) / 48 * 48 } else { steps.len() / 2 };
        let (first, second) = (steps.start..steps.start + half, steps.start + half..steps.end);
        // SAFETY: the halves are systems, and the first is solved before it is subtracted from the second.
        unsafe {
            self.solve_by_halves(engine, first.clone(), solve_leaf);
            self.eliminate(engine, first, second.clone());
            self.solve_by_halves(engine, second, solve_leaf);
        }
    }

    /// The factor that the rows of these steps still need. All but the first steps have been scaled by an elimination.
    fn alpha_for(&self, steps: &Range<usize>) -> T {
        if steps.start == 0 { self.alpha } else { T::ONE }
    }

    #[inline(never)]
    fn offer_leaf(&self, steps: Range<usize>, solve_leaf: &dyn Fn(&Self) -> Option<()>) -> Option<()> {
        solve_leaf(&self.part(self.rows(steps.clone()), self.alpha_for(&steps)))
    }

    /// Scales the rows of the `next` steps if they need it, and subtracts from them what the `solved` steps contribute.
    #[inline(never)]
    unsafe fn eliminate(&self, engine: &Engine, solved: Range<usize>, next: Range<usize>) {
        let (beta, solved, next) = (self.alpha_for(&solved), self.rows(solved), self.rows(next));
        let [b, c] = [&solved, &next].map(|rows| self.x.block(rows.clone(), 0..self.x.cols));
        let product = Product { alpha: -T::ONE, a: self.a.block(next, solved), b, beta, c };
        // SAFETY: the product reads some rows of X and writes others.
        unsafe { T::multiply_out_of_line(engine, &product) }
    }

    /// Solves on dense copies of whatever the kernels can't read well as it is, if there is memory for those.
    unsafe fn solve_in_chunks(&self, engine: &Engine) -> Option<()> {
        let (side, line, copy) = (self.a.rows, line_length::<T>(), engine.kernels::<T>().copy_block);
        let (chunk, stride) = (CHUNK_LINES * line, staggered_stride::<T>);
        let is_awkward =
            |it: RawMatrix<T>| !it.has_dense_rows() || (it.has_conflicting_rows() && side > LARGEST_UNCOPIED);
        let has_far_rows = |it: RawMatrix<T>| it.row_stride.unsigned_abs() > NEAR_STRIDE_BYTES / size_of::<T>();
        let is_a_awkward = is_awkward(self.a) && (is_awkward(self.a.transposed()) || has_far_rows(self.a.transposed()));
        let is_x_awkward = is_awkward(self.x) || (has_far_rows(self.x) && side > LARGEST_WITH_FAR_ROWS);
        let a_stride = if is_a_awkward && self.x.cols > 2 * line && side > LARGEST_UNCOPIED { stride(side) } else { 0 };
        let x_stride = if is_x_awkward { stride(chunk.min(self.x.cols)) } else { 0 };
        // SAFETY: each copy fits its part of the scratch memory, and is filled before it is read.
        let mut solve = |scratch: *mut T| unsafe {
            let dense = |matrix: RawMatrix<T>, origin, stride| {
                let copied = RawMatrix::row_major(origin, side, matrix.cols, stride);
                (stride > 0).then(|| copy(matrix, copied)).map_or(matrix, |()| copied)
            };
            let a = dense(self.a, scratch, a_stride);
            for chunk in pieces(self.x.cols, chunk).map(|cols| self.x.block(0..side, cols)) {
                let x = dense(chunk, scratch.add(side * a_stride), x_stride);
                Self { a, x, ..*self }.solve_in_strips(engine);
                if x_stride > 0 {
                    copy(x, chunk);
                }
            }
        };
        // Only a system of less than a chunk can be brief enough to notice the heap.
        let length = side * (a_stride + x_stride);
        if self.x.cols < chunk {
            with_scratch(engine.stack, length, &mut solve)
        } else {
            with_scratch_for_blocks(engine.stack, length, &mut solve)
        }
    }

    /// X must have dense rows.
    unsafe fn solve_in_strips(&self, engine: &Engine) {
        // The height of the strips decides the rounding, so it must not depend on which columns a thread has.
        let height = Tile::fitting(engine.kernels::<T>(), usize::MAX, usize::MAX).rows;
        // An upper triangle is a lower one when it is turned upside down and mirrored.
        let (a, x) = match self.triangle {
            Triangle::Lower => (self.a, self.x),
            Triangle::Upper => (self.a.upside_down().transposed().upside_down().transposed(), self.x.upside_down()),
        };
        let (solvers, has_unit_diagonal) = (T::solve_kernels(engine.isa()), self.diagonal == Diagonal::Unit);
        // The short strip comes first, where it has nothing to subtract.
        let mut rows = 0..(a.rows - 1) % height + 1;
        while rows.end <= a.rows {
            let (a, x) = (a.block(rows.clone(), 0..rows.end), x.block(0..rows.end, 0..x.cols));
            // SAFETY: an engine's kernels are supported, and the rows before the strip have been solved for.
            unsafe { solvers[rows.len() - 1](&Strip { a, has_unit_diagonal, alpha: self.alpha, x }) }
            rows = rows.end..rows.end + height;
        }
    }
}
